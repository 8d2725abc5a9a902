#!/usr/bin/env bash
# Run a command beside a one-node SLURM, whose files go in the current folder.
# Start it in new network, host-name, mount and process namespaces: the daemons end with it.
set -euo pipefail
export PATH=$PATH:/usr/sbin SLURM_CONF=$PWD/slurm/slurm.conf
here=$PWD/slurm
mkdir -p "$here"/{state,spool}

hostname localhost
ip link set lo up
ip address add 127.0.0.2/8 dev lo  # the resolver offers no address while there is only 127.0.0.1

mount -t tmpfs tmpfs /run
mkdir /run/munge
(umask 077 && head -c 128 /dev/urandom >/run/munge/key)
munged --force --key-file=/run/munge/key --log-file="$here/munged.log" --seed-file=/run/munge/seed

echo CgroupPlugin=cgroup/v1 >"$here/cgroup.conf"
cat >"$SLURM_CONF" <<END
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
StateSaveLocation=$here/state
SlurmdSpoolDir=$here/spool
SlurmctldLogFile=$here/slurmctld.log
SlurmdLogFile=$here/slurmd.log
ProctrackType=proctrack/linuxproc
SlurmdParameters=config_overrides
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
MailProg=/bin/true
NodeName=localhost NodeAddr=127.0.0.1 CPUs=4 RealMemory=16000
PartitionName=all Nodes=localhost Default=YES State=UP
END
slurmctld
slurmd
for _ in $(seq 100); do
    [[ $(sinfo --noheader --format=%T 2>/dev/null) == idle ]] && break
    sleep 0.2
done
"$@"
