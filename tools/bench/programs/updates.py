"""Records each step in one of a few logs, reopened each time, and every fourth in a database that was there before."""
import contextlib
import sqlite3
import sys

with contextlib.closing(sqlite3.connect("out/steps.db", isolation_level=None)) as database:
    for step in range(int(sys.argv[1])):
        with open(f"out/worker-{step % 5}.log", "a") as log:
            print("step", step, file=log)
        if step % 4 == 0:
            database.execute("insert into steps values (?, zeroblob(150))", [step])
