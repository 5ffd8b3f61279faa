// Usage: repeat stat|getppid TIMES FILE. Makes one system call that many times. It is linked statically.
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

int main(int count, char** words) {
  if (count != 4) return 2;
  const int stats = strcmp(words[1], "stat") == 0;
  struct stat status;
  for (long left = strtol(words[2], NULL, 10); left > 0; --left) {
    if ((stats ? stat(words[3], &status) : getppid()) < 0) return 1;
  }
  return 0;
}
