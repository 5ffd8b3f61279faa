# Built once, as guest code, for both the preload library and Sea's own programs.
add_library(sea_view STATIC
  actors.cpp attributes.cpp base_path.cpp container.cpp copies.cpp create.cpp descriptors.cpp identity.cpp knowledge.cpp listing.cpp
  loaded_code.cpp location.cpp locks.cpp machine_code.cpp mappings.cpp mount.cpp names.cpp open.cpp packs.cpp program.cpp
  relocation.cpp rename.cpp room.cpp table.cpp tree.cpp usage.cpp visitors.cpp)
sea_guest(sea_view)
target_link_libraries(sea_view PUBLIC Threads::Threads)
