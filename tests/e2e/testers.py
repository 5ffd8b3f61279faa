"""Scripts that run Debian's file system testers for a fixed number of operations, and print what does not vary."""

# stress-ng's stressors that keep to their own files, each with its number of operations and its other options.
STRESSORS = {
    "access": (200, ""), "aio": (200, ""), "aiol": (200, ""), "chdir": (2, "--chdir-dirs 64"), "chmod": (20, ""),
    "chown": (50, ""), "copy-file": (20, "--copy-file-bytes 128M"), "dentry": (600, "--dentries 200"),
    "dir": (400, "--dir-dirs 64"), "dirdeep": (300, "--dirdeep-files 1 --dirdeep-bytes 100 --dirdeep-inodes 300"),
    "dirmany": (500, ""), "dnotify": (2, ""), "fallocate": (2, "--fallocate-bytes 2M"), "fcntl": (100, ""),
    "file-ioctl": (20, ""), "filename": (200, "--filename-opts ext"),
    "flock": (200, ""), "fsize": (5, ""),
    "hdd": (300, "--hdd-bytes 2M --hdd-opts wr-rnd,rd-rnd,iovec,utimes"), "inotify": (1, ""), "io-uring": (200, ""),
    "lease": (200, ""), "link": (1, ""), "locka": (500, ""), "lockf": (500, ""), "lockofd": (500, ""),
    "mknod": (100, ""), "msync": (100, "--msync-bytes 1M"), "open": (400, "--open-max 100"),
    "readahead": (200, "--readahead-bytes 2M"), "rename": (500, ""), "revio": (300, "--revio-bytes 2M"),
    "seek": (500, "--seek-size 2M --seek-punch"), "sendfile": (20, "--sendfile-size 1M"), "symlink": (1, ""),
    "sync-file": (3, "--sync-file-bytes 1M"), "touch": (300, ""), "utime": (200, ""), "xattr": (1, ""),
}
FIO_ENGINES = ["psync", "pvsync2", "mmap", "splice", "posixaio", "libaio", "io_uring"]


def stress_ng(name):
    operations, options = STRESSORS[name]
    # The workers of these share a file, and one that starts late waits for ever for what the other has removed.
    workers = 1 if name in ("chmod", "chown") else 2
    return f"""
        echo x > kept; status=0
        stress-ng --{name} {workers} --{name}-ops {workers * operations} {options} --verify --seed 1 --temp-path . \\
            > ~/log 2>&1 || status=$?
        grep -E 'fail:|error:|skipp' ~/log | sed -E 's/[0-9]+/N/g' | sort -u; echo status $status"""


def fio(engine):
    """Every block holds its offset and its pass, so a block that is old or out of place changes the tree."""
    def one_pass(number, options):
        return (f"fio --name=job --numjobs=2 --nrfiles=3 --size=3M --ioengine={engine} --randseed={number} "
                f"--verify=pattern --verify_pattern=0x0{number}%o --verify_fatal=1 --verify_state_save=0 "
                f"--clocksource=clock_gettime --minimal {options} |"
                "cut -d';' -f3,5,6,47")  # the job's name, its error, and the KiB that it read and wrote

    # Which blocks a random pass writes would depend on the order in which its requests end, so it has one at a time.
    depth = 8 if "aio" in engine or engine == "io_uring" else 1
    return "set -o pipefail\n" + "\n".join([
        one_pass(1, f"--rw=write --bs=64k --iodepth={depth}"),
        one_pass(2, "--rw=randwrite --bsrange=4k-32k --io_size=1M --fsync=16 --verify_backlog=32"),
        one_pass(3, "--rw=randwrite --bs=4k --io_size=512k --openfiles=1 --file_service_type=random:4")])


def dbench(operations, clients):
    """dbench repeats its load until a time limit, or until a handle is unknown. The last line therefore ends it."""
    return f"""
        {{ head -n {operations} /usr/share/dbench/client.txt; echo 'Close 1 NT_STATUS_OK'; }} > "$OUTSIDE/load"
        for n in $(seq {clients}); do
            mkdir d$n; dbench -c "$OUTSIDE/load" -t 3000 -D d$n 1 > ~/log$n 2>&1 &
        done; wait
        for n in $(seq {clients}); do
            grep -qF '({operations + 1}) ERROR: handle 1 ' ~/log$n || echo "stopped early"
            grep -E '^[[(][0-9]+[])]' ~/log$n
        done"""
