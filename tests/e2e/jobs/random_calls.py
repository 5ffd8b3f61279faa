"""random_calls.py SEED STEPS [portable] [watching]: prints the outcomes of seeded calls over a few colliding names.

`portable` leaves out what FUSE does unlike a local disk: hard links, attributes, and removing what is open.
`watching` also watches some of the names, and prints the events of each call.
"""
import contextlib
import ctypes
import errno
import os
import random
import stat
import struct
import sys
import time

NAMES = ["old", "sub", "deep", "a.txt", "c.txt", "empty", "x", "y"]
MOST_KEPT = 5
rng = random.Random(int(sys.argv[1]))
portable = "portable" in sys.argv
root = os.getcwd()
files, directories = [], []
libc = ctypes.CDLL(None, use_errno=True)
watcher = libc.inotify_init1(os.O_NONBLOCK) if "watching" in sys.argv else None


def pick(dir_fd=None):
    """Mostly a path that exists, or a new name inside one."""
    path = root if dir_fd is None and rng.random() < 0.3 else "."
    for depth in range(5):
        try:
            fd = os.open(path, os.O_RDONLY | os.O_DIRECTORY, dir_fd=dir_fd)
        except OSError:
            break
        names = sorted(set(os.listdir(fd)) & set(NAMES))
        os.close(fd)
        if depth > 0 and rng.random() < 0.25:
            break
        path += "/" + rng.choice(names if names and rng.random() < 0.6 else NAMES)
    if path in (".", root):
        return rng.choice(NAMES)
    return path + rng.choices(["", "/", "/../" + rng.choice(NAMES)], [30, 1, 1])[0]


def data():
    return rng.randbytes(rng.choice([1, 100, 20000]))


def summary(content):
    return len(content), content[:4].hex(), content[-4:].hex()


def describe(status):
    size = (status.st_size, status.st_nlink) if stat.S_ISREG(status.st_mode) else ""
    return stat.filemode(status.st_mode), size, status.st_mtime if status.st_mtime < 1.5e9 else "recent"


def with_file(path, dir_fd, flags, use):
    fd = os.open(path, flags, 0o644, dir_fd=dir_fd)
    try:
        return use(fd)
    finally:
        os.close(fd)


def writer(flags):
    return lambda a, b, at: with_file(a, at, os.O_WRONLY | flags, lambda fd: os.write(fd, data()))


def keep(kept, fd):
    kept.append(fd)
    if len(kept) > MOST_KEPT:
        os.close(kept.pop(0))


def on_kept(kept, use):
    return lambda a, b, at: use(rng.choice(kept)) if kept else "none kept"


def keep_file(a, b, at):
    flags = rng.choice([os.O_RDONLY, os.O_RDWR | os.O_CREAT, os.O_RDWR | os.O_CREAT | os.O_TRUNC,
                        os.O_RDWR | os.O_CREAT | os.O_APPEND])
    keep(files, os.open(a, flags, 0o644, dir_fd=at))


def close(fd):
    files.remove(fd)
    os.close(fd)


def removing(call, victim):
    def let_go_and_call(a, b, at):
        doomed = None
        with contextlib.suppress(OSError):
            doomed = os.lstat((a, b)[victim], dir_fd=at)
        in_use = [*files, *directories, "/proc/self/cwd"]
        if portable and doomed and any(os.path.samestat(doomed, os.stat(kept)) for kept in in_use):
            return "in use"
        return call(a, b, at)
    return let_go_and_call


def by_path(call):
    return lambda a, b, at: call(a if at is None or a.startswith("/") else f"/proc/self/fd/{at}/{a}")


def some_time():
    return (rng.randrange(10 ** 9),) * 2


def watch(path):
    # Not the closing or the end of a file, which come late if it has moved while it was open.
    return libc.inotify_add_watch(watcher, path.encode(), 0xbc6) > 0 or errno.errorcode[ctypes.get_errno()]


def print_events():
    with contextlib.suppress(BlockingIOError):
        events = os.read(watcher, 1 << 16)
        while events:
            _, mask, _, size = struct.unpack_from("iIII", events)
            if mask & 0xbc6:
                print("   ", hex(mask), events[16:16 + size].rstrip(b"\0").decode())
            events = events[16 + size:]


LOCAL_ONLY = 0 if portable else 1
CALLS = [
    (6, "create", writer(os.O_CREAT | os.O_TRUNC)),
    (2, "exclusive", writer(os.O_CREAT | os.O_EXCL)),
    (2, "append", writer(os.O_CREAT | os.O_APPEND)),
    (2, "update", writer(0)),
    (5, "read", lambda a, b, at: with_file(a, at, os.O_RDONLY, lambda fd: summary(os.read(fd, 1 << 20)))),
    (7, "mkdir", lambda a, b, at: os.mkdir(a, dir_fd=at)),
    (2, "rmdir", removing(lambda a, b, at: os.rmdir(a, dir_fd=at), 0)),
    (5, "unlink", removing(lambda a, b, at: os.unlink(a, dir_fd=at), 0)),
    (7, "rename", removing(lambda a, b, at: os.rename(a, b, src_dir_fd=at, dst_dir_fd=at), 1)),
    (LOCAL_ONLY, "link", lambda a, b, at: os.link(a, b, src_dir_fd=at, dst_dir_fd=at, follow_symlinks=False)),
    (1, "symlink", lambda a, b, at: os.symlink(rng.choice(NAMES) if ".." in a else a, b, dir_fd=at)),
    (1, "truncate", by_path(lambda a: os.truncate(a, rng.randrange(5000)))),
    (2, "chmod", lambda a, b, at: os.chmod(a, rng.choice([0o700, 0o755, 0o755, 0o555]), dir_fd=at)),
    (1, "utime", lambda a, b, at: os.utime(a, some_time(), dir_fd=at)),
    (LOCAL_ONLY, "setxattr", by_path(lambda a: os.setxattr(a, "user." + rng.choice("pq"), rng.randbytes(4)))),
    (LOCAL_ONLY, "removexattr", by_path(lambda a: os.removexattr(a, "user.p"))),
    (LOCAL_ONLY, "getxattr", by_path(lambda a: [(key, os.getxattr(a, key).hex()) for key in sorted(os.listxattr(a))])),
    (3, "stat", lambda a, b, at: describe(os.stat(a, dir_fd=at))),
    (2, "lstat", lambda a, b, at: describe(os.lstat(a, dir_fd=at))),
    (3, "list", lambda a, b, at: with_file(a, at, os.O_DIRECTORY, lambda fd: sorted(os.listdir(fd)))),
    (3, "keep file", keep_file),
    (3, "write kept", on_kept(files, lambda fd: os.write(fd, data()))),
    (2, "read kept", on_kept(files, lambda fd: summary(os.pread(fd, 1 << 20, 0)))),
    (1, "fstat kept", on_kept(files, lambda fd: describe(os.fstat(fd)))),
    (1, "fchmod kept", on_kept(files, lambda fd: os.fchmod(fd, rng.choice([0o700, 0o755])))),
    (1, "futime kept", on_kept(files, lambda fd: os.utime(fd, some_time()))),
    (2, "close kept", on_kept(files, close)),
    (2, "keep directory", lambda a, b, at: keep(directories, os.open(a, os.O_DIRECTORY, dir_fd=at))),
    (1, "list kept", on_kept(directories, lambda fd: sorted(os.listdir(fd)))),
    (1, "fchdir kept", on_kept(directories, os.fchdir)),
    (1, "chdir", by_path(os.chdir)),
    (2, "go home", lambda a, b, at: os.chdir(root)),
    (1, "getcwd", lambda a, b, at: os.getcwd()),
]
if watcher is not None:
    CALLS.append((2, "watch", by_path(watch)))

for step in range(int(sys.argv[2])):
    _, name, call = rng.choices(CALLS, [weight for weight, _, _ in CALLS])[0]
    at = rng.choice(directories) if directories and rng.random() < 0.2 else None
    a, b = pick(at), pick(at)
    try:
        outcome = call(a, b, at)
    except OSError as error:
        outcome = errno.errorcode[error.errno]
    print(f"{step} {name} at={None if at is None else directories.index(at) if at in directories else '?'} "
          f"{a} {b} -> {outcome}".replace(root, "ROOT"))
    if watcher is not None:
        print_events()
    if step % 40 == 0:
        time.sleep(0.01)  # lets the mover get ahead now and then
