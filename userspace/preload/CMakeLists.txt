add_subdirectory(composite)

add_library(sea_preload SHARED
  descriptors.cpp environment.cpp exec.cpp file_systems.cpp growth.cpp guest.cpp listings.cpp loader.cpp metadata.cpp
  naming.cpp opaque.cpp opening.cpp raw_calls.cpp shells.cpp sockets.cpp spawn.cpp status.cpp streams.cpp
  working_directory.cpp)
sea_guest(sea_preload)
target_link_libraries(sea_preload PRIVATE sea_view sea_composites)
# The C driver links no C++ runtime, and -z defs proves that none is needed.
set_target_properties(sea_preload PROPERTIES OUTPUT_NAME sea LINKER_LANGUAGE C
                                             LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${SEA_LIBRARY_DIR})
target_link_options(sea_preload PRIVATE -Wl,-z,defs,-z,nodelete,--as-needed,--gc-sections)
target_link_options(sea_preload PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/versions.map)
set_property(TARGET sea_preload PROPERTY LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/versions.map)
install(TARGETS sea_preload LIBRARY DESTINATION ${SEA_LIBRARY_DIR})
