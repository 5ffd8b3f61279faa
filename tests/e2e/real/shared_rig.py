"""A rig whose base is on a shared file system, and the comparison of runs there."""
import errno
import os
import tempfile
from pathlib import Path

import trees
from comparison import assert_same_lines, assert_same_trees, options_for
from rig import Rig, need, wait_for

PATIENCE = 900  # seconds, since the processor may be emulated
# In place of the rig's, whose process for each nap would take most of an emulated processor.
PAUSE = """pause() { : > "$PAUSE"; while [ -e "$PAUSE" ]; do read -rt 0.1 <> ~/silent || true; done; }\n"""


class SharedRig(Rig):
    """`base` is the directory as this node sees it, and `backing` is the same one through the second client."""

    def __init__(self, prefix, mount, other_client):
        super().__init__(prefix)
        self.shared = self.own(Path(tempfile.mkdtemp(prefix="sea-test-", dir=mount)))
        self.base, self.outside = self.shared / "base", self.shared / "outside"
        self.backing = other_client / self.shared.name / "base"
        self.env["OUTSIDE"] = str(self.outside)
        self.make_directories()
        os.mkfifo(self.home / "silent")
        self.own(self.home / "silent")

    def make_directories(self):
        for path in (self.base, self.outside):
            path.mkdir()
            self.own(path)

    def start_sea(self, job, *arguments, **options):
        return super().start_sea(PAUSE + job, *arguments, **options)

    def on_other_node(self, script):
        return self.shell(script, cwd=self.backing)

    def take_tree(self):
        """Describes the base through both clients, and leaves an empty one in its place."""
        # The second client has nothing in its caches under a new name.
        name = f"left-{next(self.serials)}"
        self.base.rename(self.shared / name)
        self.outside.rename(self.shared / f"{name}-outside")
        self.make_directories()
        views = {}

        def agree_on_times():
            views.update(here=trees.snapshot(self.shared / name), there=trees.snapshot(self.backing.with_name(name)))
            return all(entry["mtime"] == views["there"].get(path, entry)["mtime"]
                       for path, entry in views["here"].items())

        # A MooseFS client tells its server the time of a write up to a few seconds later.
        wait_for(agree_on_times)
        return {f"{client}: {path}": entry for client, view in views.items() for path, entry in view.items()}

    def supports(self, attribute):
        try:
            os.getxattr(self.base, attribute)
        except OSError as error:
            return error.errno != errno.EOPNOTSUPP
        return True

    def has_whole_seconds(self):
        return self.shared.stat().st_mtime_ns % 10 ** 9 == 0

    def without_missing_features(self):
        """Shell code that turns the tools for ACLs and attributes into nothing, if the base lacks them."""
        tools = {"system.posix_acl_access": ["setfacl", "getfacl"], "user.probe": ["setfattr", "getfattr"]}
        return "".join(f"{tool}() {{ :; }}; export -f {tool}\n"
                       for attribute, names in tools.items() if not self.supports(attribute) for tool in names)

    def close(self):
        try:
            super().close()
        finally:
            trees.remove(self.shared)


def compare(rig, script, modes, seed=True):
    """Runs a script once without Sea, and then under Sea in each mode."""
    def outcome(start):
        if seed:
            need("setfacl")
            rig.shell(rig.without_missing_features() + '. "$JOBS/seed.sh"')
        job = start("exec 2>&1; " + script)
        job.process.wait(PATIENCE)
        return job, rig.take_tree()

    plain, expected = outcome(lambda text: rig.start(["bash", "-ec", text]))
    assert plain.wait().out
    for mode in modes:
        print("mode:", mode)
        job, found = outcome(lambda text: rig.start_sea(text, **options_for(rig, mode)))
        assert_same_lines(job.out, plain.out, job.err)
        job.finish()
        assert_same_trees(found, expected)
        assert not rig.tier_litter()
