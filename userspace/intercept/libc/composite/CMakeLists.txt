# Functions that glibc builds from its own internals, out of a preload's reach, rebuilt here on the public
# calls that Sea wraps. They know nothing of the view.
add_library(sea_composites OBJECT fts.cpp fts_walk.cpp ftw.cpp glob.cpp one_step.cpp realpath.cpp scandir.cpp
                                  temporary.cpp)
sea_guest(sea_composites)
# An exception from a caller's callback, or a thread's cancellation, unwinds through these frames.
target_compile_options(sea_composites PRIVATE -fasynchronous-unwind-tables)
target_link_libraries(sea_composites INTERFACE ${CMAKE_DL_LIBS})
