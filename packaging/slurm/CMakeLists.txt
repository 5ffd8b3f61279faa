# The Slurm plug-in and epilog. Only the plug-in itself needs Slurm's headers, and it loads only into that version of
# Slurm, so its source is installed too.
option(SEA_SLURM "Build the Slurm plug-in if Slurm's headers are found" ON)
set(directory ${SEA_LIBRARY_DIR}/slurm)

add_executable(start-task start_task.c)
set_target_properties(start-task PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${directory})
install(TARGETS start-task RUNTIME DESTINATION ${directory})
foreach(script IN ITEMS epilog recover-job)
  configure_file(${script} ${PROJECT_BINARY_DIR}/${directory}/${script} COPYONLY)
  install(PROGRAMS ${script} DESTINATION ${directory})
endforeach()
install(FILES spank_sea.c task_options.h DESTINATION share/sea/slurm)

find_path(SEA_SLURM_INCLUDE_DIR slurm/spank.h)
if(NOT SEA_SLURM OR SEA_PORTABLE OR NOT SEA_SLURM_INCLUDE_DIR)
  message(STATUS "The Slurm plug-in will not be built: it needs Slurm's headers, and a build for this machine")
  return()
endif()
add_library(spank_sea MODULE spank_sea.c)
target_include_directories(spank_sea SYSTEM PRIVATE ${SEA_SLURM_INCLUDE_DIR})
target_link_libraries(spank_sea PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(spank_sea PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${directory})
install(TARGETS spank_sea LIBRARY DESTINATION ${directory})
