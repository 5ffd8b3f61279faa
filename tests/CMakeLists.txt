add_subdirectory(unit)
add_subdirectory(programs)
add_subdirectory(e2e)
add_subdirectory(simulation)
