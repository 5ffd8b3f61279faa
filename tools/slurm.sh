#!/usr/bin/env bash
# A private Slurm with two nodes on loopback, for tests. It uses no control groups, and nothing outside its directory.
# It takes more settings from DIR/site.conf, and plug-ins from DIR/plugstack.conf, if they exist when it starts.
#
# If DIR/nodes exists, the nodes are apart. Its first line is the controller's address. Each other line is a node's
# address, and a command that runs its arguments on that node. The daemons then listen on every address, so start
# this Slurm inside a private network: see tools/network.sh.
set -euo pipefail

usage="usage: tools/slurm.sh start|stop DIR [linuxproc|pgid]    (as root; then export SLURM_CONF=DIR/slurm.conf)"
[[ $# =~ ^[23]$ && $1 =~ ^(start|stop)$ && ${3:-pgid} =~ ^(linuxproc|pgid)$ ]] || { echo "$usage" >&2 && exit 2; }
home=$(readlink -m "$2")
tracking=${3:-linuxproc}
export SLURM_CONF=$home/slurm.conf PATH=$PATH:/usr/sbin:/sbin

is_ours() { grep -qaF "SLURM_CONF=$SLURM_CONF" "/proc/$1/environ" 2> /dev/null; }

stop() {
  local file pid
  if [[ -f $home/slurmctld.pid ]] && is_ours "$(< "$home/slurmctld.pid")"; then
    squeue -h -o %A | xargs -r scancel -s KILL -f || true
    for _ in {1..100}; do
      [[ -n $(squeue -h) ]] || break
      sleep 0.1
    done
  fi
  for file in "$home"/{slurmd-*,slurmctld,munged}.pid; do
    if [[ ! -f $file ]] || ! is_ours "$(< "$file")"; then continue; fi
    pid=$(< "$file")
    kill "$pid"
    for _ in {1..50}; do
      is_ours "$pid" || break
      sleep 0.1
    done
    if is_ours "$pid"; then kill -KILL "$pid"; fi
  done
}

free_ports() {
  python3 -c '
import socket, sys
sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(int(sys.argv[1]))]
print(*(each.getsockname()[1] for each in sockets))' "$1"
}

start() {
  local program node ports enter apart=() places=(127.0.0.1 127.0.0.1 127.0.0.1)
  # These make the daemons listen only on the address of this host's name.
  local listening=CommunicationParameters=NoCtldInAddrAny,NoInAddrAny host
  ((EUID == 0)) || { echo "slurm: its daemons need root; use sudo" >&2 && exit 1; }
  for program in munged slurmctld slurmd sbatch; do
    command -v $program > /dev/null || { echo "slurm: $program is missing; run tools/setup.sh cluster" >&2 && exit 1; }
  done
  mkdir -p "$home/state" && chmod 755 "$home"
  (umask 077 && head -c 128 /dev/urandom > "$home/munge.key")
  host=$(hostname -s)
  if [[ -e $home/nodes ]]; then mapfile -t places < "$home/nodes" && listening= && host=; fi
  local nodes=$((${#places[@]} - 1))
  read -ra ports <<< "$(free_ports ${#places[@]})"
  cat > "$SLURM_CONF" << END
ClusterName=sea
SlurmctldHost=$(hostname -s)(${places[0]})
SlurmctldPort=${ports[0]}
$listening
AuthInfo=socket=$home/munge.socket,cred_expire=10
SlurmUser=root
StateSaveLocation=$home/state
SlurmdSpoolDir=$home/spool-%n
SlurmctldPidFile=$home/slurmctld.pid
SlurmdPidFile=$home/slurmd-%n.pid
SlurmctldLogFile=$home/slurmctld.log
SlurmdLogFile=$home/slurmd-%n.log
ProctrackType=proctrack/$tracking
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=500
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0
ReturnToService=2
MpiDefault=none
MailProg=/bin/true
NodeName=DEFAULT CPUs=4 RealMemory=16000 TmpDisk=100000
$(for ((node = 1; node <= nodes; ++node)); do
    echo "NodeName=n$node NodeHostname=${host:-n$node} NodeAddr=${places[node]%% *} Port=${ports[node]}"
  done)
PartitionName=all Nodes=ALL Default=YES State=UP
END
  [[ ! -e $home/site.conf ]] || cat "$home/site.conf" >> "$SLURM_CONF"
  trap 'stop; tail -n 5 "$home"/*.log >&2' EXIT
  munged --force --socket "$home/munge.socket" --key-file "$home/munge.key" --pid-file "$home/munged.pid" \
    --log-file "$home/munged.log" --seed-file "$home/munged.seed"
  slurmctld -c
  # job_container/tmpfs mounts things, which then go when the daemons do.
  if grep -q job_container/tmpfs "$SLURM_CONF"; then apart=(unshare --mount); fi
  for ((node = 1; node <= nodes; ++node)); do
    read -ra enter <<< "${places[node]}"
    "${enter[@]:1}" "${apart[@]}" slurmd -N "n$node"
  done
  for _ in {1..300}; do
    [[ $(sinfo -h -t idle -o %D 2> /dev/null) == "$nodes" ]] && trap - EXIT && return
    sleep 0.1
  done
  echo "slurm: its nodes did not come up" >&2
  exit 1
}

"$1"
