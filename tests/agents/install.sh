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
# Install scripts may start the CLI, which runs only under run.sh. All that they must do is put a binary in place.
npm install --ignore-scripts --no-package-lock --no-audit --no-fund
node node_modules/@anthropic-ai/claude-code/install.cjs
for opencode in node_modules/opencode-linux-*/bin/opencode; do
    ln -f "$opencode" node_modules/opencode-ai/bin/opencode.exe
done
cp package.json installed.json
