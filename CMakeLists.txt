cmake_minimum_required(VERSION 3.20)
project(sea VERSION 0.1.0 DESCRIPTION "Runs unmodified pipelines on a node's own memory and disk" LANGUAGES C CXX)

option(SEA_WERROR "Treat warnings as errors" OFF)
option(SEA_TESTS "Build the tests" ON)
option(SEA_UNITY "Compile each target's files in a few batches, which halves the time of a full build" ON)
option(SEA_PORTABLE "Link every library but glibc into the programs; tools/release.sh sets this" OFF)
set(SEA_SANITIZE "" CACHE STRING "Sanitizers for all but the preload library, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

include(GNUInstallDirs)
# `sea` finds the preload library here, relative to its own directory's parent, wherever the two are moved.
set(SEA_LIBRARY_DIR lib/sea)
include(cmake/SeaTargets.cmake)
include(cmake/SeaLibraries.cmake)

# One include path serves every folder, so the compiler would not notice an include that points the wrong way.
foreach(top bpf policies uring_flusher userspace)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${top}/*.c ${top}/*.cpp ${top}/*.h ${top}/*.h.in)
  list(APPEND checked ${sources})
endforeach()
add_custom_command(
  OUTPUT arrows.checked
  COMMAND ${CMAKE_COMMAND} -P ${PROJECT_SOURCE_DIR}/cmake/CheckArrows.cmake
  COMMAND ${CMAKE_COMMAND} -E touch arrows.checked
  DEPENDS ${checked} cmake/CheckArrows.cmake cmake/SeaArrows.cmake
  COMMENT "Checking the includes against cmake/SeaArrows.cmake"
  VERBATIM)
add_custom_target(sea_arrows ALL DEPENDS arrows.checked)

add_subdirectory(userspace/support)
add_subdirectory(userspace/view)
add_subdirectory(userspace/intercept)
add_subdirectory(policies)
add_subdirectory(uring_flusher)
add_subdirectory(userspace/launch)
add_subdirectory(userspace/peers)
add_subdirectory(userspace/run)
add_subdirectory(bpf)
add_subdirectory(userspace/trace)
add_subdirectory(userspace/history)
add_subdirectory(userspace/model)
add_subdirectory(userspace/cli)
add_subdirectory(tools)
add_subdirectory(packaging)

if(SEA_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
