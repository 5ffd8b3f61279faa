add_library(sea_simulator STATIC
  base_model.cpp clock.cpp mover_model.cpp pacing.cpp prefetch_model.cpp simulator.cpp tier_model.cpp tuning.cpp
  view_model.cpp workload.cpp)
sea_host(sea_simulator)
target_link_libraries(sea_simulator PUBLIC sea_policies sea_trace)
