add_library(sea_history STATIC adviser.cpp job_identity.cpp lesson.cpp record.cpp store.cpp)
sea_host(sea_history)
target_link_libraries(sea_history PUBLIC sea_predictor sea_learner sea_run)
