pkg_check_modules(URING REQUIRED IMPORTED_TARGET liburing>=2.1)
pkg_check_modules(ARCHIVE REQUIRED IMPORTED_TARGET libarchive>=3.3)
pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET libzstd>=1.4)
add_library(sea_mover STATIC
  backlog.cpp barrier.cpp context.cpp copy.cpp directories.cpp evictor.cpp fetcher.cpp
  governor.cpp holders.cpp in_place.cpp loop.cpp losses.cpp mover.cpp plan.cpp
  pleas.cpp prefetch_rules.cpp read_ahead.cpp scout.cpp
  publisher.cpp quiescence.cpp relocator.cpp remover.cpp room_keeper.cpp takeover.cpp temporaries.cpp
  thread_engine.cpp uring_engine.cpp visitor_watch.cpp
  archive_reader.cpp archive_writer.cpp extending.cpp fingerprints.cpp narrowing.cpp packer.cpp unpacker.cpp
  containers.cpp turns.cpp warmer.cpp)
sea_host(sea_mover THREADS)
target_link_libraries(sea_mover PUBLIC sea_view sea_support Threads::Threads
                      PRIVATE PkgConfig::URING PkgConfig::ARCHIVE PkgConfig::ZSTD PkgConfig::XXHASH)
