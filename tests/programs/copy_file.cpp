// copy_file FROM TO. Built with each variant of open_file.cpp.
#include <fcntl.h>
#include <unistd.h>

#include <cstdio>

extern "C" int open_file(const char* path, int flags);

int main(int count, char** arguments) {
  if (count != 3) return 2;
  const int from = open_file(arguments[1], O_RDONLY);
  const int to = from >= 0 ? open_file(arguments[2], O_WRONLY | O_CREAT | O_TRUNC) : -1;
  if (to < 0) {
    std::perror(arguments[from < 0 ? 1 : 2]);
    return 1;
  }
  for (char byte = 0; read(from, &byte, 1) == 1;) {
    if (write(to, &byte, 1) != 1) return 1;
  }
  return close(to) == 0 ? 0 : 1;
}
