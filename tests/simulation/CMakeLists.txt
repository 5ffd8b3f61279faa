# The sanitizers cannot follow its switches of stack.
if(SEA_SANITIZE)
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(sea-simulation ${sources})
sea_host(sea-simulation)
set_source_files_properties(adapter.cpp promises.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# A fortified longjmp refuses to go to another stack.
target_compile_options(sea-simulation PRIVATE -O2 -U_FORTIFY_SOURCE)
target_link_libraries(sea-simulation PRIVATE sea_run sea_policies)
foreach(function pthread_mutex_trylock pthread_mutex_lock pthread_mutex_clocklock pthread_mutex_timedlock
                 pthread_mutex_unlock pthread_mutex_consistent getpid geteuid getegid getrandom umask flock removexattr
                 malloc_trim fstatfs ftruncate renameat)
  target_link_options(sea-simulation PRIVATE LINKER:--wrap=${function})
endforeach()

# Seeds and not seconds, so that every machine runs the same schedules. The soak looks for new failures.
add_test(NAME simulation.schedules COMMAND sea-simulation --seeds 0..29999)
# A reader opens a copy just as another process makes it an update. No other test can stop the two there.
add_test(NAME simulation.copy_becomes_update COMMAND sea-simulation --seed 119564)
add_test(NAME simulation.replay COMMAND sea-simulation --seeds 0..299 --check-replay)
set_tests_properties(simulation.schedules simulation.replay PROPERTIES TIMEOUT 600)
