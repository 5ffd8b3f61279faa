# shellcheck shell=bash
# Every mixture of openat2's restrictions, on paths through new and old names.
mkdir -p top/sub/deep; echo file > top/sub/f; echo above > above; echo outside > "$OUTSIDE/o"
ln -s sub/f top/relative; ln -s /sub/f top/rooted; ln -s "$PWD/above" top/absolute; ln -s ../above top/escaping
ln -s sub/deep top/directory; ln -s loop top/loop; ln -s sub/made top/dangling; ln -s "$OUTSIDE" top/out
ln -s / top/sub/root; ln -s "$PWD/top" "$OUTSIDE/in"
python3 - <<'PY'
import ctypes, errno, os, struct

libc = ctypes.CDLL(None, use_errno=True)
here, outside = os.getcwd(), os.environ["OUTSIDE"]
top = os.open("top", os.O_PATH)
paths = ["sub/f", "sub/f/", "sub/f/x", "sub/none", "none/x", ".", "..", "/", "sub/", "sub/..", "sub/../..", "../above", "../top/sub/f",
         "relative", "rooted", "absolute", "escaping", "directory", "directory/", "directory/../f", "loop", "dangling", "out/o",
         "/sub/f", "sub/root/../relative", f"{here}/top/sub/f", f"{outside}/o", "in/sub/f", "o", f"/proc/self/fd/{top}/sub/f"]

def attempt(directory, path, flags, resolve, mode=0, extra=b""):
    how = struct.pack("QQQ", flags, mode, resolve) + extra
    fd = libc.syscall(437, directory, path.encode(), how, ctypes.c_size_t(len(how)))
    if fd < 0:
        return errno.errorcode[ctypes.get_errno()]
    found = os.readlink(f"/proc/self/fd/{fd}")
    os.close(fd)
    return os.path.relpath(found)

for directory in (top, -100, os.open(outside, os.O_PATH)):
    for path in paths:
        for flags in (os.O_RDONLY, os.O_PATH | os.O_NOFOLLOW):
            print(path.replace(here, "").replace(outside, ""), flags,
                  *(attempt(directory, path, flags, resolve) for resolve in (0, 1, 2, 4, 8, 16, 9, 17, 18, 20, 24)))
for resolve in (4, 8, 16):
    print(*(attempt(top, path, os.O_CREAT | os.O_WRONLY, resolve, 0o600) for path in ("dangling", f"../new{resolve}", "sub/x/")))
print(attempt(top, "sub/f", 0, 0, 0o600), attempt(top, "sub/f", 0, 8, extra=b"\1"), attempt(top, "sub/f", os.O_TRUNC, 32),
      attempt(99, "sub/f", 0, 8), attempt(top, "", 0, 8))
PY
