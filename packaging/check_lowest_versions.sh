#!/usr/bin/env bash
# Install the lowest version of each dependency that pyproject.toml allows, in a new virtual
# environment, and run the tests there.
#
#   packaging/check_lowest_versions.sh [PYTEST_ARGUMENT...]
#
# With no arguments it runs a selection that uses every dependency; give `tests` for them all.
# PYTHON (default `python`) should be the oldest that rtstan supports, with `pip install -e ".[dev]"`.
set -euo pipefail
cd "$(dirname "$0")/.."

python=${PYTHON:-python}
venv=$(mktemp -d)
trap 'rm -rf "$venv"' EXIT

"$python" -m venv --without-pip "$venv"
"$python" -m uv pip install --python "$venv/bin/python" --resolution lowest-direct -e ".[test]"

[ $# -gt 0 ] || set -- \
  tests/trials \
  tests/test_storage.py \
  tests/output \
  tests/plots \
  tests/checks/test_loo.py::test_chunks_match_arviz_on_the_whole_matrix \
  tests/design/test_bases.py \
  tests/engine/test_toolchain.py \
  tests/engine/test_conda_install.py \
  tests/studies/test_cluster.py
"$venv/bin/python" -m pytest "$@"
