# toml++ is used through its headers alone, so that `sea` needs no library of it on the node.
find_path(TOMLPLUSPLUS_INCLUDE_DIR toml++/toml.h REQUIRED)

add_library(sea_policies STATIC automaton.cpp compile.cpp editing.cpp explanation.cpp
  review.cpp shadowing.cpp glob.cpp loading.cpp mistake.cpp parse.cpp pattern_reader.cpp regex.cpp
                                source_text.cpp)
target_sources(sea_policies PRIVATE original/ini.cpp original/lines.cpp original/lists.cpp)
sea_host(sea_policies)
target_include_directories(sea_policies SYSTEM PRIVATE ${TOMLPLUSPLUS_INCLUDE_DIR})
target_link_libraries(sea_policies PUBLIC sea_support)

add_subdirectory(learner)
add_subdirectory(predictor)
add_subdirectory(presets)
add_subdirectory(simulator)
