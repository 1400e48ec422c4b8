# shellcheck shell=sh
# Removes the folder $1 when stdin closes, as it does however the host ends.
read -r _
# A Guest may have taken permissions away, and one that is being killed may still be writing.
for pause in 0 1 3; do
  rm -rf "$1" && exit
  sleep "$pause"
  chmod -R u+rwX "$1"
done
rm -rf "$1"
