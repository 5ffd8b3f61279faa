# Reading and explaining traces.
add_library(sea_trace STATIC
  analysis.cpp encoding.cpp file_tracker.cpp findings.cpp json_report.cpp json_writer.cpp names.cpp process_tracker.cpp recorder.cpp
  screen_report.cpp trace_file.cpp)
sea_host(sea_trace)
target_link_libraries(sea_trace PUBLIC sea_support PRIVATE sea::ZSTD)

add_subdirectory(ebpf)
add_subdirectory(page)
add_subdirectory(preload)

# Making them.
add_library(sea_trace_session STATIC session.cpp)
sea_host(sea_trace_session)
target_link_libraries(sea_trace_session PUBLIC sea_trace sea_trace_ebpf sea_trace_preload sea_run)
