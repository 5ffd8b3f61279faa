add_subdirectory(common)
add_subdirectory(composite)

function(sea_preload_library target name)
  sea_guest(${target})
  target_link_libraries(${target} PRIVATE sea_composites sea_preload_common)
  # The C driver links no C++ runtime, and -z defs proves that none is needed.
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} LINKER_LANGUAGE C
                                             LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${SEA_LIBRARY_DIR})
  target_link_options(${target} PRIVATE -Wl,-z,defs,-z,nodelete,--as-needed,--gc-sections)
  # Every process of the job loads it, and pays for each mapping and each page that it writes to.
  target_link_options(${target} PRIVATE LINKER:-z,noseparate-code,-z,norelro,-Bsymbolic-functions)
  target_link_options(${target} PRIVATE LINKER:--version-script=${CMAKE_CURRENT_FUNCTION_LIST_DIR}/versions.map)
  set_property(TARGET ${target} PROPERTY LINK_DEPENDS ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/versions.map)
  install(TARGETS ${target} LIBRARY DESTINATION ${SEA_LIBRARY_DIR})
endfunction()

add_library(sea_preload SHARED
  descriptors.cpp environment.cpp exec.cpp file_systems.cpp growth.cpp guest.cpp listings.cpp loader.cpp metadata.cpp
  naming.cpp opaque.cpp opening.cpp raw_calls.cpp shells.cpp sockets.cpp spawn.cpp status.cpp streams.cpp
  working_directory.cpp)
sea_preload_library(sea_preload sea)
target_link_libraries(sea_preload PRIVATE sea_view)
