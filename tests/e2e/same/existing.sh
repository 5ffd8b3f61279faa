# shellcheck shell=bash
set -e
echo replaced > old/mode640 && stat -c %a old/mode640
echo appended >> old/b.txt && cat old/b.txt
echo both > old/twin1 && cat old/twin2
printf X | dd of=inputs/in1.txt bs=1 seek=2 conv=notrunc status=none && head -2 inputs/in1.txt
echo new > old/sub/new.txt && mv old/sub old/renamed && cat old/renamed/{c,new}.txt old/renamed/deep/d.txt
mkdir old/sub && ls -A old/sub && echo reborn > old/sub/c.txt
mkdir fresh && mv old/renamed fresh/ && mv inputs/in2.txt fresh/ && mv fresh fresher && find fresher | sort
echo newer > tmp && mv tmp old/a.txt && cat old/to_a
echo shadow > inputs/in3.txt && rm inputs/in3.txt && ls inputs
echo x > old/empty/f && { rmdir old/empty 2>&1 || true; } && rm old/empty/f && rmdir old/empty && echo file > old/empty
echo 1 > one && echo 2 > two && sleep 0.3 && mv one swap && mv two one && mv swap two && cat one two
rm -r fresher/renamed/deep && mkdir fresher/renamed/deep && ls -A fresher/renamed/deep
for n in $(seq 20); do echo $n > old/many$n; done
find . ! -type d | sort
