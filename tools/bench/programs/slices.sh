#!/usr/bin/env bash
# Many short programs and small files, nearly all temporary, as in a shell-driven imaging toolbox.
set -e
for subject in 1 2 3 4; do
  mkdir -p out/sub-$subject/tmp
  split -d -b 16K "volumes/$subject" out/sub-$subject/tmp/slice
  for slice in "out/sub-$subject/tmp"/slice*; do
    tr '\000-\177' '\200-\377' < "$slice" > "$slice.part"
    mv "$slice.part" "$slice.done"
    cksum "$slice.done" > "$slice.log"
  done
  cat out/sub-$subject/tmp/*.done > out/sub-$subject/merged
  rm -r out/sub-$subject/tmp
done
