# toml++ is used through its headers alone, so that `sea` needs no library of it on the node.
find_path(TOMLPLUSPLUS_INCLUDE_DIR toml++/toml.h REQUIRED)

sea_folders(sea_policies rules match lint original)
sea_host(sea_policies)
target_include_directories(sea_policies SYSTEM PRIVATE ${TOMLPLUSPLUS_INCLUDE_DIR})
target_link_libraries(sea_policies PUBLIC sea_support)

add_subdirectory(learner)
add_subdirectory(predictor)
add_subdirectory(presets)
add_subdirectory(schedule)
add_subdirectory(simulator)
