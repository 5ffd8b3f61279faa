sea_folders(sea_learner .)
sea_host(sea_learner)
target_link_libraries(sea_learner PUBLIC sea_policies)
