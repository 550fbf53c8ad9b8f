# docker build -t driftlock .                 the program alone
# docker build -t driftlock --target git .    with git, helm and kustomize, for --git
# make image                                  the program alone, compiled on this machine

# helm and kustomize come from Argo CD's image, so that both render alike. Name the one you run.
ARG ARGOCD_IMAGE=quay.io/argoproj/argocd:v3.5.1
FROM ${ARGOCD_IMAGE} AS argocd

FROM docker.io/library/rust:1.95-slim-trixie AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    packaging/rootfs.sh release /rootfs

# `make image` replaces this stage with a folder, and so needs no base image.
FROM scratch AS rootfs
COPY --from=build /rootfs /

FROM docker.io/library/debian:trixie-slim AS git
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates git openssh-client tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 65532 --no-create-home --home-dir /tmp driftlock
COPY --from=argocd /usr/local/bin/helm /usr/local/bin/kustomize /usr/local/bin/
COPY --from=rootfs /usr /usr
# Any user id can write there, OpenShift's too.
ENV HOME=/tmp
ENV MALLOC_MMAP_THRESHOLD_=262144
USER 65532
EXPOSE 10250 8080
# tini reaps what git leaves behind when it is stopped.
ENTRYPOINT ["tini", "--", "driftlock"]

FROM scratch
COPY --from=rootfs / /
LABEL org.opencontainers.image.title="driftlock" \
      org.opencontainers.image.description="Records, exposes or rejects the edits that Argo CD's diff misses" \
      org.opencontainers.image.licenses="Apache-2.0"
ENV PATH=/usr/local/bin
# Otherwise glibc keeps the memory of a burst of large reviews.
ENV MALLOC_MMAP_THRESHOLD_=262144
# Without /etc/passwd the group would be root.
USER 65532:65532
EXPOSE 10250 8080
ENTRYPOINT ["/usr/local/bin/driftlock"]
