# The slow mount serves tests and the demo, and is not installed. It stands in for the file system, so it is
# built without sanitizers.
pkg_check_modules(FUSE3 IMPORTED_TARGET fuse3)
if(FUSE3_FOUND AND NOT SEA_PORTABLE)
  add_executable(sea-slowfs slowfs.cpp)
  target_link_libraries(sea-slowfs PRIVATE PkgConfig::FUSE3 Threads::Threads)
else()
  message(STATUS "sea-slowfs will not be built: it needs libfuse 3")
endif()

# Only the benchmark runs this, so it is built only with the tests, and only where liburing has all that it tries.
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(IOSQE_CQE_SKIP_SUCCESS liburing.h SEA_URING_SKIPS_COMPLETIONS)
if(SEA_TESTS AND SEA_URING_SKIPS_COMPLETIONS AND NOT SEA_SANITIZE)
  add_executable(sea-engines engines.cpp)
  target_link_libraries(sea-engines PRIVATE sea::URING Threads::Threads)
endif()

# The tutorial runs the demo's pipeline. It is not under share/doc, which a system may be set to leave out.
install(FILES demo/make_input.py DESTINATION share/sea/demo)
install(PROGRAMS demo/pipeline.sh DESTINATION share/sea/demo)

add_subdirectory(model)
