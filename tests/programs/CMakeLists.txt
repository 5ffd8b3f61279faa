# Programs and libraries that the end-to-end tests run as jobs. They stand for a user's, so SEA_SANITIZE skips them.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/bin)
add_compile_options(-O0 -U_FORTIFY_SOURCE)
link_libraries(${CMAKE_DL_LIBS})

add_executable(composites composites.cpp)
