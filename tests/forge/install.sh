#!/bin/sh
# Installs Gitea, and GitHub's OpenAPI description, into .forges/, unless they are there already.
set -eu
gitea=1.25.5
openapi=24.0.0
forges=$(cd "$(dirname "$0")/../.." && pwd)/.forges

if [ "$(cat "$forges/installed" 2>/dev/null)" = "$gitea $openapi" ]; then
    exit 0
fi
for program in micromamba npm; do
    command -v $program >/dev/null || { echo "$program is missing, and the forge tests need it." >&2; exit 2; }
done

rm -rf "$forges"
mkdir -p "$forges"
cd "$forges"
micromamba create --quiet --yes --prefix "$forges/gitea" --override-channels --channel conda-forge "gitea=$gitea"
# The package describes every edition of GitHub, and one is enough.
archive=$(npm pack --silent "@octokit/openapi@$openapi")
tar -xzf "$archive" --strip-components 2 package/generated/api.github.com.json
rm "$archive"
echo "$gitea $openapi" > installed
