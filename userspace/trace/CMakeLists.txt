# Reading and explaining traces.
sea_folders(sea_trace format analysis)
target_sources(sea_trace PRIVATE report/json_report.cpp report/json_writer.cpp report/screen_report.cpp
                                 report/short_names.cpp)
sea_host(sea_trace)
target_link_libraries(sea_trace PUBLIC sea_support PRIVATE sea::ZSTD)

# Turning them into the plain data that the learner and the simulator take.
sea_folders(sea_policy_input policy_input)
sea_host(sea_policy_input)
target_link_libraries(sea_policy_input PUBLIC sea_trace sea_learner sea_simulator)

add_subdirectory(collect/ebpf)
add_subdirectory(report/page)
add_subdirectory(collect/preload)

# Making them.
add_library(sea_trace_session STATIC collect/choice.cpp collect/session.cpp)
sea_host(sea_trace_session)
target_link_libraries(sea_trace_session PUBLIC sea_trace sea_trace_ebpf sea_trace_preload sea_launch)

# Making them inside a run.
sea_folders(sea_trace_in_run in_run)
sea_host(sea_trace_in_run)
target_link_libraries(sea_trace_in_run PUBLIC sea_trace_session sea_view)
