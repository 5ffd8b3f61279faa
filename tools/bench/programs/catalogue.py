"""Indexes a study as BIDS tools do: lists each directory, asks for each file's size, and reads the small sidecars."""
import os
import zlib

lines = []
for directory, _, names in os.walk("study"):
    for name in names:
        path = os.path.join(directory, name)
        lines.append(f"{path} {os.path.getsize(path)}\n")
        if name.endswith(".json"):
            with open(path, "rb") as file:
                lines.append(f"{path} {zlib.crc32(file.read())}\n")
with open("out/catalogue", "w") as catalogue:
    catalogue.writelines(sorted(lines))
