#!/bin/sh
# Installs the agent CLIs of package.json into .agents/, unless they are there already.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
agents=$(cd "$here/../.." && pwd)/.agents

if cmp -s "$here/package.json" "$agents/installed.json"; then
    exit 0
fi
command -v npm >/dev/null || { echo "npm is missing: install Node.js 20 or newer." >&2; exit 2; }

mkdir -p "$agents"
cp "$here/package.json" "$agents/package.json"
cd "$agents"
# Install scripts may start the CLI, which runs only under run.sh. The one needed here puts a binary in place.
npm install --ignore-scripts --no-package-lock --no-audit --no-fund
node node_modules/@anthropic-ai/claude-code/install.cjs
cp package.json installed.json
