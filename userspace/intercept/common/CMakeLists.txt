# What the libraries of `sea run` and `sea trace` both need. It knows nothing of the view or of traces.
add_library(sea_preload_common OBJECT exec_forms.cpp launch.cpp
  lookup.cpp new_threads.cpp open_forms.cpp sanitizer.cpp spawn_forms.cpp stream_table.cpp variables.cpp)
sea_guest(sea_preload_common)
