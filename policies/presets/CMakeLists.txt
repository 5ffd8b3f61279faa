# Each TOML file here becomes a string in the program, so that a preset needs no file on the node.
file(GLOB files CONFIGURE_DEPENDS *.toml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
set(presets "")
foreach(file IN LISTS files)
  get_filename_component(name ${file} NAME_WE)
  file(READ ${file} text)
  string(APPEND presets "    Preset{\"${name}\", R\"toml(${text})toml\"},\n")
endforeach()
configure_file(preset_texts.h.in preset_texts.h @ONLY)

target_sources(sea_policies PRIVATE presets.cpp)
target_include_directories(sea_policies PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
