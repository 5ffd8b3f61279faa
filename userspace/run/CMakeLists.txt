find_package(nlohmann_json REQUIRED)
add_library(sea_run STATIC
  ending.cpp job.cpp memory.cpp mover_process.cpp node.cpp places.cpp recovery.cpp report.cpp report_json.cpp
  run_directory.cpp supervisor.cpp)
sea_host(sea_run)
set_source_files_properties(node.cpp PROPERTIES COMPILE_DEFINITIONS SEA_LIBRARY_DIR="${SEA_LIBRARY_DIR}")
target_link_libraries(sea_run PUBLIC sea_mover sea_view PRIVATE nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
