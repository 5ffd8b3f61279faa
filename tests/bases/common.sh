# shellcheck shell=bash
# What the scripts in this folder share.

# The servers and the guest's kernel are unpacked here, since installing them would start services and change the boot.
packages=${SEA_TEST_PACKAGES:-${XDG_CACHE_HOME:-$HOME/.cache}/sea-tests}

# Exits with the status that CTest takes for a skip.
skip() { echo "${0##*/}: skipped: $*" >&2 && exit 77; }

need_programs() {
  local program
  for program; do
    command -v "$program" > /dev/null || skip "$program is missing; run tools/setup.sh filesystems"
  done
}

need_unpacked() {
  local name
  for name; do
    [[ -d $packages/$name ]] || skip "$packages/$name is missing; on Debian, run tools/setup.sh filesystems"
  done
}

# Runs a program from the unpacked set $1.
unpacked() {
  local root=$packages/$1 libraries
  libraries=lib/$(uname -m)-linux-gnu
  PATH=$root/usr/sbin:$root/usr/bin:$root/sbin:$PATH LD_LIBRARY_PATH=$root/usr/$libraries:$root/$libraries "${@:2}"
}

# Shows a command's output only if it fails.
quietly() { "$@" > "$work/log" 2>&1 || { cat "$work/log" >&2 && return 1; }; }

# Starts the calling script again with a network, mounts and processes of its own. It then has an empty directory
# in $work, and an address for its servers in $address.
enter_name_spaces() {
  local unshare=(unshare --net --mount --pid --mount-proc --kill-child) refusal
  if (($$ == 1)) && [[ -v SEA_BASE_WORK ]]; then
    work=$SEA_BASE_WORK
    # Both MooseFS and GlusterFS refuse servers on 127.0.0.0/8.
    address=192.0.2.1
    ip link set lo up
    ip address add $address/32 dev lo
    return
  fi
  ((EUID == 0)) || skip "the servers and mounts need root"
  [[ -c /dev/fuse ]] || skip "there is no /dev/fuse"
  need_programs ip
  refusal=$("${unshare[@]}" true 2>&1) || skip "$refusal"
  work=$(mktemp -d /var/tmp/sea-base.XXXXXX)
  trap 'rm -rf --one-file-system "$work"' EXIT
  chmod 755 "$work"
  SEA_BASE_WORK=$work "${unshare[@]}" "$0" "$@"
  exit
}
