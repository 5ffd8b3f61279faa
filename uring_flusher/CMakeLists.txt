add_library(sea_mover STATIC
  backlog.cpp barrier.cpp context.cpp copy.cpp directories.cpp evictor.cpp fetcher.cpp
  governor.cpp holders.cpp in_place.cpp loop.cpp losses.cpp mover.cpp plan.cpp
  pleas.cpp prefetch_rules.cpp read_ahead.cpp scout.cpp
  publisher.cpp quiescence.cpp relocator.cpp remover.cpp room_keeper.cpp takeover.cpp temporaries.cpp
  thread_engine.cpp uring_engine.cpp visitor_watch.cpp
  archive_reader.cpp archive_writer.cpp extending.cpp fingerprints.cpp narrowing.cpp packer.cpp unpacker.cpp
  containers.cpp timeline.cpp turns.cpp waiting_line.cpp warmer.cpp)
sea_host(sea_mover THREADS)
target_link_libraries(sea_mover PUBLIC sea_view sea_support Threads::Threads
                      PRIVATE sea::URING sea::ARCHIVE sea::ZSTD sea::XXHASH)
