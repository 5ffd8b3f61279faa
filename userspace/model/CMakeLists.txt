find_package(nlohmann_json REQUIRED)
sea_folders(sea_code_model .)
sea_host(sea_code_model)
target_link_libraries(sea_code_model PUBLIC sea_history nlohmann_json::nlohmann_json)

# llama.cpp is optional. Its prefix is searched for nothing else, since a conda prefix has its own zstd and more.
set(SEA_LLAMA_PREFIX "" CACHE PATH "Where llama.cpp is installed, if not where CMake looks")
find_path(SEA_LLAMA_INCLUDE llama-cpp.h HINTS ${SEA_LLAMA_PREFIX}/include)
find_library(SEA_LLAMA_LIBRARY llama HINTS ${SEA_LLAMA_PREFIX}/lib ${SEA_LLAMA_PREFIX}/lib64)
if(NOT SEA_LLAMA_INCLUDE OR NOT SEA_LLAMA_LIBRARY OR SEA_PORTABLE)
  if(SEA_LLAMA_PREFIX)
    message(FATAL_ERROR "SEA_LLAMA_PREFIX needs include/llama-cpp.h and lib/libllama.so, and a build that is not portable")
  endif()
  message(STATUS "sea-model is left out, since llama.cpp is missing: Sea will predict without a code model")
  return()
endif()
add_executable(sea-model inference/inference_main.cpp)
target_include_directories(sea-model SYSTEM PRIVATE ${SEA_LLAMA_INCLUDE})
target_link_libraries(sea-model PRIVATE ${SEA_LLAMA_LIBRARY} nlohmann_json::nlohmann_json)
# llama.cpp may come with a later C++ library than the compiler's, which it finds for itself when it is loaded.
target_link_options(sea-model PRIVATE LINKER:--allow-shlib-undefined)
set_target_properties(sea-model PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${SEA_LIBRARY_DIR}
                                           INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS sea-model RUNTIME DESTINATION ${SEA_LIBRARY_DIR})
