#!/usr/bin/env bash
# On a node: installs the checkout that this file lies in, at the pinned versions, and makes every
# later shell use it. Arguments are NAME=VALUE pairs, which those shells export.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
environment=~/gele-ray-env

[ -x "$environment/bin/pip" ] || python3 -m venv "$environment"
"$environment/bin/pip" install --quiet --disable-pip-version-check \
  -c "$checkout/constraints.txt" -e "$checkout[aws,datasets,elmo,serve]"

{
  printf 'export PATH=%q:"$PATH"\n' "$environment/bin"
  printf 'export %q\n' RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 "$@"
} >"$environment/settings.sh"
line='. ~/gele-ray-env/settings.sh'
grep -qsxF "$line" ~/.bashrc || printf '\n%s\n' "$line" >>~/.bashrc
