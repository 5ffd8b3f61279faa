find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
add_executable(sea
  assist.cpp command.cpp doctor.cpp flush.cpp main.cpp output.cpp policy.cpp policy_check.cpp policy_explain.cpp
  policy_import.cpp policy_learn.cpp policy_presets.cpp policy_simulate.cpp policy_tune.cpp recover.cpp report.cpp run.cpp
  base_survey.cpp launch.cpp original_setup.cpp policy_inputs.cpp simulation.cpp status.cpp trace.cpp history.cpp history_transfer.cpp predict.cpp contain.cpp
  engine_command.cpp base_binds.cpp cache.cpp policy_show.cpp launcher_command.cpp step.cpp task.cpp task_settings.cpp
  config.cpp named_presets.cpp run_places.cpp settings_files.cpp status_screen.cpp model.cpp doctor_mounts.cpp)
sea_host(sea)
set_source_files_properties(command.cpp PROPERTIES COMPILE_DEFINITIONS SEA_VERSION="${PROJECT_VERSION}")
target_link_libraries(sea PRIVATE sea_run sea_history sea_code_model sea_policy_input sea_trace_in_run sea_trace_page
                                  CLI11::CLI11 nlohmann_json::nlohmann_json)
add_dependencies(sea sea_preload sea_trace_guest signal-witness)
if(TARGET sea-peer)
  add_dependencies(sea sea-peer)
endif()

# `sea` goes by the name that it is called with.
file(MAKE_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
file(CREATE_LINK sea ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/sea-trace SYMBOLIC)
install(TARGETS sea RUNTIME DESTINATION bin)
install(FILES ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/sea-trace DESTINATION bin)

configure_file(sea_launch.sh ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/sea_launch.sh COPYONLY)
install(PROGRAMS sea_launch.sh DESTINATION bin)
