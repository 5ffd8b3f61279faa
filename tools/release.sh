#!/usr/bin/env bash
# Builds the tarball and the RPM that run on any Linux with glibc 2.28 or later, such as RHEL 8, into build-release/.
# It needs Debian's build packages, and conda-forge's compiler for that glibc, which micromamba installs.
set -euo pipefail
cd "$(dirname "$(readlink -f "$0")")/.."

toolchain=${SEA_TOOLCHAIN:-$PWD/build-release/toolchain}
triple=$(uname -m)-conda-linux-gnu
platform=$([[ $(uname -m) == x86_64 ]] && echo linux-64 || echo "linux-$(uname -m)")

tools/setup.sh build
if [[ ! -x $toolchain/bin/$triple-g++ || ! -e $toolchain/include/zmq.hpp ]]; then
  if ! command -v micromamba > /dev/null; then
    echo "release: install micromamba, or set SEA_TOOLCHAIN to a conda prefix with gxx_$platform," \
      "sysroot_$platform=2.28, zeromq=4.3.4 and cppzmq" >&2
    exit 1
  fi
  micromamba create -q -y -p "$toolchain" -c conda-forge "gxx_$platform=12" "sysroot_$platform=2.28" \
    zeromq=4.3.4 cppzmq
fi

cmake -S . -B build-release -G Ninja -DSEA_PORTABLE=ON -DSEA_TESTS=OFF -DSEA_BUNDLED_PREFIX="$toolchain" \
  -DCMAKE_C_COMPILER="$toolchain/bin/$triple-gcc" -DCMAKE_CXX_COMPILER="$toolchain/bin/$triple-g++"
cmake --build build-release
cpack --config build-release/CPackConfig.cmake -G TGZ -B build-release
if command -v rpmbuild > /dev/null; then
  cpack --config build-release/CPackConfig.cmake -G RPM -B build-release
else
  echo "release: the RPM is left out, for want of rpmbuild; install the package rpm" >&2
fi

for file in build-release/bin/sea build-release/lib/sea/{*,slurm/start-task}; do
  [[ -f $file ]] || continue
  needs=$(readelf -d "$file" && readelf -V "$file" | sed -n "/^Version needs/,\$p")
  if grep -E 'GLIBC_2\.(29|[3-9][0-9])|GLIBCXX' <<< "$needs" ||
    grep NEEDED <<< "$needs" | grep -vE '\[(lib(c|m|dl|rt|pthread|zmq)\.so|ld-linux)'; then
    echo "release: $file needs the above, which glibc 2.28 does not provide" >&2
    exit 1
  fi
done
