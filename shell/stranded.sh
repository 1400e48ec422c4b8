# shellcheck shell=sh
# Ends the shells that a frozen link has left waiting for their script, which is too early for them to have a tag.
# Their names start with $1, and are not $2.

# Prints the id and the arguments of each process that may be one.
list_candidates() {
  if [ -r /proc/self/cmdline ]; then
    grep -l "$1" /proc/[0-9]*/cmdline | cut -d/ -f3 | while read -r pid; do
      echo "$pid $(tr '\000\n' '  ' <"/proc/$pid/cmdline")"
    done
  else
    ps -A -o pid= -o args=
  fi
}

end_stranded() {
  list_candidates "$1" | while read -r pid program option name; do
    case "${program##*/} $option $name" in
      "sh -s $2") ;;
      "sh -s $1"*) kill -s KILL "$pid" ;;
    esac
  done
} 2>/dev/null
