#!/usr/bin/env bash
# Fetches the file servers and the kernel that the tests run, and unpacks them without installing them. Needs no root.
set -euo pipefail
# shellcheck source=tests/bases/common.sh
. "$(dirname "$(readlink -f "$0")")/common.sh"
export PATH=$PATH:/usr/sbin:/sbin LC_ALL=C

# The given packages, and those of their dependencies that are not installed.
with_dependencies() {
  { printf '%s\n' "$@" && apt-get --simulate --no-install-recommends install "$@" | awk '/^Inst/ {print $2}'; } | sort -u
}

# The kernel takes ten seconds to decompress itself under emulation, so that is done once, here. Its header gives the
# number of sectors before the code, and the place and size of the payload in the code.
prepare_kernel() {
  local files=("$work"/boot/vmlinuz-*) sectors offset size
  read -r sectors < <(od -An -tu1 -j 0x1f1 -N 1 "${files[0]}")
  read -r offset size < <(od -An -tu4 -j 0x248 -N 8 "${files[0]}")
  dd if="${files[0]}" of="$work/payload" iflag=skip_bytes,count_bytes skip=$(((sectors + 1) * 512 + offset)) \
    count=$((size - 4)) bs=1M status=none
  xz -dc "$work/payload" > "$work/vmlinux" 2> /dev/null || zstd -qdc "$work/payload" > "$work/vmlinux"
  [[ -d $work/lib ]] || ln -s usr/lib "$work/lib"
  depmod --basedir "$work" "$(ls "$work/lib/modules")"
}

# Makes the set $1 from the other arguments. A set has its name only once it is whole.
unpack() {
  local set=$packages/$1 file
  echo "setup: unpacking ${*:2} in $set" >&2
  work=$(mktemp -d "$set.XXXXXX")
  (cd "$work" && apt-get -qq -o APT::Sandbox::User="$(id -un)" download "${@:2}")
  for file in "$work"/*.deb; do dpkg-deb --extract "$file" "$work" && rm "$file"; done
  [[ $1 != kernel ]] || prepare_kernel
  mv -T "$work" "$set"
}

servers() {
  local names
  [[ ! -d $packages/$1 ]] || return 0
  mapfile -t names < <(with_dependencies "${@:2}")
  unpack "$1" "${names[@]}"
}

mkdir -p "$packages"
work=
trap 'rm -rf "$work"' EXIT

servers moosefs moosefs-master moosefs-chunkserver moosefs-client
servers glusterfs glusterfs-server glusterfs-client glusterfs-cli glusterfs-common
servers nfs nfs-kernel-server nfs-common rpcbind
if [[ ! -d $packages/kernel ]]; then
  image=$(apt-cache depends linux-image-amd64 2> /dev/null | awk '/Depends: linux-image/ {print $2}') || true
  if [[ -n $image ]]; then
    unpack kernel "$image"
  else
    echo "setup: apt offers no linux-image-amd64, so the tests on NFS will skip" >&2
  fi
fi
