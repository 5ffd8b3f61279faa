file(GLOB sources CONFIGURE_DEPENDS *.cpp ${CMAKE_SYSTEM_PROCESSOR}/*.cpp)
add_library(sea_trap OBJECT ${sources})
sea_guest(sea_trap)
# A stack protector reads its value through the thread pointer, which is the program's own, or null.
target_compile_options(sea_trap PRIVATE -fno-stack-protector)

file(GLOB sources CONFIGURE_DEPENDS glibc/*.cpp)
add_library(sea_trap_in_glibc OBJECT ${sources})
sea_guest(sea_trap_in_glibc)
