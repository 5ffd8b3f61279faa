# shellcheck shell=bash
set -e
mkdir out && cd out
for name in 'with space' $'new\nline' 'é漢字🧠' $'latin1-\xe9' -dash '*[glob]?' '$(echo hi)' "quo'te\"" 'back\slash' .hidden \
    .sea .wh.name name.tmp "$(printf 'n%.0s' {1..255})"; do
  mkdir -- "$name" && printf %s "$name" > "./$name/$name" && cat -- "./$name/$name" | wc -c
done
deep=$(printf 'directory-level/%.0s' {1..120}) && mkdir -p "$deep" && echo deep > "$deep/f" && (cd "$deep" && cat f)
mkdir wide && (cd wide && seq 600 | xargs touch && ls | wc -l && find . -name '*7' -delete && ls -f | wc -l)
: > empty && ls -b
mkdir "$PWD/../../base-sibling" && echo unmanaged > ../../base-sibling/f && cat ../../base-sibling/f && rm -r ../../base-sibling
