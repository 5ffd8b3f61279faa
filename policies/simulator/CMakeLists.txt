sea_folders(sea_simulator .)
sea_host(sea_simulator)
target_link_libraries(sea_simulator PUBLIC sea_policies sea_schedule)
