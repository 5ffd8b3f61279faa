#!/usr/bin/env bash
# A private network for tests of several nodes, which has no way out. Node N, counting from 1, is the network name space
# NAME-N, with the address 10.0.0.N on the interface `fabric`. Their switch is the name space NAME-0, at 10.0.0.254.
set -euo pipefail

usage="usage: tools/network.sh start|stop NAME NODES    (as root; at most 99 nodes)"
[[ $# == 3 && $1 =~ ^(start|stop)$ && $3 =~ ^[1-9][0-9]?$ ]] || { echo "$usage" >&2 && exit 2; }
name=$2 nodes=$3
export PATH=$PATH:/usr/sbin:/sbin

stop() {
  local node
  for ((node = 0; node <= nodes; ++node)); do
    [[ ! -e /run/netns/$name-$node ]] || ip netns delete "$name-$node"
  done
}

bring_up() {
  ip -n "$name-$1" -batch - << END
address add 10.0.0.$2/24 dev fabric
link set fabric up
link set lo up
END
}

start() {
  local node
  ip netns add "$name-0"
  trap stop EXIT
  ip -n "$name-0" link add fabric type bridge
  bring_up 0 254
  for ((node = 1; node <= nodes; ++node)); do
    ip netns add "$name-$node"
    ip -n "$name-0" link add "port$node" up master fabric type veth peer name fabric netns "$name-$node"
    bring_up "$node" "$node"
  done
  trap - EXIT
}

"$1"
