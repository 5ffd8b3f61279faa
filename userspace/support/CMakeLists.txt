# What the preload library shares with the rest is in headers, so that it links nothing.
find_package(spdlog REQUIRED)
add_library(sea_support STATIC deadline.cpp files.cpp log.cpp mounts.cpp processes.cpp text.cpp units.cpp)
sea_host(sea_support THREADS)
target_link_libraries(sea_support PRIVATE spdlog::spdlog)
