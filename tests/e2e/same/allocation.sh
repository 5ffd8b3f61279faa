# shellcheck shell=bash
# The modes of fallocate that tmpfs lacks, on closed, open and mapped files.
python3 - <<'PY'
import ctypes, hashlib, mmap, os, platform

libc = ctypes.CDLL(None, use_errno=True)
number = {"x86_64": 285, "aarch64": 47}[platform.machine()]
KEEP_SIZE, COLLAPSE, ZERO, INSERT = 1, 8, 16, 32

def attempt(name, call, mode, offset, mapped=False):
    with open(name, "w+b", 0) as file:
        file.write(b"".join(bytes([n]) * 4096 for n in range(1, 9)))
        mapping = mapped and mmap.mmap(file.fileno(), 0)
        result = call(file.fileno(), mode, ctypes.c_long(offset), ctypes.c_long(8192))
        file.write(b"then")
        with open(name, "rb") as again:
            print(name, result and os.strerror(ctypes.get_errno()), hashlib.md5(again.read()).hexdigest())
        del mapping

for mode in (ZERO, ZERO | KEEP_SIZE, COLLAPSE, INSERT, COLLAPSE | KEEP_SIZE):
    for offset in (4096, 100, 28672):
        attempt(f"f-{mode}-{offset}", libc.fallocate, mode, offset)
    attempt(f"raw-{mode}", lambda *words: libc.syscall(number, *words), mode, 4096)
if libc.fallocate(os.open("probe", os.O_CREAT | os.O_WRONLY), ZERO, ctypes.c_long(0), ctypes.c_long(1)) == 0:
    attempt("mapped", libc.fallocate, ZERO, 28672, mapped=True)
PY
