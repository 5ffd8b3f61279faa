# shellcheck shell=bash
set -e
mkdir -p out/new && echo from-dynamic > out/new/f && echo overwritten > old/a.txt
busybox cat out/new/f old/a.txt && busybox ls out/new
(cd out/new && busybox cat f ../../old/b.txt && busybox sh -c 'echo from-static > g; echo also >> f; mv g h; pwd -P')
cat out/new/f out/new/h && ls out/new
echo piped > out/p && cat out/p | busybox tr a-z A-Z > out/q && cat out/q
echo stale > out/r && busybox sh -c 'echo fresh > out/r; rm out/p' && cat out/r && ls out
busybox sh -c '/bin/cp out/r out/s && busybox cat out/s'
