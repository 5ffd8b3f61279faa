# shellcheck shell=bash
set -e
mkdir -p out/real/inner && echo one > out/real/f
ln -s real out/rel && ln -s "$PWD/out/real" out/abs && ln -s ../old/sub out/to_old && ln -s "$OUTSIDE" out/away
cat out/rel/f out/abs/f out/to_old/c.txt && readlink out/rel out/abs && readlink -f out/rel/f
echo two > out/abs/g && echo three > out/to_old/h && cat out/real/g old/sub/h
echo away > out/away/x && cat "$OUTSIDE/x"
ln -s real/inner out/jump && cat out/jump/../f
echo via > old/to_deep/../via.txt && cat old/sub/via.txt
echo filled > old/dangling && cat old/not_yet.txt && test -L old/dangling && echo still a link
echo through > old/to_a && cat old/a.txt
cat "$OUTSIDE/way_in/out/real/f" "$OUTSIDE/way_in/old/a.txt" && echo four > "$OUTSIDE/way_in/out/real/i" && cat out/real/i
(cd "$OUTSIDE/way_in/out" && pwd && pwd -P && ls real && echo five > j) && cat out/j
ln -s "$PWD/out/real/g" "$OUTSIDE/to_g" && cat "$OUTSIDE/to_g"
(cd "$OUTSIDE" && cat ../base/out/real/f) && cat "$PWD//out/./real/../real/f" && cat ../base/out/j
ln -s loop2 out/loop1 && ln -s loop1 out/loop2 && { cat out/loop1 2>&1 || true; }
mkdir -p annex/objects/ab && echo blob > annex/objects/ab/key && chmod a-w annex/objects/ab/key annex/objects/ab
ln -s ../annex/objects/ab/key out/scan.nii && cp -L out/scan.nii out/unlocked && cat out/unlocked
exec 7< out/real/f && readlink /proc/self/fd/7 && cat /dev/fd/7
find -L out -maxdepth 2 -type f 2>/dev/null | sort
