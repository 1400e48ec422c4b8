# shellcheck shell=bash
# A Slurm cluster of one node. It claims more cores than the machine may have, so that tests can run side by side.

slurm_variables() {
  export SLURM_CONF=$STATE/slurm/slurm.conf LAB_SLURM=1 PATH=$PATH:$CACHE/slurm/usr/bin:$CACHE/slurm/usr/sbin
}

# Installed, these packages would start daemons now and at every boot. So they are only unpacked.
slurm_install() {
  from_debian slurm-wlm-basic-plugins libmunge2
  once "$CACHE/slurm" unpack_from_debian "$CACHE/slurm" munge slurmctld slurmd slurm-client
}

slurm_start() {
  local folder=$STATE/slurm
  mkdir -p "$folder"/{controller,node}
  (umask 077 && head --bytes 128 /dev/urandom >"$folder/munge.key")
  cat >"$SLURM_CONF" <<END
ClusterName=lab
SlurmctldHost=$(hostname --short)(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$folder/munge.sock
StateSaveLocation=$folder/controller
SlurmdSpoolDir=$folder/node
SlurmctldPidFile=$folder/slurmctld.pid
SlurmdPidFile=$folder/slurmd.pid
MailProg=/bin/true
KillWait=1
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
NodeName=lab NodeAddr=127.0.0.1 CPUs=16
PartitionName=lab Nodes=lab Default=YES
END
  start_daemon munge munged --foreground --force --key-file "$folder/munge.key" --socket "$folder/munge.sock" \
    --pid-file "$folder/munge.pid" --seed-file "$folder/munge.seed"
  wait_for munge munge --no-input --socket "$folder/munge.sock"
  start_daemon slurmctld slurmctld-wlm -D
  start_daemon slurmd slurmd-wlm -D -N lab -d "$CACHE/slurm/usr/sbin/slurmstepd-wlm"
  wait_for slurmd srun --immediate=5 true
}
