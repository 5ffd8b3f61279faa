add_library(sea_trace_wrappers OBJECT ../loading.cpp
  calls.cpp descriptors.cpp endings.cpp functions.cpp member.cpp opening.cpp paths.cpp programs.cpp streams.cpp threads.cpp)
add_library(sea_trace_startup OBJECT startup.cpp)
sea_guest(sea_trace_startup)
add_library(sea_trace_trapped OBJECT trapped_calls.cpp trapped_in_glibc.cpp)
sea_guest(sea_trace_trapped)
target_compile_options(sea_trace_trapped PRIVATE -fno-stack-protector)
sea_loader(sea-trace-loader trapped_calls.cpp trapped_in_loader.cpp $<TARGET_OBJECTS:sea_trace_wrappers>)
sea_preload_library(sea_trace_guest sea_trace_wrappers sea-trace
                    sea_trace_startup sea_programs sea_trap_in_glibc sea_trace_trapped sea_trap)
add_dependencies(sea_trace_guest sea-trace-loader)
# A thread's cancellation unwinds through the wrappers.
target_compile_options(sea_trace_wrappers PRIVATE -fasynchronous-unwind-tables)
