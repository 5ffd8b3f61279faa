# shellcheck shell=bash
set -e
# Paths of over 6,000 bytes: no single call can name the bottom of this tree.
name=$(printf 'd%.0s' {1..200})
descend() { for _ in {1..30}; do cd "$name"; done; }
mkdir out
(cd out && for level in {1..30}; do mkdir "$name" && cd "$name" && echo "$level" > level; done && /bin/pwd -P | wc -c)
sleep 0.3
(cd out && descend && cat level ../level && mv level renamed && ln -s renamed link && cat link && ls)
find out -type f -execdir cat {} + | sort -n | xargs
mv out moved && (cd moved && descend && echo late > late && cat renamed late)
mkdir doomed && (cd doomed && for _ in {1..30}; do mkdir "$name" && cd "$name" && touch f; done) && rm -r doomed && ls
