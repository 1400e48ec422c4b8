# shellcheck shell=sh disable=SC2154,SC2034
# Keeps a flood of output in the sandbox: all of it goes to a spill file, and only its two ends go to the host.
gh_total=0 gh_skipped=0 gh_spilled=0 gh_spill_failed='' gh_held1=0 gh_held2=0

# Takes the chunk of stream $1, which is $2 bytes long.
gh_take() {
  [ "$2" -gt 0 ] || return 0
  gh_before=$gh_total gh_total=$((gh_total + $2))
  [ -z "$gh_budget" ] || gh_record "$gh_job/chunk$1"
  if [ "$gh_may_skip" = true ] && [ "$gh_before" -ge "$gh_budget" ]; then
    gh_reads=32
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
  if [ -z "$gh_spill_failed" ] && head -c "$((gh_max_spill - gh_before))" "$1" >>"$gh_spill"; then
    gh_spilled=$((gh_total > gh_max_spill ? gh_max_spill : gh_total))
  else
    gh_spill_failed=true gh_spilled=0
  fi
}

gh_hold() {
  cat "$gh_job/chunk$1" >>"$gh_job/held$1" || gh_say lost
  gh_held=$((gh_held$1 += $2))
  [ "$gh_held" -le "$((4 * gh_budget))" ] || gh_drop_middle "$1"
}

gh_drop_middle() {
  gh_held=$((gh_held$1))
  [ "$gh_held" -gt "$((2 * gh_budget))" ] || return
  { head -c "$gh_budget" "$gh_job/held$1" && tail -c "$gh_budget" "$gh_job/held$1"; } >"$gh_job/ends"
  mv "$gh_job/ends" "$gh_job/held$1"
  gh_skipped=$((gh_skipped + gh_held - 2 * gh_budget))
  : "$((gh_held$1 = 2 * gh_budget))"
}

# The stream that flooded goes first, so that it does not bury the other's last words.
gh_release_held() {
  if [ "$gh_held1" -ge "$gh_held2" ]; then set -- 1 2; else set -- 2 1; fi
  for gh_stream in "$@"; do
    [ "$((gh_held$gh_stream))" -gt 0 ] || continue
    gh_drop_middle "$gh_stream"
    gh_send_file "out$gh_stream" "$gh_job/held$gh_stream"
  done
  [ "$gh_total" -gt "${gh_budget:-0}" ] || gh_spilled=0
  if [ "$gh_spilled" -eq 0 ] && [ -e "$gh_spill" ]; then rm -f "$gh_spill"; fi
}
