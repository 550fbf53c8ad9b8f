# docker build -t driftlock .                 the program alone
# docker build -t driftlock --target git .    with git, helm and kustomize, for --git

# helm and kustomize come from Argo CD's image, so that both render alike. Name the one you run.
ARG ARGOCD_IMAGE=quay.io/argoproj/argocd:v3.5.1
FROM ${ARGOCD_IMAGE} AS argocd

FROM rust:1.95-slim-trixie AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo build --release --locked && cp target/release/driftlock /driftlock

FROM debian:trixie-slim AS git
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates git openssh-client tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 65532 --no-create-home --home-dir /tmp driftlock
COPY --from=argocd /usr/local/bin/helm /usr/local/bin/kustomize /usr/local/bin/
COPY --from=build /driftlock /usr/local/bin/driftlock
# Any user id can write there, OpenShift's too.
ENV HOME=/tmp
ENV MALLOC_MMAP_THRESHOLD_=262144
USER 65532
EXPOSE 10250 8080
# tini reaps what git leaves behind when it is stopped.
ENTRYPOINT ["tini", "--", "driftlock"]

FROM gcr.io/distroless/cc-debian13:nonroot
COPY --from=build /driftlock /usr/local/bin/driftlock
# Otherwise glibc keeps the memory of a burst of large reviews.
ENV MALLOC_MMAP_THRESHOLD_=262144
USER 65532
EXPOSE 10250 8080
ENTRYPOINT ["/usr/local/bin/driftlock"]
