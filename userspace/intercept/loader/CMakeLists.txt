add_library(sea_loading OBJECT image.cpp loader.cpp runtime.cpp ../common/launch.cpp ../common/variables.cpp)
sea_guest(sea_loading)
target_compile_options(sea_loading PRIVATE -fno-stack-protector)
set_source_files_properties(runtime.cpp PROPERTIES COMPILE_OPTIONS -fno-builtin SKIP_UNITY_BUILD_INCLUSION ON)

# A loader has the code of its client's preload library, of which the linker keeps only what a trapped call can reach.
# So linking without a C library proves that such a call needs nothing of the program's.
function(sea_loader target)
  add_executable(${target} ${ARGN})
  sea_guest(${target})
  target_compile_options(${target} PRIVATE -fno-stack-protector)
  target_link_libraries(${target} PRIVATE sea_loading sea_trap sea_programs gcc)
  target_link_options(${target} PRIVATE -nostdlib -static-pie
                      LINKER:--entry=sea_start_loader,--gc-sections,-z,noseparate-code,-z,norelro,-z,noexecstack)
  set_target_properties(${target} PROPERTIES LINKER_LANGUAGE C BUILD_WITH_INSTALL_RPATH ON
                                             RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${SEA_LIBRARY_DIR})
  install(TARGETS ${target} RUNTIME DESTINATION ${SEA_LIBRARY_DIR})
endfunction()
