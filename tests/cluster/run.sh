#!/bin/sh
# Runs the cluster's tests in a network namespace with only loopback, so that no scheduler of theirs can be reached,
# and Dask can reach nothing. Arguments go to pytest.
set -eu
cd "$(dirname "$0")/../.."

command -v bwrap >/dev/null || { echo "bwrap is missing: these tests need Linux with bubblewrap." >&2; exit 2; }

home=$(mktemp -d)
trap 'rm -rf "$home"' EXIT
trap 'exit 130' INT TERM

bwrap --dev-bind / / --unshare-net --die-with-parent \
    env -i HOME="$home" LANG=C.UTF-8 ${CI:+CI="$CI"} PATH="$PWD/.venv/bin:/usr/local/bin:/usr/bin:/bin" \
    .venv/bin/python -m pytest -p no:cacheprovider -o testpaths=tests/cluster "$@"
