"""A small Nipype workflow with a MapNode and a DataSink. It sums the lengths of raw/SUBJECT/*.txt."""
import glob
import os
import sys

from nipype import DataSink, Function, MapNode, Node, Workflow


def measure(path):
    import os
    with open("unused.txt", "w") as unused, open("length.txt", "w") as length, open(path) as text:
        unused.write("Nipype deletes this")
        length.write(str(len(text.read())))
    return os.path.abspath("length.txt")


def add(paths):
    import os
    with open("total.txt", "w") as total:
        total.write(str(sum(int(open(path).read()) for path in paths)))
    return os.path.abspath("total.txt")


subject = sys.argv[1]
lengths = MapNode(Function(["path"], ["out"], measure), ["path"], "lengths")
lengths.inputs.path = sorted(glob.glob(os.path.abspath(f"raw/{subject}/*.txt")))
total = Node(Function(["paths"], ["out"], add), "total")
sink = Node(DataSink(base_directory=os.path.abspath("out"), container=subject), "sink")
workflow = Workflow("count", base_dir=os.path.abspath(f"work/{subject}"))
workflow.connect([(lengths, total, [("out", "paths")]), (total, sink, [("out", "@total")])])
workflow.config["execution"]["poll_sleep_duration"] = 0.2
if template := os.environ.get("TASK_TEMPLATE"):
    workflow.run("SLURM", {"template": template})
else:
    workflow.run()
