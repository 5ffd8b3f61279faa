find_package(nlohmann_json REQUIRED)
add_library(sea_run STATIC
  control_groups.cpp cores.cpp ending.cpp gpu.cpp step.cpp memory_watch.cpp usage.cpp
  job.cpp memory.cpp mover_process.cpp node.cpp places.cpp recovery.cpp report.cpp report_json.cpp
  left_files.cpp mount_directory.cpp run_directory.cpp shelf.cpp signals.cpp speed_probe.cpp supervisor.cpp witness.cpp)
sea_host(sea_run THREADS)
set_source_files_properties(node.cpp PROPERTIES COMPILE_DEFINITIONS SEA_LIBRARY_DIR="${SEA_LIBRARY_DIR}")
target_link_libraries(sea_run PUBLIC sea_mover sea_view PRIVATE nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})

add_executable(signal-witness witness_main.cpp)
sea_host(signal-witness)
target_include_directories(signal-witness PRIVATE ${PROJECT_SOURCE_DIR}/userspace)
target_link_options(signal-witness PRIVATE LINKER:--as-needed)
set_target_properties(signal-witness PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${SEA_LIBRARY_DIR})
install(TARGETS signal-witness RUNTIME DESTINATION ${SEA_LIBRARY_DIR})
