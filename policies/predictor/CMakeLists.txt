add_library(sea_predictor STATIC cascade.cpp gate.cpp neighbours.cpp script.cpp shell.cpp sketch.cpp)
sea_host(sea_predictor)
target_link_libraries(sea_predictor PUBLIC sea_support sea::XXHASH)
