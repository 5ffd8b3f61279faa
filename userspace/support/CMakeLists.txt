# What the preload library shares with the rest is in headers, so that it links nothing.
add_library(sea_support STATIC deadline.cpp files.cpp log.cpp mounts.cpp open_files.cpp processes.cpp text.cpp units.cpp)
sea_host(sea_support THREADS)
if(SEA_PORTABLE)
  target_compile_definitions(sea_support PRIVATE SPDLOG_FMT_EXTERNAL FMT_HEADER_ONLY)
else()
  find_package(spdlog REQUIRED)
  target_link_libraries(sea_support PRIVATE spdlog::spdlog)
endif()
