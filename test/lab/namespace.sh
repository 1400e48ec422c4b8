# shellcheck shell=bash
# The lab's network namespace, and the processes in it.

open_namespace() {
  mkdir -p "$STATE/log"
  ip netns add "$NAMESPACE"
  ip -netns "$NAMESPACE" link set lo up
}

# start_daemon NAME COMMAND...
# This uses nsenter since `ip netns exec` mounts a new /sys, in which an engine finds no cgroups.
start_daemon() {
  setsid nsenter --net="/run/netns/$NAMESPACE" -- "${@:2}" </dev/null >"$STATE/log/$1" 2>&1 &
  echo $! >>"$STATE/pids"
}

# wait_for NAME COMMAND...: until COMMAND succeeds, which shows that the daemon NAME is ready.
wait_for() {
  local deadline=$((SECONDS + 120))
  until nsenter --net="/run/netns/$NAMESPACE" -- "${@:2}" </dev/null &>/dev/null; do
    ((SECONDS < deadline)) || die "$1 did not start. Its log ends:"$'\n'"$(tail "$STATE/log/$1")"
    sleep 0.2
  done
}

# A recorded id may since have gone to a stranger, so only a process in the namespace is ever signalled.
in_namespace() { [[ /proc/$1/ns/net -ef /run/netns/$NAMESPACE ]]; }

stop_process() {
  local deadline=$((SECONDS + $2))
  in_namespace "$1" && kill "$1" 2>/dev/null || return 0
  while in_namespace "$1" && ((SECONDS < deadline)); do sleep 0.1; done
  if in_namespace "$1"; then kill -KILL "$1" 2>/dev/null || true; fi
}

close_namespace() {
  [[ -e /run/netns/$NAMESPACE ]] || return 0
  local pid
  in_namespace $$ && die "it cannot be taken down from inside."
  # The daemons go first, newest first, so that each can stop what it started. Then goes whatever tests left.
  for pid in $(tac "$STATE/pids" 2>/dev/null); do stop_process "$pid" 30; done
  for pid in $(ip netns pids "$NAMESPACE"); do stop_process "$pid" 2; done
  ip netns delete "$NAMESPACE"
}
