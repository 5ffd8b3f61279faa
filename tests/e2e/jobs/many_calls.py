"""Prints its own memory and the size of its run's table, in bytes, after few calls and after twenty times as many."""
import json
import os
import re


def churn(turns):
    for turn in turns:
        os.mkdir(f"work/d{turn}")
        with open(f"work/d{turn}/a", "w") as file:
            file.write("x")
        os.rename(f"work/d{turn}/a", f"work/b{turn}")
        os.stat(f"work/b{turn}")
        os.path.exists(f"work/missing{turn}")
        os.path.exists(f"missing{turn}")
        os.listdir("work")
        os.unlink(f"work/b{turn}")
        os.rmdir(f"work/d{turn}")


def sizes():
    with open("/proc/self/status") as status:
        own = int(re.search(r"RssAnon:\s*(\d+)", status.read())[1]) << 10
    return {"own": own, "table": os.stat(os.environ["SEA_RUN"] + "/table").st_blocks * 512,
            "descriptors": len(os.listdir("/proc/self/fd"))}


os.mkdir("work")
churn(range(1000))
early = sizes()
churn(range(1000, 20000))
print(json.dumps([early, sizes()]))
