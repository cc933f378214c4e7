#!/bin/sh
# Runs the tests of the real agent CLIs where they can reach no account and no network: an empty environment,
# a fresh HOME, and a network namespace with only loopback. Arguments go to pytest.
set -eu
cd "$(dirname "$0")/../.."

refuse() { echo "$1" >&2; exit 2; }
command -v bwrap >/dev/null || refuse "bwrap is missing: these tests need Linux with bubblewrap."
cmp -s tests/agents/package.json .agents/installed.json || refuse "The CLIs are not installed: run tests/agents/install.sh."

home=$(mktemp -d)
trap 'rm -rf "$home"' EXIT
trap 'exit 130' INT TERM

bwrap --dev-bind / / --unshare-net --die-with-parent \
    env -i HOME="$home" LANG=C.UTF-8 ${CI:+CI="$CI"} \
    PATH="$PWD/.agents/node_modules/.bin:$PWD/.venv/bin:/usr/local/bin:/usr/bin:/bin" \
    SWARM_TEST_AGENTS="$PWD/.agents" \
    .venv/bin/python -m pytest -p no:cacheprovider -o testpaths=tests/agents "$@"
