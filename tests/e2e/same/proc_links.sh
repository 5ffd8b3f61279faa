# shellcheck shell=bash
# Paths that the kernel follows by itself, through a link in /proc to a new directory.
long=$(printf 'x%.0s' {1..120})
mkdir -p run cwd "$long" held
python3 - "$long" <<'PY'
import fcntl, os, socket, sys

def serve(address, other_way):
    server = socket.socket(socket.AF_UNIX)
    server.bind(address)
    server.listen()
    print(os.listdir(os.path.dirname(address)), [socket.socket(socket.AF_UNIX).connect_ex(way) for way in (address, other_way)])
    return server.getsockname() == address

print(serve(f"/proc/self/fd/{os.open('run', os.O_PATH)}/s", "run/s"))
fd = os.open(sys.argv[1], os.O_RDONLY)
print(serve(f"/dev/fd/{fd}/s", f"/proc/{os.getpid()}/fd/{fd}/s"))
fd = os.open("held", os.O_RDONLY)
fcntl.flock(fd, fcntl.LOCK_EX)
serve(f"/proc/self/fd/{fd}/s", "held/s")
print("still locked", os.system("flock -n held true") != 0)
os.chdir("cwd")
print(serve("/proc/self/cwd/s", "s"))
PY
mkdir "$long/theirs"; exec 7< "$long/theirs"
python3 -c 'import socket, sys; socket.socket(socket.AF_UNIX).bind(sys.argv[1])' /proc/$$/fd/7/s 7<&-
ls "$long/theirs"

script() { mkdir "$1"; printf '#!/bin/sh\necho "ran %s"\n' "$2" > "$1/p"; chmod +x "$1/p"; }
script a "\$0"; (cd a || exit; /proc/self/cwd/p)
script b "\$0"; /proc/self/fd/8/p 8< b
script c "through another process"; exec 9< c; /proc/$$/fd/9/p 9<&-
