sea_folders(sea_mover .)
sea_host(sea_mover THREADS)
target_link_libraries(sea_mover PUBLIC sea_schedule sea_view sea_support Threads::Threads
                      PRIVATE sea::URING sea::ARCHIVE sea::ZSTD sea::XXHASH)
