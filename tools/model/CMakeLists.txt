# `sea model` finds these beside the preload library, in the build as in an installation.
file(GLOB files CONFIGURE_DEPENDS *.py requirements.txt)
foreach(file IN LISTS files)
  get_filename_component(name ${file} NAME)
  configure_file(${file} ${PROJECT_BINARY_DIR}/${SEA_LIBRARY_DIR}/model/${name} COPYONLY)
endforeach()
install(FILES ${files} DESTINATION ${SEA_LIBRARY_DIR}/model)
