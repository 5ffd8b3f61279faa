# shellcheck shell=bash
set -e
truncate -s 40M hollow
printf head > ends && printf tail | dd of=ends bs=1M seek=24 conv=notrunc status=none
printf middle | dd of=middle bs=1M seek=8 status=none && truncate -s 20M middle
head -c 3M /dev/zero | tr '\0' x > punched && fallocate --punch-hole --offset 512K --length 2M punched
sleep 0.3
cp --sparse=auto ends copied && tar -cSf - middle | tar -xf - --transform s/middle/unpacked/
for name in hollow ends middle punched copied unpacked; do
  echo "$name $(stat -c %s "$name") $(($(stat -c %b "$name") < 4096)) $(cksum < "$name")"
done
