add_subdirectory(guest)

add_library(sea_trace_preload STATIC collector.cpp loading.cpp open_files.cpp processes.cpp)
sea_host(sea_trace_preload)
target_link_libraries(sea_trace_preload PUBLIC sea_support PRIVATE sea_launch sea_programs)
