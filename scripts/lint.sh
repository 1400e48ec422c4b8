#!/bin/sh
# Runs every static check, also after one has failed, so that one run shows all that is wrong.
set -u
cd "$(dirname "$0")/.." || exit
PATH=$PWD/node_modules/.bin:$PATH
failed=

check() {
  echo "--- $*"
  "$@" || failed="$failed
  $*"
}

# shellcheck disable=SC2329 # `check` calls it
shell_scripts() {
  git ls-files -z --cached --others --exclude-standard '*.sh' .ci/run test/lab/lab | xargs -0 shellcheck
}

check biome check --error-on-warnings .
check ruff check
check ruff format --check
check shell_scripts
check tsc
check tsc -p bench
check tsc -p scripts
check pyright
check actionlint
check publint --strict
check knip --no-progress --no-config-hints

[ -z "$failed" ] && exit
echo "Failed:$failed"
exit 1
