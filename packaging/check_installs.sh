#!/usr/bin/env bash
# Install rtstan as a user would, each way into a new virtual environment with an empty cache, and
# run `rtstan demo` and examples/each_model.py there.
#
#   packaging/check_installs.sh PYTHON...
#
# WAYS picks from "wheel sdist git". The wheel and the sdist are built from the working tree by
# BUILD_PYTHON (default `python`), which needs `pip install -e ".[dev]"`; git installs HEAD.
set -euo pipefail

[ $# -gt 0 ] || { echo "usage: $0 PYTHON..." >&2; exit 2; }
root=$(cd "$(dirname "$0")/.." && pwd)
ways=${WAYS:-wheel sdist git}
builder=${BUILD_PYTHON:-python}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

declare -A source
for way in $ways; do
  case $way in
    wheel) "$builder" "$root/packaging/build_wheel.py" --out "$work"; source[$way]=$(echo "$work"/*.whl) ;;
    sdist) "$builder" -m build --sdist --outdir "$work" "$root"; source[$way]=$(echo "$work"/*.tar.gz) ;;
    git) source[$way]="git+file://$root" ;;
    *) echo "unknown way '$way': choose from wheel, sdist and git" >&2; exit 2 ;;
  esac
done

# check PYTHON WAY. Only the environment's own programs are on PATH, so there is no compiler, and
# the home folder is empty, so there is no CmdStan.
check() {
  local place="$work/place" no_download=0
  [ "$2" = wheel ] && no_download=1
  local as_user=(env -u CMDSTAN -u CONDA_PREFIX -u CXX -u PYTHONPATH HOME="$place/home"
    PATH="$place/venv/bin" RTSTAN_CACHE="$place/cache" RTSTAN_NO_DOWNLOAD=$no_download)
  rm -rf "$place" && mkdir -p "$place/home" &&
    "$1" -m venv "$place/venv" &&
    "$place/venv/bin/python" -m pip install --quiet "${source[$2]}" &&
    (cd "$place" && "${as_user[@]}" rtstan demo &&
      "${as_user[@]}" python "$root/examples/each_model.py")
}

results=() status=0
for python in "$@"; do
  for way in $ways; do
    echo "== $way on $python"
    SECONDS=0
    if check "$python" "$way"; then verdict=passed; else verdict=FAILED status=1; fi
    results+=("$verdict  $way  $("$python" --version)  $SECONDS s")
  done
done
printf '%s\n' "${results[@]}"
exit $status
