#!/usr/bin/env bash
# A private Slurm with two nodes on loopback, for tests. It uses no control groups, and nothing outside its directory.
# It takes more settings from DIR/site.conf, and plug-ins from DIR/plugstack.conf, if they exist when it starts.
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
import socket
sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(3)]
print(*(each.getsockname()[1] for each in sockets))'
}

start() {
  local program node ports apart=()
  ((EUID == 0)) || { echo "slurm: its daemons need root; use sudo" >&2 && exit 1; }
  for program in munged slurmctld slurmd sbatch; do
    command -v $program > /dev/null || { echo "slurm: $program is missing; run tools/setup.sh cluster" >&2 && exit 1; }
  done
  mkdir -p "$home/state" && chmod 755 "$home"
  (umask 077 && head -c 128 /dev/urandom > "$home/munge.key")
  read -ra ports <<< "$(free_ports)"
  # The In*AddrAny parameters make the daemons listen only on the address of this host's name.
  cat > "$SLURM_CONF" << END
ClusterName=sea
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmctldPort=${ports[0]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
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
NodeName=n1 NodeHostname=$(hostname -s) NodeAddr=127.0.0.1 Port=${ports[1]} CPUs=4 RealMemory=16000 TmpDisk=100000
NodeName=n2 NodeHostname=$(hostname -s) NodeAddr=127.0.0.1 Port=${ports[2]} CPUs=4 RealMemory=16000 TmpDisk=100000
PartitionName=all Nodes=n1,n2 Default=YES State=UP
END
  [[ ! -e $home/site.conf ]] || cat "$home/site.conf" >> "$SLURM_CONF"
  trap 'stop; tail -n 5 "$home"/*.log >&2' EXIT
  munged --force --socket "$home/munge.socket" --key-file "$home/munge.key" --pid-file "$home/munged.pid" \
    --log-file "$home/munged.log" --seed-file "$home/munged.seed"
  slurmctld -c
  # job_container/tmpfs mounts things, which then go when the daemons do.
  if grep -q job_container/tmpfs "$SLURM_CONF"; then apart=(unshare --mount); fi
  for node in n1 n2; do "${apart[@]}" slurmd -N $node; done
  for _ in {1..300}; do
    [[ $(sinfo -h -t idle -o %D 2> /dev/null) == 2 ]] && trap - EXIT && return
    sleep 0.1
  done
  echo "slurm: its nodes did not come up" >&2
  exit 1
}

"$1"
