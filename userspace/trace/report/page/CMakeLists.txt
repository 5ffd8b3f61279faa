# The page's sources become one string in a header. The scripts share one scope, in this order.
set(scripts format.js dom.js names.js chart.js table.js summary.js time_window.js timeline.js footprint.js totals.js
            treemap.js flow.js files.js main.js)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page.html page.css ${scripts})
file(READ page.css style)
set(script "")
foreach(name IN LISTS scripts)
  file(READ ${name} text)
  string(APPEND script "${text}\n")
endforeach()
file(READ page.html page)
string(CONFIGURE "${page}" page @ONLY)
configure_file(page_template.h.in page_template.h @ONLY)

add_library(sea_trace_page STATIC directory_tree.cpp html.cpp perfetto.cpp)
sea_host(sea_trace_page)
target_include_directories(sea_trace_page PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(sea_trace_page PUBLIC sea_trace)
