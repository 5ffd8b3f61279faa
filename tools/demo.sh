#!/usr/bin/env bash
# Sets up, builds, and runs a small MRtrix3 pipeline on a simulated network file system, without Sea and with it.
set -euo pipefail
root=$(dirname "$(dirname "$(readlink -f "$0")")")
cd "$root"

latency_us=2000
mb_per_s=100
slowfs=$root/build/bin/sea-slowfs
pipeline=(bash "$root/tools/demo/pipeline.sh")
server=  # the process that serves the mount, while there is one

fail() {
  echo "demo: $*" >&2
  exit 1
}

build() {
  tools/setup.sh build demo || echo "demo: going on, in case what is missing is installed some other way" >&2
  command -v mrcalc > /dev/null || fail "MRtrix3 is not on PATH; install it, or load its module"
  # A first build leaves out the tests and what they need. An existing one keeps its settings.
  local options=()
  [[ -e build/build.ninja ]] || options=(-DSEA_TESTS=OFF)
  cmake --preset default --log-level=WARNING "${options[@]}" > /dev/null
  cmake --build --preset default
}

make_input() {
  local python
  for python in /usr/bin/python3 python3; do
    if "$python" -c 'import nibabel' 2> /dev/null; then
      "$python" tools/demo/make_input.py "$1"
      return
    fi
  done
  fail "no Python here has NiBabel; install it with: python3 -m pip install nibabel"
}

# Serves the directory $1 at $work/mount. On failure, $work/mount.log says why.
mount_slow() {
  if [[ ! -x $slowfs ]]; then
    echo "libfuse 3 was not found when building" > "$work/mount.log"
    return 1
  fi
  "$slowfs" "$1" "$work/mount" "$work/control" $latency_us $mb_per_s 2> "$work/mount.log" &
  server=$!
  for _ in {1..200}; do
    mountpoint -q "$work/mount" && return
    kill -0 "$server" 2> /dev/null || break
    sleep 0.05
  done
  echo "the mount did not appear" >> "$work/mount.log"
  unmount_slow
  return 1
}

unmount_slow() {
  [[ -n $server ]] || return 0
  # The server unmounts as it stops. The second line is for one that crashed.
  kill "$server" 2> /dev/null || true
  wait "$server" || fusermount3 -uz "$work/mount" 2> /dev/null || true
  server=
}

clean_up() {
  unmount_slow
  rm -rf --one-file-system "$work"
}

# Runs a command in $work/$1, a fresh copy of the input behind a fresh mount, and sets `milliseconds`.
run_timed() {
  local directory=$work/$1 start
  shift
  cp -r "$work/input" "$directory"
  if $has_fuse; then
    mount_slow "$directory" || fail "cannot mount: $(head -n 1 "$work/mount.log")"
    directory=$work/mount
  fi
  start=$(date +%s%N)
  (cd "$directory" && "$@") || fail "the pipeline failed with status $?: $*"
  milliseconds=$((($(date +%s%N) - start) / 1000000))
  unmount_slow
}

as_decimal() { printf '%d.%02d' $(($1 / $2)) $(($1 * 100 / $2 % 100)); }

(($# == 0)) || fail "takes no arguments"
build
work=$(mktemp -d --tmpdir sea-demo.XXXXXX)
trap clean_up EXIT
trap 'exit 129' HUP
trap 'exit 130' INT
trap 'exit 143' TERM
mkdir "$work/mount"
make_input "$work/input"

echo
if mount_slow "$work/input"; then
  has_fuse=true
  unmount_slow
  echo "Storage: a simulated network file system, at $((latency_us / 1000)) ms a request and $mb_per_s MB/s."
else
  has_fuse=false
  echo "Storage: a plain directory, because FUSE is not usable here ($(head -n 1 "$work/mount.log"))."
  echo "It is already fast, so expect the same results and no gain."
fi

echo "Running: tools/demo/pipeline.sh"
run_timed without "${pipeline[@]}"
without=$milliseconds
echo "Running: sea run -- tools/demo/pipeline.sh"
run_timed with "$root/build/bin/sea" run --no-history -- "${pipeline[@]}"
with=$milliseconds

echo
echo "Without Sea: $(as_decimal "$without" 1000) s"
echo "With Sea:    $(as_decimal "$with" 1000) s, the final flush included"
echo "Speed-up:    $(as_decimal "$without" "$with")x"
echo
diff -rq "$work/without" "$work/with" || fail "the outputs differ"
echo "The outputs are identical, byte for byte. Their SHA-256 without Sea and with it:"
cd "$work"
for path in without/derivatives/*/*; do
  name=${path#without/}
  printf '  %.12s  %.12s  %s\n' "$(sha256sum "$path")" "$(sha256sum "with/$name")" "$name"
done
