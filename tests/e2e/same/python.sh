# shellcheck shell=bash
set -e
python3 - <<'PY'
import errno, glob, importlib, mmap, os, pathlib, shutil, socket, subprocess, sys, tempfile, threading, time

def show(call, *args, **kwargs):
    try:
        call(*args, **kwargs)
        print(call.__name__, args, "ok")
    except OSError as error:
        print(call.__name__, args, errno.errorcode[error.errno])

shutil.copytree("old", "out", symlinks=True)
pathlib.Path("out/fresh.py").write_text("VALUE = 7\n")
sys.path.insert(0, "out")
print(importlib.import_module("fresh").VALUE, sorted(glob.glob("**/*.txt", recursive=True)))
for top, dirs, files, fd in sorted(os.fwalk(".")):
    print(top, sorted(dirs), sorted(files))
for entry in sorted(os.scandir("out"), key=lambda e: e.name):
    print(entry.name, entry.is_symlink(), entry.is_dir(), entry.inode() == os.lstat(entry).st_ino)

fd = os.open("out/sub", os.O_RDONLY | os.O_DIRECTORY)
os.rename("out/sub", "out/elsewhere")
os.close(os.open("at.txt", os.O_CREAT | os.O_WRONLY, 0o600, dir_fd=os.dup(fd)))
print(sorted(os.listdir(fd)), os.stat("../../old/a.txt", dir_fd=fd).st_size)
home = os.getcwd()
os.fchdir(fd)
print(os.getcwd(), os.path.samestat(os.fstat(fd), os.stat(".")))
os.chdir(home)

with open("out/mapped", "w+b") as file:
    file.truncate(8192)
    mapping = mmap.mmap(file.fileno(), 8192)
    print(os.path.samestat(os.fstat(file.fileno()), os.stat("out/mapped")))
with open("out/ghost", "w+") as ghost:
    os.unlink("out/ghost")
    time.sleep(0.3)
    ghost.write("still here"), ghost.seek(0), print(ghost.read())
mapping[100:104] = b"late"
mapping.close()

with tempfile.TemporaryDirectory(dir=".") as scratch, tempfile.TemporaryFile(dir=scratch) as anonymous:
    anonymous.write(b"x")
os.mkfifo("out/pipe")
threading.Thread(target=lambda: pathlib.Path("out/pipe").write_text("piped")).start()
print(pathlib.Path("out/pipe").read_text())
with socket.socket(socket.AF_UNIX) as server, socket.socket(socket.AF_UNIX) as client:
    server.bind("out/socket"), server.listen(), client.connect("out/socket")
os.unlink("out/socket")

sys.stdout.flush()
subprocess.run(["/bin/cat", "fresh.py"], cwd="out", env={}, check=True)
subprocess.run("env -i /bin/sh -c 'echo bare > out/bare; /bin/cat out/bare out/fresh.py'", shell=True, check=True)
os.closerange(3, 4096)
print(pathlib.Path("out/bare").read_text())

for root in ("old", "out"):
    show(os.mkdir, f"{root}/a.txt"), show(os.mkdir, f"{root}/none/x"), show(os.mkdir, f"{root}/a.txt/x")
    show(os.open, f"{root}/a.txt", os.O_CREAT | os.O_EXCL | os.O_WRONLY), show(os.open, f"{root}/empty", os.O_WRONLY)
    show(os.open, f"{root}/to_a", os.O_NOFOLLOW), show(os.open, f"{root}/a.txt", os.O_NOFOLLOW)
    show(os.stat, f"{root}/a.txt/"), show(os.stat, f"{root}/none/../a.txt"), show(os.stat, f"{root}/{'x' * 256}")
    show(os.rmdir, root), show(os.rmdir, f"{root}/a.txt"), show(os.unlink, f"{root}/empty"), show(os.readlink, f"{root}/a.txt")
    show(os.rename, f"{root}/a.txt", f"{root}/empty"), show(os.rename, f"{root}/empty", f"{root}/a.txt")
    show(os.rename, root, f"{root}/empty/x"), show(os.rename, f"{root}/empty", "inputs"), show(os.link, "inputs/in1.txt", f"{root}/linked")
show(os.stat, "")
PY
