# shellcheck shell=sh
# The first process of a sandbox. For each line on stdin, "PIPES PROGRAM...", it starts PROGRAM on the named pipes
# PIPES.in, PIPES.out and PIPES.err, and prints PIPES. When stdin closes it exits, and the kernel ends all the others.

# A line break inside a word arrives as $nl.
# shellcheck disable=SC2034
nl='
'
setsid=$(command -v setsid)

# Whatever a shell starts with & ignores SIGINT for good. So the program starts in the foreground, and kills its parent.
start() {
  pipes=$1
  shift
  sh -c '(exec <"$0.in" >"$0.out" 2>"$0.err"; kill -s KILL $$; exec "$@"); exit' "$pipes" ${setsid:+"$setsid"} "$@"
  echo "$pipes"
}

serve() {
  while read -r request; do eval "start $request"; done
  exit 0
}

# Process 1 cannot be killed from inside, and it reaps orphans while it waits.
until (serve); do :; done 2>/dev/null
