# shellcheck shell=bash
set -e
mkdir out && cp -a old inputs out/ && echo new > out/old/new && touch -d '2002-01-01' out/old/new out/old out
tar --sort=name -cf pack.tar out && tar -tvf pack.tar
mkdir untar && tar -C untar -xpf pack.tar && diff -r --no-dereference out untar/out && stat -c '%h %Y' untar/out/old/twin1
rsync -aH out/ synced/ && rm out/old/b.txt && echo changed > out/old/a.txt && touch -d '2002-02-02' out/old out/old/a.txt
rsync -aH --delete -i out/ synced/ && sleep 0.3 && rsync -aH --delete -i out/ synced/
python3 -m zipfile -c pack.zip inputs && python3 -m zipfile -e pack.zip unzipped && rm pack.zip && ls -R unzipped
