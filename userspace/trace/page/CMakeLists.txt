add_library(sea_trace_page STATIC html.cpp)
sea_host(sea_trace_page)
target_link_libraries(sea_trace_page PUBLIC sea_trace)
