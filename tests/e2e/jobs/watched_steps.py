"""Runs each line of its standard input in one shell, and prints the events that inotify then has for it.

    watch PATH               adds a watch
    COMMAND # await EVENT    also waits for an event that may come late

Given a path, it instead watches that, and prints its events until it is killed.
"""
import ctypes
import os
import select
import struct
import subprocess
import sys

EVENTS = {0x2: "modify", 0x4: "attrib", 0x8: "close_write", 0x40: "moved_from", 0x80: "moved_to", 0x100: "create",
          0x200: "delete", 0x400: "delete_self", 0x800: "move_self"}
libc = ctypes.CDLL(None, use_errno=True)
watcher, paths = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC), {}


def take_events():
    events = []
    while select.select([watcher], [], [], 0)[0]:
        data = os.read(watcher, 1 << 16)
        while data:
            number, mask, _, size = struct.unpack_from("iIII", data)
            name, data = data[16:16 + size].rstrip(b"\0").decode(), data[16 + size:]
            events += [f"{paths[number]} {event} {name}".strip() for bit, event in EVENTS.items() if mask & bit]
    return events


def watch(path):
    number = libc.inotify_add_watch(watcher, path.encode(), sum(EVENTS))
    paths[number] = path
    return [os.strerror(ctypes.get_errno())] if number < 0 else []


if sys.argv[1:]:
    print(*watch(sys.argv[1]) or ["established"], flush=True)
    while select.select([watcher], [], []):
        print(*take_events(), sep="\n", flush=True)

with subprocess.Popen(["bash", "-e"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1) as shell:
    for line in filter(None, map(str.strip, sys.stdin)):
        verb, _, subject = line.partition(" ")
        if verb == "watch":
            seen = watch(subject)
        else:
            command, _, awaited = line.partition(" # await ")
            print(f"{command}\necho .", file=shell.stdin)
            seen = list(iter(lambda: (shell.stdout.readline() or sys.exit(f"failed: {line}")).strip(), "."))
            while awaited and awaited not in seen:
                select.select([watcher], [], [])
                seen += take_events()
        print(line, *seen, *take_events(), sep="\n    ", flush=True)
