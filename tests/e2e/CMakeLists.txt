# The distribution's own Python is the one that has its pytest package, and that any user may run.
find_program(SEA_PYTHON python3 HINTS /usr/bin REQUIRED)

set(environment
  PYTHONDONTWRITEBYTECODE=1
  SEA_TEST_BUILD=${PROJECT_BINARY_DIR}
  SEA_TEST_CMAKE=${CMAKE_COMMAND}
  SEA_TEST_PROGRAM=$<TARGET_FILE:sea>
  SEA_TEST_LIBRARY=$<TARGET_FILE:sea_preload>
  SEA_TEST_PROGRAMS=$<TARGET_FILE_DIR:composites>)
if(TARGET sea-slowfs)
  list(APPEND environment SEA_TEST_SLOWFS=$<TARGET_FILE:sea-slowfs>)
endif()

# Runs the tests of `file` that `marks` selects. Further arguments go to add_test.
function(sea_e2e_test name file marks)
  add_test(NAME e2e.${name} COMMAND ${SEA_PYTHON} -m pytest -q ${file} -m "${marks}"
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR} ${ARGN})
  set_tests_properties(e2e.${name} PROPERTIES ENVIRONMENT "${environment}" SKIP_RETURN_CODE 77 TIMEOUT 900)
endfunction()

file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} test_*.py)
foreach(file IN LISTS files)
  string(REGEX REPLACE "^test_(.*)\\.py$" "\\1" topic ${file})
  sea_e2e_test(${topic} ${file} "not slow")
  file(STRINGS ${file} marks REGEX "mark\\.slow")
  if(marks)
    # CTest passes over a test with a configuration unless it is asked for that one, as the preset `all` does.
    sea_e2e_test(${topic}.slow ${file} slow CONFIGURATIONS All)
    set_tests_properties(e2e.${topic}.slow PROPERTIES TIMEOUT 7200)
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
