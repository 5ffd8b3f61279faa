add_library(sea_trapped OBJECT calls.cpp in_glibc.cpp)
sea_guest(sea_trapped)
target_compile_options(sea_trapped PRIVATE -fno-stack-protector)
target_link_options(sea_trapped INTERFACE
                    LINKER:--wrap=pthread_mutex_lock,--wrap=pthread_mutex_trylock,--wrap=pthread_mutex_unlock)

sea_loader(sea-loader calls.cpp in_loader.cpp $<TARGET_OBJECTS:sea_wrappers>)
