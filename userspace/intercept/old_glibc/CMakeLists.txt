# Before glibc 2.34 these functions were in libraries of their own. Linking to empty likenesses of those records the old
# homes and versions, which every later glibc still honours. They are not installed.
set(first GLIBC_2.2.5)
set(robust GLIBC_2.12)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64")
  set(first GLIBC_2.17)
  set(robust GLIBC_2.17)
endif()

# Each argument is FUNCTION@VERSION.
function(sea_old_library name soname)
  set(source "")
  set(versions "")
  foreach(symbol IN LISTS ARGN)
    string(REPLACE "@" ";" parts ${symbol})
    list(GET parts 0 function)
    list(GET parts 1 version)
    string(APPEND source "void ${function}(void) {}\n")
    string(APPEND in_${version} "${function}; ")
    list(APPEND versions ${version})
  endforeach()
  list(REMOVE_DUPLICATES versions)
  set(script "")
  foreach(version IN LISTS versions)
    string(APPEND script "${version} { ${in_${version}}};\n")
  endforeach()
  file(CONFIGURE OUTPUT ${name}.c CONTENT "${source}")
  file(CONFIGURE OUTPUT ${name}.map CONTENT "${script}")
  add_library(${name} SHARED ${CMAKE_CURRENT_BINARY_DIR}/${name}.c)
  set_target_properties(${name} PROPERTIES NO_SONAME ON)
  target_link_options(${name} PRIVATE -nostdlib LINKER:-soname,${soname},--version-script=${CMAKE_CURRENT_BINARY_DIR}/${name}.map)
endfunction()

sea_old_library(sea_old_dl libdl.so.2 dlerror@${first} dlsym@${first})
sea_old_library(sea_old_pthread libpthread.so.0
  pthread_key_create@${first} pthread_mutex_lock@${first} pthread_mutex_trylock@${first} pthread_mutex_unlock@${first}
  pthread_mutexattr_init@${first} pthread_mutexattr_setpshared@${first} pthread_once@${first} pthread_setspecific@${first}
  pthread_getspecific@${first}
  pthread_mutex_consistent@${robust} pthread_mutexattr_setrobust@${robust})
