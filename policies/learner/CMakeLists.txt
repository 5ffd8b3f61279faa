add_library(sea_learner STATIC cover.cpp digits.cpp drafts.cpp globs.cpp inputs.cpp learner.cpp observations.cpp
                               parameters.cpp ranges.cpp shapes.cpp suggestions.cpp writing.cpp)
sea_host(sea_learner)
target_link_libraries(sea_learner PUBLIC sea_policies sea_trace)
