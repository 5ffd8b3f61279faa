# The BPF programs, and sea-collector, which loads them. Without the tools for that, Sea is built without both.
find_program(SEA_BPF_CLANG clang)
find_program(SEA_BPFTOOL bpftool PATHS /usr/sbin /sbin)
set(missing)
if(NOT SEA_BPF_CLANG)
  list(APPEND missing Clang)
endif()
if(SEA_BPFTOOL)
  # Ubuntu's is a script, which fails unless the tools for the running kernel are installed.
  execute_process(COMMAND ${SEA_BPFTOOL} version RESULT_VARIABLE bpftool_failed OUTPUT_QUIET ERROR_QUIET)
endif()
if(NOT SEA_BPFTOOL OR bpftool_failed)
  list(APPEND missing bpftool)
endif()
if(NOT LIBBPF_FOUND)
  list(APPEND missing "libbpf 1.0")
endif()
list(JOIN missing " and " missing)
set(SEA_BPF_MISSING "${missing}" PARENT_SCOPE)
if(missing)
  message(STATUS "Leaving out the eBPF collector, for want of ${missing}")
  return()
endif()

string(TOUPPER ${CMAKE_SYSTEM_PROCESSOR} architecture)
set(flags --target=bpf -mcpu=v3 -std=gnu11 -O2 -g -ffreestanding -Wall -Wextra -Wno-conversion
          -Wno-missing-field-initializers -DSEA_BPF_${architecture} -I${PROJECT_SOURCE_DIR})
# For this target Clang does not look where the distribution keeps <asm/types.h>.
foreach(directory IN LISTS LIBBPF_INCLUDE_DIRS CMAKE_C_IMPLICIT_INCLUDE_DIRECTORIES)
  list(APPEND flags -idirafter${directory})
endforeach()
if(SEA_WERROR)
  list(APPEND flags -Werror)
endif()

file(GLOB headers CONFIGURE_DEPENDS *.h)
add_custom_command(
  OUTPUT tracer.skel.h
  BYPRODUCTS tracer.debug.o tracer.bpf.o
  COMMAND ${SEA_BPF_CLANG} ${flags} -c ${CMAKE_CURRENT_SOURCE_DIR}/tracer.bpf.c -o tracer.debug.o
  # Linking drops the DWARF and keeps the BTF.
  COMMAND ${SEA_BPFTOOL} gen object tracer.bpf.o tracer.debug.o
  COMMAND ${SEA_BPFTOOL} gen skeleton tracer.bpf.o name tracer_bpf > tracer.skel.tmp
  COMMAND ${CMAKE_COMMAND} -E rename tracer.skel.tmp tracer.skel.h
  DEPENDS tracer.bpf.c ${headers}
  COMMENT "Building the BPF programs"
  VERBATIM)

# Never built. It puts the programs' flags in compile_commands.json, for clang-tidy and editors.
add_library(sea_bpf_flags OBJECT EXCLUDE_FROM_ALL tracer.bpf.c)
target_compile_options(sea_bpf_flags PRIVATE ${flags})

# No sanitizer: their run-time libraries obey the environment, which a program with capabilities must not.
add_executable(sea-collector
  collector/call_table.cpp collector/main.cpp collector/outbox.cpp collector/rights.cpp collector/tracer.cpp
  ${CMAKE_CURRENT_BINARY_DIR}/tracer.skel.h)
target_include_directories(sea-collector SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(sea-collector PRIVATE sea::LIBBPF)
target_compile_options(sea-collector PRIVATE -fPIE -fstack-protector-strong)
target_link_options(sea-collector PRIVATE -pie LINKER:--as-needed,-z,relro,-z,now)
# A search path in the build tree can have an empty entry, which means the caller's working directory.
set_target_properties(sea-collector PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${SEA_LIBRARY_DIR}
                                               BUILD_WITH_INSTALL_RPATH ON)
install(TARGETS sea-collector RUNTIME DESTINATION ${SEA_LIBRARY_DIR})
