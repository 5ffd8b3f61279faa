"""Changes chunks of an array, each by writing a new file and renaming it over the old one."""
import random
import sys
from pathlib import Path

chunks = sorted(Path("out").iterdir())
for turn, chunk in enumerate(random.Random(0).choices(chunks, k=int(sys.argv[1]))):
    draft = chunk.with_suffix(f".draft-{turn}")
    draft.write_bytes(chunk.read_bytes()[::-1])
    draft.replace(chunk)
