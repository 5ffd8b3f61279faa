# shellcheck shell=bash
set -e
export GIT_AUTHOR_NAME=t GIT_AUTHOR_EMAIL=t@example.org GIT_COMMITTER_NAME=t GIT_COMMITTER_EMAIL=t@example.org
export GIT_AUTHOR_DATE='2001-01-01T00:00:00Z' GIT_COMMITTER_DATE='2001-01-01T00:00:00Z'
git init -q -b main repo && cd repo && cp -r ../old ../inputs . && git add -A && git commit -qm first
git checkout -qb side && git mv old/sub moved && echo side >> old/a.txt && git commit -qam side
git checkout -q main && echo main >> old/b.txt && git commit -qam main && git merge -q side -m merge
sleep 0.3 && git status --short && git gc -q && git fsck --strict && git log --format='%H %s'
cd .. && git clone -q repo clone && git -C clone fsck && git -C clone ls-files
rm -rf repo/.git clone/.git
