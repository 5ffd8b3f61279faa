add_subdirectory(common)
add_subdirectory(layout)
add_subdirectory(libc/composite)
add_subdirectory(old_glibc)
include(CheckCSourceCompiles)
check_c_source_compiles("#include <features.h>\nint main() { char newer[__GLIBC_PREREQ(2, 34) ? 1 : -1]; }" SEA_GLIBC_HAS_THREADS)

function(sea_link_preload target objects name directory)
  add_library(${target} SHARED $<TARGET_OBJECTS:${objects}>)
  target_link_libraries(${target} PRIVATE sea_composites sea_preload_common ${ARGN})
  # The C driver links no C++ runtime, and -z defs proves that none is needed.
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} LINKER_LANGUAGE C BUILD_WITH_INSTALL_RPATH ON
                                             LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${directory})
  target_link_options(${target} PRIVATE -Wl,-z,defs,-z,nodelete,--as-needed,--gc-sections)
  # Every process of the job loads it, and pays for each mapping and each page that it writes to.
  target_link_options(${target} PRIVATE LINKER:-z,noseparate-code,-z,norelro,-Bsymbolic-functions)
  target_link_options(${target} PRIVATE LINKER:--version-script=${CMAKE_CURRENT_FUNCTION_LIST_DIR}/versions.map)
  set_property(TARGET ${target} PROPERTY LINK_DEPENDS ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/versions.map)
  sea_lay_out(${target} ${name})
  install(TARGETS ${target} LIBRARY DESTINATION ${directory})
endfunction()

# The library for any glibc from 2.28 needs libdl and libpthread, and loading those slows every process's start. So
# where glibc has taken them in, there is a second one without them.
function(sea_preload_library target objects name)
  sea_guest(${objects})
  sea_link_preload(${target} ${objects} ${name} ${SEA_LIBRARY_DIR} ${ARGN} $<TARGET_FILE:sea_old_dl> $<TARGET_FILE:sea_old_pthread>)
  add_dependencies(${target} sea_old_dl sea_old_pthread)
  if(SEA_GLIBC_HAS_THREADS)
    sea_link_preload(${target}_quick ${objects} ${name} ${SEA_LIBRARY_DIR}/glibc-2.34 ${ARGN})
    add_dependencies(${target} ${target}_quick)
  endif()
endfunction()

# Telling what a program needs of Sea, which `sea` also asks about the job that it starts.
sea_folders(sea_programs programs)
sea_guest(sea_programs)
target_link_libraries(sea_programs PUBLIC sea_view)

file(GLOB wrappers CONFIGURE_DEPENDS libc/*.cpp)
list(FILTER wrappers EXCLUDE REGEX "/startup\\.cpp$") # sea-loader shares the others
add_library(sea_wrappers OBJECT ${wrappers})
set_source_files_properties(libc/membership.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON) # its state stays out of the wrappers' reach
add_library(sea_startup OBJECT libc/startup.cpp)
sea_guest(sea_startup)
add_subdirectory(trap)
add_subdirectory(loader)
add_subdirectory(trapped)
sea_preload_library(sea_preload sea_wrappers sea sea_startup sea_programs sea_trap sea_trap_in_glibc sea_trapped)
add_dependencies(sea_preload sea-loader)
