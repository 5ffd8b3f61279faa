# shellcheck shell=bash
# A thread follows the same path at once after each kind of change to a directory on its way.
python3 - <<'END'
import os


def look(path):
    """Twice, since the first may only prepare the way for the second."""
    for _ in range(2):
        try:
            with open(path) as file:
                seen = file.read()
        except OSError as error:
            seen = error.strerror
    print(seen)


def make(directory, text):
    os.makedirs(directory)
    with open(f"{directory}/f", "w") as file:
        file.write(text)


def after(path, *changes):
    for change in changes:
        look(path)
        change()
        look(path)


top, outside = os.getcwd(), os.environ["OUTSIDE"]
for n, start in enumerate(["", top + "/"]):
    a = f"a{n}"
    make(f"{a}/b/c", "first")
    make(f"{a}/other/c", "second")
    after(f"{start}{a}/b/c/f",
          lambda: os.chmod(f"{a}/b", 0),
          lambda: os.chmod(f"{a}/b", 0o755),
          lambda: os.rename(f"{a}/b", f"{a}/old"),
          lambda: os.symlink("other", f"{a}/b"),
          lambda: (os.unlink(f"{a}/b"), os.symlink("old", f"{a}/b")),
          lambda: (os.unlink(f"{a}/b"), os.rename(f"{a}/other", f"{a}/b")))

os.chdir("a0/b")
after("c/f", lambda: os.chdir("../old"), lambda: os.chdir(top))

link = f"{outside}/repeated-{os.getpid()}"
os.symlink(f"{top}/a0/b", link)
after(f"{link}/c/f", lambda: (os.unlink(link), os.symlink(f"{top}/a0/old", link)), lambda: os.unlink(link))

# A directory's names are searched in another way once there are many.
for n in range(12):
    make(f"many/{n}", str(n))
    for each in range(n + 2):
        look(f"many/{each}/f")
END
