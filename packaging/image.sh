#!/usr/bin/env bash
# Makes an OCI archive from the files that rootfs.sh wrote.
#
# usage: packaging/image.sh ROOTFS IMAGE ARCHIVE
#
# CONTAINER_ENGINE is docker, podman or buildah. By default it is the first of them that works.
set -euo pipefail
cd "$(dirname "$0")/.."

usage='usage: packaging/image.sh ROOTFS IMAGE ARCHIVE'
version=$(packaging/version.sh)
rootfs=${1:?$usage} image=${2:?$usage}:$version archive=${3:?$usage}

# A kubelet completes a name without a registry in this way, and `ctr images import` does not.
if [[ $image != */* ]]; then
  image=docker.io/library/$image
elif [[ ${image%%/*} != *[.:]* && ${image%%/*} != localhost ]]; then
  image=docker.io/$image
fi

working_engine() {
  local engine
  for engine in docker podman; do
    # It fails for a client that has no engine.
    if "$engine" info >/dev/null 2>&1; then
      echo "$engine"
      return
    fi
  done
  echo buildah
}

build=(build --build-context "rootfs=$rootfs" --label "org.opencontainers.image.version=$version")
if revision=$(git rev-parse HEAD 2>/dev/null); then
  build+=(--label "org.opencontainers.image.revision=$revision")
fi
if [[ -n ${SOURCE_URL:-} ]]; then
  build+=(--label "org.opencontainers.image.source=$SOURCE_URL")
fi

rm -f "$archive"
case ${CONTAINER_ENGINE:-$(working_engine)} in
  docker)
    docker "${build[@]}" --load --tag "$image" .
    # Since Docker 25 this is an OCI archive.
    docker save --output "$archive" "$image"
    ;;
  podman)
    podman "${build[@]}" --pull=never --tag "$image" .
    podman save --format oci-archive --output "$archive" "$image"
    ;;
  buildah)
    PATH=$(scripts/tools.sh buildah)
    prefix=$(dirname "$(command -v buildah)")/..
    # conda-forge's buildah does not look for these in its own prefix.
    if [[ -d $prefix/conda-meta ]]; then
      export CONTAINERS_HELPER_BINARY_DIR=$prefix/lib/podman
      build+=(--signature-policy "$prefix/etc/containers/policy.json")
    fi
    storage=$(mktemp -d)
    trap 'chmod -R u+w "$storage" && rm -rf "$storage"' EXIT
    # vfs and chroot also work inside a container.
    buildah --root "$storage/root" --runroot "$storage/run" --storage-driver vfs \
      "${build[@]}" --isolation chroot --pull=never --disable-compression=false \
      --tag "oci-archive:$archive:$image" .
    ;;
  *)
    echo "CONTAINER_ENGINE must be docker, podman or buildah." >&2
    exit 1
    ;;
esac
echo "Wrote $image to $archive"
