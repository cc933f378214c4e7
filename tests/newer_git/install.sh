#!/bin/sh
# Installs two gits into .gits/, unless they are there already: the first with hooks in its config, and a later one.
set -eu
gits=$(cd "$(dirname "$0")/../.." && pwd)/.gits

for version in 2.54 2.56; do
    [ ! -x "$gits/$version/bin/git" ] || continue
    command -v micromamba >/dev/null || { echo "micromamba is missing, and the tests of newer gits need it." >&2; exit 2; }
    micromamba create --quiet --yes --prefix "$gits/$version" --override-channels --channel conda-forge "git=$version"
done
