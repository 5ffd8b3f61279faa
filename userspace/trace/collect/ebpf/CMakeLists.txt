# Talks to sea-collector, which is built in bpf/.
add_library(sea_trace_ebpf STATIC collector.cpp decoding.cpp survivors.cpp)
sea_host(sea_trace_ebpf)
set_source_files_properties(collector.cpp PROPERTIES COMPILE_DEFINITIONS SEA_BPF_MISSING="${SEA_BPF_MISSING}")
target_link_libraries(sea_trace_ebpf PUBLIC sea_support)
if(TARGET sea-collector)
  add_dependencies(sea_trace_ebpf sea-collector)
endif()
