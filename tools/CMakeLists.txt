# The slow mount serves tests and the demo, and is not installed. It stands in for the file system, so it is
# built without sanitizers.
pkg_check_modules(FUSE3 IMPORTED_TARGET fuse3)
if(FUSE3_FOUND AND NOT SEA_PORTABLE)
  add_executable(sea-slowfs slowfs.cpp)
  target_link_libraries(sea-slowfs PRIVATE PkgConfig::FUSE3 Threads::Threads)
else()
  message(STATUS "sea-slowfs will not be built: it needs libfuse 3")
endif()
