#!/usr/bin/env bash
# A built wheel, and an install from this repository's git URL, must each run the demo outside the checkout.
set -euo pipefail
checkout=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

.venv/bin/python -m build --outdir "$scratch/dist" >/dev/null
.venv/bin/python -m venv "$scratch/venv"
cd "$scratch"
for source in dist/*.whl "git+file://$checkout"; do
  venv/bin/pip install --quiet --disable-pip-version-check --constraint "$checkout/constraints.txt" "$source"
  venv/bin/ctronline demo </dev/null | cat
  venv/bin/pip uninstall --quiet --yes ctronline
done
