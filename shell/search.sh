# shellcheck shell=sh
# Prints the lines that match $3 in the text files at or below $1 whose names match $2. The rest are flags for grep.
# It follows no link below $1. Exit code 2 means that the pattern is wrong.
# What it cannot read is named on stderr.

export LC_ALL=C
path=$1 glob=$2 pattern=$3
shift 3
echo | grep -q "$@" -e "$pattern"
[ $? -le 1 ] || exit 2
# A NUL after the name is the only sure end of it, but busybox cannot print one. A first NUL says that they follow.
if echo x | grep --null -q x 2>/dev/null; then
  set -- "$@" --null
  printf '\0'
fi
if [ -d "$path" ]; then
  cd "$path" || exit 1
  find . -type d \( -name .git -o -name node_modules \) -prune -o \
    -type f -name "$glob" -exec grep -HnI "$@" -e "$pattern" -- {} +
else
  cd "${path%/*}/" || exit 1
  # A file that is named is searched whatever it holds, as a command's saved output may hold a NUL.
  grep -Hna "$@" -e "$pattern" -- "./${path##*/}"
  [ $? -le 1 ] || exit 1
fi
exit 0
