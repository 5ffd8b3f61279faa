// An MPI job that writes one letter for each rank. Usage: ranks own|mpi-io|pwrite|truncate
#include <fcntl.h>
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

// The first rank creates the file, and the others open it once it has.
static int write_at_own_place(int rank, char letter, int first_flags, int other_flags) {
  int fd = rank == 0 ? open("out/shared", O_WRONLY | first_flags, 0644) : -1;
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank != 0) fd = open("out/shared", O_WRONLY | other_flags, 0644);
  MPI_Barrier(MPI_COMM_WORLD);
  // A page each, since the client of a network file system writes whole pages back.
  return pwrite(fd, &letter, 1, (off_t)rank << 12) != 1 || close(fd) != 0;
}

int main(int argc, char** argv) {
  int rank = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const char letter = (char)('a' + rank);
  (void)access("out", F_OK);  // a miss that must not be remembered
  int failed = 0;
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 0) mkdir("out", 0755);
  MPI_Barrier(MPI_COMM_WORLD);
  if (strcmp(argv[1], "own") == 0) {
    const char name[] = {'o', 'u', 't', '/', letter, '\0'};
    FILE* file = fopen(name, "w");
    FILE* alike = fopen("out/settings", "w");
    failed = !file || !alike || fputc(letter, file) < 0 || fputs("same", alike) < 0 || fclose(file) || fclose(alike);
  } else if (strcmp(argv[1], "mpi-io") == 0) {
    MPI_File file = MPI_FILE_NULL;
    failed = MPI_File_open(MPI_COMM_WORLD, "out/shared", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file) ||
             MPI_File_write_at_all(file, (MPI_Offset)rank << 12, &letter, 1, MPI_CHAR, MPI_STATUS_IGNORE) ||
             MPI_File_close(&file);
  } else if (strcmp(argv[1], "pwrite") == 0) {
    failed = write_at_own_place(rank, letter, O_CREAT, 0);
  } else {
    failed = write_at_own_place(rank, letter, O_CREAT | O_TRUNC, O_CREAT);
  }
  MPI_Finalize();
  return failed;
}
