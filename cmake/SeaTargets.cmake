# Two kinds of code are built here. "Host" code runs in Sea's own programs. "Guest" code runs inside the
# job's processes, so it may use nothing but libc: no C++ runtime, no exceptions and no sanitizer.

add_compile_options(-Wall -Wextra -Wshadow -Wconversion -Wno-sign-conversion -Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  string(APPEND CMAKE_CXX_FLAGS " -Wno-restrict") # GCC 12 warns falsely about std::string
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND SEA_UNITY)
  string(APPEND CMAKE_CXX_FLAGS " -Wno-subobject-linkage") # it takes a batch's files for headers
endif()
if(SEA_WERROR)
  add_compile_options(-Werror)
endif()
include_directories(${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/userspace)

# ThreadSanitizer instruments only the targets marked THREADS, whose code runs beside the mover's threads.
function(sea_host target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${SEA_UNITY} UNITY_BUILD_BATCH_SIZE 10)
  # The view needs this before glibc 2.34, but cannot ask for it itself: sea-loader has no C library.
  target_link_libraries(${target} PRIVATE Threads::Threads)
  if(SEA_SANITIZE)
    target_link_options(${target} PRIVATE -fsanitize=${SEA_SANITIZE})
  endif()
  if(SEA_SANITIZE AND (NOT SEA_SANITIZE STREQUAL "thread" OR "THREADS" IN_LIST ARGN))
    target_compile_options(${target} PRIVATE -O0 -g1 -fsanitize=${SEA_SANITIZE} -fno-sanitize-recover=all)
  endif()
endfunction()

function(sea_guest target)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden
                                             VISIBILITY_INLINES_HIDDEN ON UNITY_BUILD ${SEA_UNITY} UNITY_BUILD_BATCH_SIZE 10)
  # Always optimised: wrappers run on small stacks, and dlopen's must end in a jump.
  target_compile_options(${target} PRIVATE -O2 -fno-delete-null-pointer-checks -fno-exceptions -fno-rtti -fno-threadsafe-statics -ftls-model=initial-exec
                                           -ffunction-sections -fdata-sections -U_FORTIFY_SOURCE -U_GLIBCXX_ASSERTIONS)
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
    # Go's signal handlers expect x28 to be as Go left it, and sea-loader has no libc to choose atomic instructions.
    target_compile_options(${target} PRIVATE -ffixed-x28 -mno-outline-atomics)
  endif()
endfunction()

# A static library of every source file in and below these folders.
function(sea_folders target)
  list(TRANSFORM ARGN APPEND /*.cpp OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${patterns})
  list(FILTER sources EXCLUDE REGEX "_main\\.cpp$")
  add_library(${target} STATIC ${sources})
endfunction()
