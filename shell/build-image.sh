# shellcheck shell=sh
# Runs on the host, under FOLDER's lock: build-image FOLDER PROGRAM SOURCE
# The image gets its name only once it is whole.
[ -e "$1/image.sif" ] && exit
"$2" build "$1/run/image.sif" "$3" >&2 </dev/null && mv "$1/run/image.sif" "$1/image.sif"
