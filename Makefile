.DEFAULT_GOAL := help
.PHONY: help build crds schemas edits docs manifests tools check wasm test test-outputs soak fuzz bench interop lint stage demo playground
.PHONY: image test-image archive dist test-dist released test-upgrade test-node extension test-extension

PROGRAMS := etcd kube-apiserver kube-controller-manager kubectl helm kustomize git openssl
TEST_PROGRAMS := $(PROGRAMS) prometheus jq
WITH_TOOLS := PATH="$$(scripts/tools.sh $(TEST_PROGRAMS))" && export PATH &&
WITH_NODE := PATH="$$(scripts/tools.sh node)" && export PATH &&
WASM := $(or $(CARGO_TARGET_DIR),target)/wasm/wasm32-unknown-unknown/extension/driftlock_extension.wasm

# The commit of the last release.
RELEASED := 81f4cb3
# Its build shares the compiled dependencies, and keeps its program apart.
IN_RELEASED := cd target/released && PATH="$$PATH:$(CURDIR)/.tools/bin" CARGO_TARGET_DIR=target CARGO_BUILD_BUILD_DIR="$(CURDIR)/target"

# What `make image` and `make dist` build. See docs/releases.md.
PROFILE ?= release
IMAGE ?= driftlock
DOWNLOAD_URL ?= https://downloads.example.com/driftlock

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-12s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build target/debug/driftlock
	cargo build --locked

crds: ## Regenerate the chart's CRDs from the Rust types
	DRIFTLOCK_REGENERATE=1 cargo test --locked --package driftlock-core --lib policy::crds

schemas: ## Add what the API server at hand serves to the tables of built-in kinds, and Argo CD's kinds from ARGOCD_SRC
	@$(WITH_TOOLS) DRIFTLOCK_REGENERATE=1 cargo test --locked --test cluster schemas:: -- $${ARGOCD_SRC:+--include-ignored}

edits: ## Record the requests of tests/fixtures/edits.yaml, which the offline tests replay
	@$(WITH_TOOLS) DRIFTLOCK_REGENERATE=1 cargo test --locked --test cluster enforce::every_edit

docs: ## Run the commands that the docs show, and write their output there
	@$(WITH_TOOLS) DRIFTLOCK_REGENERATE=1 cargo test --locked --test cluster manual::

manifests: ## Regenerate deploy/driftlock.yaml from the chart
	@$(WITH_TOOLS) DRIFTLOCK_REGENERATE=1 cargo test --locked --test offline chart::the_plain_manifests

tools: ## Find etcd, kube-apiserver, kubectl and the rest, or install them into .tools/
	@scripts/tools.sh $(TEST_PROGRAMS) >/dev/null

check: ## Run the lints and the tests that need no cluster
	cargo fmt --check
	cargo clippy --locked --all-targets --all-features -- -D warnings
	@PATH="$$(scripts/tools.sh git helm jq kustomize kubectl openssl)" && export PATH && \
	cargo test --locked --no-fail-fast --lib --test offline

wasm: ## Build the core for WebAssembly, with the calls that the UI extension makes
	scripts/wasm-cargo.sh build --locked --package driftlock-extension --profile extension

extension/node_modules: extension/package-lock.json
	@$(WITH_NODE) cd extension && npm ci && touch node_modules

extension: wasm extension/node_modules ## Write the extension for Argo CD's UI to target/extension
	@$(WITH_NODE) node extension/build.js $(WASM) target/extension/extension-driftlock.js

test-extension: extension build ## Test it in Chromium, against recorded answers of Argo CD
	cargo test --locked --workspace --lib --quiet
	@PATH="$$(scripts/tools.sh node chromium)" && export PATH && \
	cd extension && npx playwright test --project=react-16 --project=react-19

test: ## Run all tests, those on a real control plane included
	@$(WITH_TOOLS) cargo test --locked --no-fail-fast

test-outputs: ## Test the HTML page in Chromium, and the alerts with promtool
	@PATH="$$(scripts/tools.sh $(PROGRAMS) chromium promtool)" && export PATH && \
	cargo test --locked --test cluster -- --ignored --skip schemas:: --skip production::image:: --skip production::upgrade:: --skip node::

image: ## Write the image to target/image/driftlock.tar, as an OCI archive
	packaging/rootfs.sh $(PROFILE) target/image/rootfs
	packaging/image.sh target/image/rootfs $(IMAGE) target/image/driftlock.tar

test-image: image ## Run that image as the chart's Pod would
	@PATH="$$(scripts/tools.sh $(PROGRAMS) bwrap)" && export PATH && \
	cargo test --locked --test cluster -- --ignored production::image::

archive: ## Write this platform's archive of the program, and its SBOM, to target/dist
	rm -rf target/dist
	@PATH="$$(scripts/tools.sh jq)" && packaging/archive.sh $(PROFILE) target/dist

dist: archive extension ## Add the UI extension, the chart, the manifests, a Krew manifest and checksums to target/dist
	packaging/extension.sh target/dist
	@PATH="$$(scripts/tools.sh helm kustomize openssl)" && packaging/dist.sh target/dist $(IMAGE) $(DOWNLOAD_URL)

test-dist: dist ## Test those files
	@$(WITH_TOOLS) cargo test --locked --test offline -- --ignored dist::

released:
	test -d target/released || { mkdir -p target && git archive --prefix=released/ $(RELEASED) | tar -x -C target; }

test-upgrade: released ## Upgrade from the last release, which it builds from Git's history
	$(IN_RELEASED) cargo build --locked
	@$(WITH_TOOLS) cargo test --locked --test cluster -- --ignored production::upgrade::

test-node: image released ## Run the image and the chart under a real kubelet: see docs/releases.md
	$(IN_RELEASED) $(MAKE) image IMAGE=docker.io/library/driftlock
	scripts/node/test.sh target/image/driftlock.tar target/released/target/image/driftlock.tar

soak: export DRIFTLOCK_EDITS ?= 5000
soak: export DRIFTLOCK_ROUNDS ?= 120
soak: export DRIFTLOCK_SEED ?= $(shell date +%s)
soak: export DRIFTLOCK_SOAK_SECONDS ?= 600
soak: ## Judge thousands of random edits, and run ten minutes under churn
	@$(WITH_TOOLS) cargo test --locked --test cluster -- --nocapture differential:: authors::random:: unmanaged::rebuild:: soak::

fuzz: ## Fuzz each parser, or those in TARGETS, for FUZZ_SECONDS (180)
	@scripts/fuzz.sh $(or $(FUZZ_SECONDS),180) $(TARGETS)

bench: ## Run the benchmarks, or the PARTS named: judgement https apiserver pods scan fleet via-argocd history
	@PATH="$$(scripts/tools.sh etcd kube-apiserver kubectl helm opa $${ARGOCD_BIN:+kustomize git redis-server})" && export PATH && \
	DRIFTLOCK_BENCH="$(PARTS)" cargo bench --locked --features bench --bench performance

interop: ## Run the tests against the real Argo CD that ARGOCD_BIN names
	@test -n "$$ARGOCD_BIN" || { echo "Set ARGOCD_BIN to an argocd program to run these tests." >&2; exit 1; }
	$(MAKE) extension
	@PATH="$$(scripts/tools.sh $(PROGRAMS) redis-server node chromium)" && export PATH && \
	cargo test --locked --test interop -- --include-ignored

lint: extension/node_modules ## Check formatting, clippy's lints, the TypeScript, the dependencies, the scripts, the workflows and the Rego
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets --all-features -- -D warnings
	@$(WITH_NODE) cd extension && npm run lint
	@PATH="$$(scripts/tools.sh shellcheck)" && git ls-files -z '*.sh' .ci/run | xargs -0 shellcheck --external-sources
	@PATH="$$(scripts/tools.sh cargo-deny)" && cargo deny --locked check licenses bans sources
	@PATH="$$(scripts/tools.sh actionlint shellcheck)" && actionlint && \
	awk '/^```/ { inside = /yaml/; next } inside' docs/guides/pull-requests.md | actionlint -stdin-filename docs/guides/pull-requests.md -
	@PATH="$$(scripts/tools.sh opa)" && opa check --strict benches && opa fmt --fail --diff benches

# The programs come first, so that a missing one shows before minutes of compiling.
stage:
	@bash -c 'source demo/stage.sh && find_programs'
	cargo build --locked

demo: stage ## See the guard at work on a throwaway control plane
	@demo/demo.sh

playground: stage ## Start that control plane and leave it up until Ctrl-C
	@demo/playground.sh
