find_package(nlohmann_json REQUIRED)
sea_folders(sea_run .)
sea_host(sea_run THREADS)
target_link_libraries(sea_run PUBLIC sea_mover sea_launch sea_programs PRIVATE nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
