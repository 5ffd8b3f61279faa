# What the preload library shares with the rest is in headers, so that it links nothing.
add_library(sea_support STATIC files.cpp text.cpp units.cpp)
sea_host(sea_support)
