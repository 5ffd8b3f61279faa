add_library(sea_trace_guest SHARED
  calls.cpp descriptors.cpp endings.cpp functions.cpp lookup.cpp member.cpp opening.cpp paths.cpp programs.cpp
  streams.cpp threads.cpp)
sea_preload_library(sea_trace_guest sea-trace)
# A thread's cancellation unwinds through the wrappers.
target_compile_options(sea_trace_guest PRIVATE -fasynchronous-unwind-tables)
target_link_libraries(sea_trace_guest PRIVATE Threads::Threads)
# Every process of the job loads it, and pays for each mapping and each page that it writes to.
target_link_options(sea_trace_guest PRIVATE LINKER:-z,noseparate-code,-z,norelro,-Bsymbolic-functions)
