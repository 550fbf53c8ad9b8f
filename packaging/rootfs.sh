#!/usr/bin/env bash
# Writes the files of the image: a static program, CA roots and their licences.
#
# usage: packaging/rootfs.sh PROFILE FOLDER
set -euo pipefail
cd "$(dirname "$0")/.."

profile=${1:?usage: packaging/rootfs.sh PROFILE FOLDER}
rootfs=${2:?usage: packaging/rootfs.sh PROFILE FOLDER}

# Before 2.34, a static glibc resolves names with shared libraries, and the image has none.
if ! glibc=$({ dpkg-query --show --showformat '${Version}' "libc6:$(dpkg --print-architecture)"; } 2>/dev/null) ||
  dpkg --compare-versions "$glibc" lt 2.34; then
  echo "This needs Debian 12, Ubuntu 22.04 or later, for glibc 2.34. Elsewhere run: docker build -t IMAGE ." >&2
  exit 1
fi

# It shares the compiled dependencies, but must not replace target/debug/driftlock.
target=${CARGO_TARGET_DIR:-target}
CARGO_BUILD_BUILD_DIR=${CARGO_BUILD_BUILD_DIR:-$target} cargo rustc --package driftlock --locked --profile "$profile" \
  --target-dir "$target/static" --bin driftlock -- -C target-feature=+crt-static

umask 022
doc=$rootfs/usr/share/doc/driftlock
rm -rf "$rootfs"
mkdir -p "$rootfs/etc/ssl/certs" "$doc"
install -D "$target/static/${profile/#dev/debug}/driftlock" "$rootfs/usr/local/bin/driftlock"
echo 'hosts: files dns' >"$rootfs/etc/nsswitch.conf"

# The package's own files: the bundle in /etc/ssl may also hold this machine's private CAs.
dpkg-query --listfiles ca-certificates | grep '/mozilla/.*\.crt$' |
  xargs --delimiter '\n' awk 1 >"$rootfs/etc/ssl/certs/ca-certificates.crt"

install --mode 644 LICENSE /usr/share/common-licenses/{LGPL-2.1,MPL-2.0} "$doc"
install --mode 644 /usr/share/doc/libc6/copyright "$doc/glibc-copyright"
packaging/notices.sh >"$doc/THIRD-PARTY"
system=$(sed -n 's/^PRETTY_NAME="\(.*\)"/\1/p' /etc/os-release)
cat >"$doc/NOTICE" <<END
driftlock is under the Apache License 2.0: see LICENSE. THIRD-PARTY has the licences of its crates.

The program is statically linked with the GNU C Library, which is under the GNU Lesser General
Public License 2.1 or later: see LGPL-2.1 and glibc-copyright. It is the unmodified library of
$system, whose source you get with: apt-get source glibc=$glibc
To link driftlock with another version, install that and run "make image" in driftlock's source.

The CA roots are Mozilla's, under the Mozilla Public License 2.0: see MPL-2.0. They come from the
package ca-certificates $(dpkg-query --show --showformat '${Version}' ca-certificates) of the same system.
END
