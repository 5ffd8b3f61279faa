# shellcheck shell=bash
set -e
mkdir -p out/a/b/c && cp inputs/*.txt out/a/ && cp -a old out/copy
sort -rn out/a/in2.txt -o out/a/sorted && head -2 out/a/sorted
sed -i 's/1/one/' out/a/in1.txt && gzip -n out/a/in3.txt && zcat out/a/in3.txt.gz | wc -l
split -l 100 inputs/in1.txt out/a/b/part_ && cat out/a/b/part_* | cmp - inputs/in1.txt
mv out/a/b out/moved && ln out/moved/part_aa out/hard && echo more >> out/hard && tail -1 out/moved/part_aa
install -D -m 750 out/hard out/bin/tool && truncate -s 5M out/sparse && touch -d '2003-04-05 06:07:08' out/sparse
t=$(mktemp -p out) && echo kept > "$t" && mv "$t" out/from_mktemp
cp -r out/moved "$OUTSIDE/export" && mv "$OUTSIDE/export" out/returned && mv out/hard "$OUTSIDE/" && cat "$OUTSIDE/hard" | wc -c
(cd out/moved/c && pwd && /bin/pwd -P && realpath ../part_ab && readlink /proc/self/cwd && ls .. && cat ../../../old/a.txt)
find . -xdev \( -type d -printf '%p %y %m\n' -o -printf '%p %y %m %s %n\n' \) | sort
du -xb --exclude='*/*/*' -a out | grep -c .
diff -r old out/copy --no-dereference && grep -rl gamma . | sort
stat -c '%n %Y' out/copy/sub out/copy/a.txt out/sparse
chmod -R go-rwx out/returned && rm -r --one-file-system out/copy/sub && ls -A out out/copy
