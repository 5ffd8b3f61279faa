#!/usr/bin/env bash
# Installs the packages that are missing on Debian and Ubuntu, and names them on other systems.
# Exits with 1 if one is still missing, and with 2 on a wrong argument.
set -euo pipefail

usage="usage: tools/setup.sh [build] [test] [cluster] [filesystems] [aarch64] [workflows] [accounting] [demo]
[bench] [model] [lint] (default: build)"

declare -A debian_packages=(
  [build]="g++ cmake ninja-build pkg-config liburing-dev libspdlog-dev libtomlplusplus-dev libcli11-dev
           nlohmann-json3-dev libzstd-dev libarchive-dev libxxhash-dev libfuse3-dev fuse3 clang libbpf-dev bpftool
           libzmq3-dev cppzmq-dev"
  [test]="catch2 python3-pytest python3-numpy python3-nibabel mrtrix3 busybox-static rsync strace attr acl git make
          sqlite3 chromium libcap2-bin xfsprogs zstd man-db file dpkg-dev rpm libjemalloc2 procps tzdata
          nodejs stress-ng dbench fio musl-tools golang-go miller inotify-tools python3-markdown-it bwa samtools
          bcftools"
  [cluster]="slurmctld slurmd slurm-client libslurm-dev munge openmpi-bin libopenmpi-dev mpich snakemake
             python3-nipype iproute2"
  [filesystems]="qemu-system-x86 busybox-static kmod cpio iproute2 e2fsprogs xz-utils zstd"
  [aarch64]="g++-aarch64-linux-gnu qemu-system-arm mmdebstrap kmod cpio e2fsprogs"
  [workflows]="default-jre-headless maven"
  [accounting]="slurmdbd mariadb-server-core"
  [demo]="mrtrix3 python3-numpy python3-nibabel"
  [bench]="mrtrix3 python3-numpy python3-scipy python3-pandas busybox-static miller squashfs-tools squashfuse rclone
           rsync strace proot"
  [model]="python3-venv"
  [lint]="clang-format clang-tidy shellcheck flake8 mypy git ccache"
)
declare -A upstream_names=(
  [build]="a C++20 compiler, CMake 3.20+, Ninja, pkg-config, liburing, spdlog, toml++ 3, CLI11, nlohmann/json, zstd,
           libarchive, xxHash, ZeroMQ 4.3 with cppzmq for jobs on several nodes,
           FUSE 3, and for the eBPF tracer Clang, libbpf and bpftool"
  [test]="Catch2, pytest, NumPy, NiBabel, MRtrix3, a static BusyBox, rsync, strace, attr, acl, git, make, SQLite,
          Chromium, jemalloc, Node.js, stress-ng, dbench, fio, musl-gcc, Go, Miller, inotify-tools, rpmbuild,
          markdown-it-py, BWA, SAMtools, BCFtools"
  [cluster]="Slurm with its headers, MUNGE, Open MPI, MPICH, Snakemake, Nipype"
  [filesystems]="nothing, since the tests take their file servers from Debian's packages, and skip here"
  [aarch64]="nothing, since the test takes its machine from Debian's packages, and skips here"
  [workflows]="Java and Maven; then run tests/workflows/install.sh"
  [accounting]="slurmdbd and MariaDB"
  [demo]="MRtrix3, and Python 3 with NumPy and NiBabel"
  [bench]="MRtrix3, Python 3 with NumPy, SciPy and pandas, a static BusyBox, Miller, squashfs-tools, squashfuse,
           rclone, rsync, strace, proot"
  [model]="llama.cpp, and Python 3.10+ with the packages in tools/model/requirements.txt"
  [lint]="clang-format, clang-tidy, ShellCheck, flake8, mypy, git, ccache"
)

say() { echo "setup: $*" >&2; }

is_installed() { [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$1" 2> /dev/null) == installed* ]]; }
is_packaged() { [[ $(LC_ALL=C apt-cache policy "$1") =~ Candidate:\ [0-9] ]]; }

apt_get() {
  local as_root=()
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120 "$@"
}

install_packages() {
  if ((EUID != 0)) && ! command -v sudo > /dev/null; then
    say "packages are missing; ask an administrator to run: apt-get install $*"
    return 1
  fi
  say "installing $*"
  apt_get update || say "the package lists could not be updated; trying those at hand"
  local package packaged=() unpackaged=()
  for package; do
    if is_packaged "$package"; then packaged+=("$package"); else unpackaged+=("$package"); fi
  done
  if ((${#packaged[@]} > 0)) && ! apt_get install -y --no-install-recommends "${packaged[@]}" > /dev/null; then
    say "that failed; as root, run: apt-get install ${packaged[*]}"
    return 1
  fi
  if ((${#unpackaged[@]} > 0)); then
    say "apt offers no ${unpackaged[*]}; enable 'universe' on Ubuntu, or install from source where CMake looks" \
      "(/usr/local, or a directory in CMAKE_PREFIX_PATH)"
    return 1
  fi
}

# Debian 12 packages neither llama.cpp nor PEFT, so these go into directories of their own.
set_up_model() {
  local root place
  root=$(dirname "$(readlink -f "$0")")/..
  place=${XDG_DATA_HOME:-$HOME/.local/share}/sea
  if [[ ! -e $place/llama/include/llama-cpp.h ]]; then
    if ! command -v micromamba > /dev/null; then
      say "llama.cpp comes from conda-forge; install micromamba, or build llama.cpp with the prefix $place/llama"
      return 1
    fi
    micromamba create -q -y -p "$place/llama" -c conda-forge 'llama.cpp=*=cpu*' || return 1
  fi
  python3 -m venv "$place/python" && "$place/python/bin/pip" install -q -r "$root/tools/model/requirements.txt" || return 1
  say "build Sea with -DSEA_LLAMA_PREFIX=$place/llama, and before you fetch or train run: . $place/python/bin/activate"
}

groups=("${@:-build}")
for group in "${groups[@]}"; do
  case $group in
    build | test | cluster | filesystems | aarch64 | workflows | accounting | demo | bench | model | lint) ;;
    -h | --help) echo "$usage" && exit 0 ;;
    *) say "unknown group '$group'; $usage" && exit 2 ;;
  esac
done

if ! command -v apt-get > /dev/null || ! command -v dpkg-query > /dev/null; then
  say "this is not Debian or Ubuntu, so nothing is installed. You need, with their development files:"
  for group in "${groups[@]}"; do echo "  $group: ${upstream_names[$group]}" >&2; done
  exit 0
fi

missing=()
for group in "${groups[@]}"; do
  for package in ${debian_packages[$group]}; do
    is_installed "$package" || [[ " ${missing[*]} " == *" $package "* ]] || missing+=("$package")
  done
done
((${#missing[@]} == 0)) || install_packages "${missing[@]}"
[[ " ${groups[*]} " != *" filesystems "* ]] || "$(dirname "$(readlink -f "$0")")/../tests/bases/unpack.sh" || exit 1
[[ " ${groups[*]} " != *" workflows "* ]] || "$(dirname "$(readlink -f "$0")")/../tests/workflows/install.sh" || exit 1
[[ " ${groups[*]} " != *" model "* ]] || set_up_model
