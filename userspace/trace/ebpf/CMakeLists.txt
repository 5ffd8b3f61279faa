add_library(sea_trace_ebpf STATIC collector.cpp)
sea_host(sea_trace_ebpf)
target_link_libraries(sea_trace_ebpf PUBLIC sea_support)
