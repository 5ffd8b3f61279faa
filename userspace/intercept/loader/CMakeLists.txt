# It has the preload library's code, of which the linker keeps only what a trapped call can reach. So linking without a
# C library proves that such a call needs nothing of the program's.
add_executable(sea-loader image.cpp loader.cpp runtime.cpp ../common/variables.cpp $<TARGET_OBJECTS:sea_wrappers>)
sea_guest(sea-loader)
target_compile_options(sea-loader PRIVATE -fno-stack-protector)
set_source_files_properties(runtime.cpp PROPERTIES COMPILE_OPTIONS -fno-builtin SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(sea-loader PRIVATE sea_trap sea_programs gcc)
target_link_options(sea-loader PRIVATE -nostdlib -static-pie
                    LINKER:--entry=sea_start_loader,--gc-sections,-z,noseparate-code,-z,norelro,-z,noexecstack)
set_target_properties(sea-loader PROPERTIES LINKER_LANGUAGE C BUILD_WITH_INSTALL_RPATH ON
                                            RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${SEA_LIBRARY_DIR})
install(TARGETS sea-loader RUNTIME DESTINATION ${SEA_LIBRARY_DIR})
