"""Looks at directory trees from outside a run."""
import hashlib
import os
import stat
import subprocess

LONG_AGO = 1.5e9  # only a time that a job set on purpose is older


def snapshot(root):
    """All that a user can tell about a tree, but for times that depend on when it was written."""
    found, first_names = {}, {}

    # By descriptor, since a path may be longer than PATH_MAX.
    def visit(directory, prefix):
        for name in sorted(os.listdir(directory)):
            path, status = prefix + name, os.lstat(name, dir_fd=directory)
            entry = found[path] = {"mode": stat.filemode(status.st_mode), "owner": (status.st_uid, status.st_gid)}
            entry["mtime"] = status.st_mtime_ns if status.st_mtime < LONG_AGO else "recent"
            if stat.S_ISLNK(status.st_mode):
                entry["target"] = os.readlink(name, dir_fd=directory)
            if not stat.S_ISDIR(status.st_mode) and not stat.S_ISREG(status.st_mode):
                continue
            locked = os.geteuid() != 0 and status.st_mode & 0o500 != 0o500
            if locked:
                os.chmod(name, status.st_mode | 0o500, dir_fd=directory)
            fd = os.open(name, os.O_RDONLY, dir_fd=directory)
            entry["xattrs"] = {key: os.getxattr(fd, key) for key in os.listxattr(fd)}
            if stat.S_ISDIR(status.st_mode):
                visit(fd, path + "/")
            else:
                with open(fd, "rb", closefd=False) as file:
                    entry["sha256"] = hashlib.sha256(file.read()).hexdigest()
                entry["same_file_as"] = first_names.setdefault(status.st_ino, path)
                entry["has_holes"] = status.st_size - status.st_blocks * 512 > 1 << 20
            if locked:
                os.chmod(fd, status.st_mode)
            os.close(fd)

    top = os.open(root, os.O_RDONLY)
    visit(top, "")
    os.close(top)
    return found


def files_in(root):
    """The names of the regular files below a directory, sorted."""
    paths = (os.path.join(top, name) for top, _, names in os.walk(root) for name in names)
    return sorted(os.path.relpath(path, root) for path in paths if os.path.isfile(path))


def contents(root):
    return {name: (root / name).read_text() for name in files_in(root)}


def holds(path, text):
    return path.exists() and path.read_text() == text


def remove(*paths):
    """Unlike shutil.rmtree, gets through read-only directories and past PATH_MAX."""
    directories = [path for path in paths if path.is_dir() and not path.is_symlink()]
    if directories and os.geteuid() != 0:
        subprocess.run(["chmod", "-R", "u+rwx", *directories], check=True)
    subprocess.run(["rm", "-rf", "--one-file-system", *paths], check=True)
