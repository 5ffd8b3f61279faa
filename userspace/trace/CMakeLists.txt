# Reading and explaining traces.
sea_folders(sea_trace format analysis)
target_sources(sea_trace PRIVATE report/json_report.cpp report/json_writer.cpp report/screen_report.cpp)
sea_host(sea_trace)
target_link_libraries(sea_trace PUBLIC sea_support PRIVATE sea::ZSTD)

add_subdirectory(collect/ebpf)
add_subdirectory(report/page)
add_subdirectory(collect/preload)

# Making them.
add_library(sea_trace_session STATIC collect/session.cpp)
sea_host(sea_trace_session)
target_link_libraries(sea_trace_session PUBLIC sea_trace sea_trace_ebpf sea_trace_preload sea_run)
