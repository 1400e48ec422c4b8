# shellcheck shell=sh disable=SC2154,SC2034
# Keeps a flood of output in the sandbox: all of it goes to a spill file, and only its two ends go to the host.
gh_total=0 gh_skipped=0 gh_spilled=0 gh_spill_failed='' gh_lead=0

# Prints the first $1 bytes of the file $2. The head of busybox copies one byte at a time.
gh_head() {
  [ "$1" -eq 0 ] || dd bs="$1" count=1 <"$2"
}

# Takes the chunk of stream $1, which is $2 bytes long.
gh_take() {
  [ "$2" -gt 0 ] || return 0
  gh_before=$gh_total gh_total=$((gh_total + $2))
  [ -z "$gh_budget" ] || gh_record "$gh_job/chunk$1" "$2"
  if [ "$gh_may_skip" = true ] && [ "$gh_before" -ge "$gh_budget" ]; then
    gh_reads=64 # nobody waits for the middle, so it moves in large chunks
    gh_hold "$1" "$2"
  else
    gh_deliver "$1" "$gh_job/chunk$1" "$2"
  fi
  return 0
}

# Output within the budget is kept too, since the spill file must start with it. If the disk refuses, the command goes on.
gh_record() {
  [ -z "$gh_spill_failed" ] && [ "$gh_before" -lt "$gh_max_spill" ] || return
  if [ "$gh_before" -eq 0 ]; then gh_make_private "${gh_spill%/*}" || gh_spill_failed=true; fi
  gh_size=$((gh_total > gh_max_spill ? gh_max_spill - gh_before : $2))
  if [ -z "$gh_spill_failed" ] && gh_head "$gh_size" "$1" >>"$gh_spill"; then
    gh_spilled=$((gh_spilled + gh_size))
  else
    gh_spill_failed=true gh_spilled=0
  fi
}

# $gh_lead is how much more stdout has had held than stderr.
gh_hold() {
  gh_lead=$(($1 == 1 ? gh_lead + $2 : gh_lead - $2))
  cat "$gh_job/chunk$1" >>"$gh_job/held$1" || gh_say lost
  gh_size=$(wc -c <"$gh_job/held$1")
  [ "$((gh_size))" -gt "$((2 * gh_budget))" ] || return
  { gh_head "$gh_budget" "$gh_job/held$1" && tail -c "$gh_budget" "$gh_job/held$1"; } >"$gh_job/ends" || gh_say lost
  mv "$gh_job/ends" "$gh_job/held$1"
  gh_skipped=$((gh_skipped + gh_size - 2 * gh_budget))
}

# The stream that flooded goes first, so that it does not bury the other's last words.
gh_release_held() {
  if [ "$gh_lead" -ge 0 ]; then set -- 1 2; else set -- 2 1; fi
  for gh_stream in "$@"; do
    [ ! -s "$gh_job/held$gh_stream" ] || gh_send_file "out$gh_stream" "$gh_job/held$gh_stream"
  done
}
