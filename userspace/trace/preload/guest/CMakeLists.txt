add_library(sea_trace_guest SHARED
  calls.cpp descriptors.cpp endings.cpp functions.cpp  member.cpp opening.cpp paths.cpp programs.cpp
  streams.cpp threads.cpp)
sea_preload_library(sea_trace_guest sea-trace)
# A thread's cancellation unwinds through the wrappers.
target_compile_options(sea_trace_guest PRIVATE -fasynchronous-unwind-tables)
target_link_libraries(sea_trace_guest PRIVATE Threads::Threads)
