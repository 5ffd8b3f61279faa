# shellcheck shell=bash
# Files that glibc and the loader write by themselves, in a new directory and in an old one.
echo 'int main(void) { return 0; }' | cc -pg -x c - -o "$OUTSIDE/profiled"
mkdir new; echo local > new/other
for directory in new .; do (
  cd $directory || exit
  [ -e gmon.out ] || ls gmon.* 2> /dev/null || echo none
  "$OUTSIDE/profiled"; head -c 4 gmon.out; ls gmon.*
  rm gmon.out; "$OUTSIDE/profiled"; head -c 4 gmon.out
  echo stale > gmon.out; "$OUTSIDE/profiled"; head -c 4 gmon.out
  : > gmon.out
) done
mkdir named; GMON_OUT_PREFIX=named/p "$OUTSIDE/profiled"; head -c 4 named/p.*; rm named/p.*
mkdir logs; LD_DEBUG=libs LD_DEBUG_OUTPUT=logs/ld /bin/true; grep -c 'find library=libc.so' logs/ld.*; rm logs/ld.*
