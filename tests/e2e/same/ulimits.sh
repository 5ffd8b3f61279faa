# shellcheck shell=bash
# Tight limits on descriptors, address space and file size, as schedulers and job scripts set them.
mkdir d; echo text > d/f; cd d || exit
for n in 64 5 4; do (ulimit -n $n; cat f; ls . ..); done
for v in 1000000 100000 20000 8000; do echo $v > "in$v"; (ulimit -v $v; cp "in$v" "out$v"; cat "out$v"); done
echo shell > g; (ulimit -v 30000; text=$(seq 300000); echo ${#text}; cat g)
echo tool > h; prlimit --as=8000000 cat h
(ulimit -f 100; for n in {1..3000}; do : > "n$n"; done; set -- n*; echo $#; rm n*)
ls
