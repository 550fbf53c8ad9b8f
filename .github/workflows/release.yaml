# Publishes a release for a tag such as v1.2.3. See docs/releases.md.
name: release

on:
  push:
    tags: ["v*"]

permissions: {}

defaults:
  run:
    shell: bash

env:
  RUSTUP_TOOLCHAIN: "1.95"
  SOURCE_URL: ${{ github.server_url }}/${{ github.repository }}

jobs:
  build:
    strategy:
      matrix:
        include:
          - {os: linux, arch: amd64, runner: ubuntu-24.04}
          - {os: linux, arch: arm64, runner: ubuntu-24.04-arm}
          - {os: darwin, arch: amd64, runner: macos-15-intel}
          - {os: darwin, arch: arm64, runner: macos-15}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: packaging/check-tag.sh "$GITHUB_REF_NAME"
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --no-self-update
      - if: matrix.os == 'linux'
        name: Build the image, and start it
        run: |
          make image CONTAINER_ENGINE=docker
          docker run --rm --read-only --cap-drop ALL "driftlock:${GITHUB_REF_NAME#v}" --version
      - if: matrix.os == 'linux'
        uses: actions/upload-artifact@v6
        with:
          name: image-${{ matrix.arch }}
          path: target/image/driftlock.tar
          if-no-files-found: error
      - if: matrix.os == 'linux'
        name: Build the archive on Debian 12, since the program needs the glibc that it was built with
        run: >-
          docker run --rm --volume "$PWD:/src" --workdir /src --env SOURCE_URL --env CARGO_TARGET_DIR=/tmp/target
          "rust:$RUSTUP_TOOLCHAIN-bookworm" sh -c 'apt-get update && apt-get install --yes jq && make archive'
      - if: matrix.os == 'darwin'
        run: make archive
      - if: matrix.os == 'linux' && matrix.arch == 'amd64'
        run: sudo chown -R "$USER" target/dist && make extension && packaging/extension.sh target/dist
      - uses: actions/upload-artifact@v6
        with:
          name: dist-${{ matrix.os }}-${{ matrix.arch }}
          path: target/dist
          if-no-files-found: error

  publish:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v7
        with:
          pattern: dist-*
          path: target/dist
          merge-multiple: true
      - uses: actions/download-artifact@v7
        with:
          pattern: image-*
          path: target
      - name: Name the image, in lower case as registries demand
        run: echo "IMAGE=ghcr.io/${GITHUB_REPOSITORY,,}" >>"$GITHUB_ENV"
      - name: Add the chart, the manifests and the checksums
        run: |
          PATH=$(scripts/tools.sh helm kustomize openssl)
          packaging/dist.sh target/dist "$IMAGE" "$SOURCE_URL/releases/download/$GITHUB_REF_NAME"
      - name: Push the image
        env:
          TOKEN: ${{ github.token }}
        run: |
          version=${GITHUB_REF_NAME#v}
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          for arch in amd64 arm64; do
            docker load --input "target/image-$arch/driftlock.tar"
            docker tag "driftlock:$version" "$IMAGE:$version-$arch"
            docker push "$IMAGE:$version-$arch"
          done
          docker buildx imagetools create --tag "$IMAGE:$version" "$IMAGE:$version"-{amd64,arm64}
      - name: Create the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: >-
          gh release create "$GITHUB_REF_NAME" target/dist/* --verify-tag
          --notes "The image is \`$IMAGE:${GITHUB_REF_NAME#v}\`. See the [changelog]($SOURCE_URL/blob/$GITHUB_REF_NAME/CHANGELOG.md)."
