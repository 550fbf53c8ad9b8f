#!/usr/bin/env bash
# Adds the file of `make extension` to a folder, as an archive for argocd-extension-installer.
#
# usage: packaging/extension.sh FOLDER
set -euo pipefail
cd "$(dirname "$0")/.."

dist=${1:?usage: packaging/extension.sh FOLDER}
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

# The installer copies `resources`, and writes EXTENSION_JS_VARS into a folder with this name.
folder=$stage/resources/extension-driftlock.js
mkdir -p "$folder" "$dist"
cp target/extension/extension-driftlock.js "$folder"
cp LICENSE "$stage"
{
  echo "======== lzma1"
  cat extension/node_modules/lzma1/LICENSE
  echo
  packaging/notices.sh
} >"$stage/THIRD-PARTY"

tar -cf "$dist/driftlock-extension-$(packaging/version.sh).tar" -C "$stage" LICENSE THIRD-PARTY resources
