# Built once, as guest code, for both the preload library and Sea's own programs.
sea_folders(sea_view ../table .)
sea_guest(sea_view)
