add_library(sea_trace_wrappers OBJECT
  calls.cpp descriptors.cpp endings.cpp functions.cpp member.cpp opening.cpp paths.cpp programs.cpp streams.cpp threads.cpp)
sea_preload_library(sea_trace_guest sea_trace_wrappers sea-trace)
# A thread's cancellation unwinds through the wrappers.
target_compile_options(sea_trace_wrappers PRIVATE -fasynchronous-unwind-tables)
