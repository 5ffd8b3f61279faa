find_package(nlohmann_json REQUIRED)
sea_folders(sea_history .)
sea_host(sea_history)
target_link_libraries(sea_history PUBLIC sea_predictor sea_learner sea_trace sea_run PRIVATE nlohmann_json::nlohmann_json)
