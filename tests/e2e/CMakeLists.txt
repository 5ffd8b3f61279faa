# The distribution's own Python is the one that has its pytest package, and that any user may run.
find_program(SEA_PYTHON python3 HINTS /usr/bin REQUIRED)

set(environment
  PYTHONDONTWRITEBYTECODE=1
  SEA_TEST_BUILD=${PROJECT_BINARY_DIR}
  SEA_TEST_SANITIZE=${SEA_SANITIZE}
  SEA_TEST_CMAKE=${CMAKE_COMMAND}
  SEA_TEST_PROGRAM=$<TARGET_FILE:sea>
  SEA_TEST_LIBRARY=$<TARGET_FILE:sea_preload>
  SEA_TEST_PROGRAMS=$<TARGET_FILE_DIR:composites>)
if(TARGET sea-slowfs)
  list(APPEND environment SEA_TEST_SLOWFS=$<TARGET_FILE:sea-slowfs>)
endif()

# Runs the tests in `path` that `marks` selects, through the script that THROUGH names, if any.
# A name that ends in .slow is left to tools/test.sh --all.
function(sea_e2e_test name path marks)
  cmake_parse_arguments(PARSE_ARGV 3 TEST "" THROUGH "")
  set(timeout 900)
  if(name MATCHES "\\.slow$")
    # CTest passes over a test with a configuration unless it is asked for that one, as the preset `all` does.
    set(only_if_asked CONFIGURATIONS All)
    set(timeout 14400)
  endif()
  add_test(NAME e2e.${name} COMMAND ${TEST_THROUGH} ${SEA_PYTHON} -m pytest -q ${path} -m "${marks}"
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR} ${only_if_asked})
  set_tests_properties(e2e.${name} PROPERTIES ENVIRONMENT "${environment}" SKIP_RETURN_CODE 77 TIMEOUT ${timeout})
endfunction()

# These come first, since CTest starts tests in this order and they take the longest.
set(bases ${PROJECT_SOURCE_DIR}/tests/bases)
foreach(base IN ITEMS nfs moosefs)
  sea_e2e_test(${base} real "not slow" THROUGH ${bases}/on-${base})
  sea_e2e_test(${base}.slow real slow THROUGH ${bases}/on-${base})
endforeach()
sea_e2e_test(glusterfs.slow real "" THROUGH ${bases}/on-glusterfs)

sea_e2e_test(aarch64.slow "test_trapped.py;test_trace_trapped.py;test_entry_points.py;test_exports.py" "not slow"
             THROUGH ${PROJECT_SOURCE_DIR}/tests/aarch64/run)

file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} test_*.py)
foreach(file IN LISTS files)
  string(REGEX REPLACE "^test_(.*)\\.py$" "\\1" topic ${file})
  sea_e2e_test(${topic} ${file} "not slow")
  file(STRINGS ${file} marks REGEX "mark\\.slow")
  if(marks)
    sea_e2e_test(${topic}.slow ${file} slow)
  endif()
  file(STRINGS ${file} marks REGEX "mark\\.sanitize")
  if(SEA_SANITIZE AND marks)
    sea_e2e_test(${topic}.sanitized ${file} "sanitize and not slow")
    set_tests_properties(e2e.${topic}.sanitized PROPERTIES LABELS sanitize)
  endif()
endforeach()

if(TARGET sea-slowfs)
  add_test(NAME e2e.soak COMMAND ${SEA_PYTHON} ${PROJECT_SOURCE_DIR}/tools/soak.py --runs 10 --build ${PROJECT_BINARY_DIR})
  set_tests_properties(e2e.soak PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 900)
endif()
