sea_folders(sea_schedule .)
sea_host(sea_schedule THREADS)
