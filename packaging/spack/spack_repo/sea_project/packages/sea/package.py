from pathlib import Path

from spack.package import conflicts, depends_on, license, requires, variant, version
from spack_repo.builtin.build_systems.cmake import CMakePackage


class Sea(CMakePackage):
    """Runs unmodified pipelines on a node's own memory and disk in place of a slow shared file system."""

    # The checkout that holds this file. A published recipe would give the url and the sha256 of each release.
    git = Path(__file__).resolve().parents[6].as_uri()

    license("MIT")

    version("main", branch="main")

    variant("slurm", default=False, description="Build the Slurm plug-in, against the cluster's own Slurm")

    requires("platform=linux")
    conflicts("%gcc@:11", msg="Sea is written in C++20, and is tested from GCC 12 on")

    depends_on("c", type="build")
    depends_on("cxx", type="build")
    depends_on("cmake@3.20:", type="build")
    depends_on("pkgconfig", type="build")
    depends_on("cli11@2:")
    depends_on("libarchive@3.3:")
    depends_on("liburing@2.1:")
    depends_on("nlohmann-json")
    depends_on("spdlog")
    depends_on("tomlplusplus@3:")
    depends_on("xxhash@0.8:")
    depends_on("zstd@1.4:")
    depends_on("libzmq@4.3:")
    depends_on("cppzmq")
    depends_on("slurm", type="build", when="+slurm")

    def cmake_args(self):
        return [self.define("SEA_TESTS", False), self.define_from_variant("SEA_SLURM", "slurm")]
