#!/bin/sh
# shield-kernel.sh FOLDER COMMAND...: run it in a mount namespace of its own.
# The kubelet writes these kernel settings when it starts. Here it finds copies in FOLDER, and the machine keeps its own.
set -eu

mount --make-rprivate /proc
for setting in vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops \
  kernel/keys/root_maxkeys kernel/keys/root_maxbytes; do
  [ -e "/proc/sys/$setting" ] || continue
  cat "/proc/sys/$setting" >"$1/${setting##*/}"
  mount --bind "$1/${setting##*/}" "/proc/sys/$setting"
done
shift
exec "$@"
