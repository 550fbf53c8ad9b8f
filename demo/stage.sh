# shellcheck shell=bash
# What the demo and the playground stand on: etcd and kube-apiserver on loopback, a Git repository
# with one small app, a stand-in for Argo CD, and the guard. All of it goes when the script ends.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
PATH=${CARGO_TARGET_DIR:-$root/target}/debug:$PATH
stage=$(mktemp -d "${TMPDIR:-/tmp}/driftlock-demo.XXXXXX")
repository=$stage/repository
# Five ports from here, below those that the kernel hands out.
first_port=${DEMO_PORT:-$((20000 + RANDOM % 12000))}
daemons=()

export KUBECONFIG=$stage/alice.kubeconfig KUBECACHEDIR=$stage/cache XDG_STATE_HOME=$stage/state
unset KUBECTL_EXTERNAL_DIFF "${!DRIFTLOCK_@}"

clean_up() {
  trap '' INT TERM HUP
  if ((${#daemons[@]})); then
    { kill -9 "${daemons[@]}" && wait; } 2>/dev/null || true
  fi
  rm -rf "$stage"
}
trap clean_up EXIT
trap 'exit 130' INT
trap 'exit 143' TERM HUP PIPE

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

# Puts the programs on PATH, or says which are missing and fails.
find_programs() {
  local found
  found=$("$root/scripts/tools.sh" etcd kube-apiserver kubectl helm git openssl diff) && PATH=$found
}

# start NAME COMMAND...
start() {
  "${@:2}" >"$stage/$1.out" 2>"$stage/$1.log" </dev/null &
  daemons+=($!)
}

# wait_for WHAT COMMAND...: for `patience` seconds at most.
wait_for() {
  local deadline=$((SECONDS + ${patience:-120})) daemon
  until "${@:2}" >/dev/null 2>&1; do
    for daemon in "${daemons[@]}"; do
      if ! kill -0 "$daemon" 2>/dev/null || ((SECONDS > deadline)); then
        tail -n 5 "$stage"/*.log >&2
        fail "gave up waiting for $1"
      fi
    done
    sleep 0.2
  done
}

# add_user ALIAS NAME: an administrator with a random token, and a kubeconfig.
add_user() {
  local token
  token=$(openssl rand -hex 16)
  echo "$token,$2,$1,system:masters" >>"$stage/tokens.csv"
  cat >"$stage/$1.kubeconfig" <<END
apiVersion: v1
kind: Config
current-context: demo
contexts: [{name: demo, context: {cluster: demo, user: $1, namespace: shop}}]
clusters: [{name: demo, cluster: {server: "https://127.0.0.1:$((first_port + 2))", certificate-authority: tls.crt}}]
users: [{name: $1, user: {token: "$token"}}]
END
}

# start_control_plane ADDRESS: at any but 127.0.0.1, a node can join.
start_control_plane() {
  local names=IP:127.0.0.1 reach=(--bind-address 127.0.0.1 --advertise-address 127.0.0.1 --endpoint-reconciler-type none)
  if [[ $1 != 127.0.0.1 ]]; then
    names=$names,IP:$1,IP:10.96.0.1
    reach=(--advertise-address "$1" --kubelet-preferred-address-types InternalIP)
  fi
  local clients=http://127.0.0.1:$first_port peers=http://127.0.0.1:$((first_port + 1))
  printf '%s\n' '[req]' 'distinguished_name=name' 'x509_extensions=server' '[name]' \
    '[server]' "subjectAltName=$names" 'basicConstraints=critical,CA:FALSE' >"$stage/openssl.cnf"
  openssl req -x509 -config "$stage/openssl.cnf" -newkey rsa:2048 -nodes -days 30 -subj /CN=demo \
    -keyout "$stage/tls.key" -out "$stage/tls.crt" 2>"$stage/openssl.log" || fail "$(cat "$stage/openssl.log")"
  add_user alice alice@example.com
  add_user argocd system:serviceaccount:argocd:argocd-application-controller

  start etcd etcd --data-dir "$stage/etcd" --listen-client-urls "$clients" --advertise-client-urls "$clients" \
    --listen-peer-urls "$peers" --initial-advertise-peer-urls "$peers" --initial-cluster "default=$peers"
  start apiserver kube-apiserver --etcd-servers "$clients" --secure-port $((first_port + 2)) "${reach[@]}" \
    --tls-cert-file "$stage/tls.crt" --tls-private-key-file "$stage/tls.key" \
    --token-auth-file "$stage/tokens.csv" --authorization-mode RBAC --allow-privileged \
    --service-account-issuer https://kubernetes.default.svc --service-cluster-ip-range 10.96.0.0/16 \
    --service-account-key-file "$stage/tls.crt" --service-account-signing-key-file "$stage/tls.key"
  wait_for "the API server" kubectl get --raw /readyz
}

# The reader's own Git settings (signing, hooks) have no business here.
repository_git() {
  GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1 \
    git -C "$repository" -c user.name=demo -c user.email=demo@example.com "$@"
}

deploy_shop() {
  cp -R "$root/demo/shop" "$repository"
  repository_git init --quiet --initial-branch main
  repository_git add .
  repository_git commit --quiet --message "Open the shop"
  kubectl create namespace argocd
  kubectl create namespace shop
  kubectl create -f "$root/demo/application-crd.yaml"
  wait_for "the Application CRD" kubectl get applications
  argo_sync
} >/dev/null

as_argo() {
  KUBECONFIG=$stage/argocd.kubeconfig kubectl "$@" --field-manager argocd-controller
}

# marked FILE GROUP/KIND NAME: a manifest from the last commit, with Argo CD's tracking annotation.
marked() {
  echo ---
  repository_git show "HEAD:$1" |
    kubectl annotate --local -o yaml -f - "argocd.argoproj.io/tracking-id=shop:$2:shop/$3"
}

manifests() {
  marked settings.yaml /ConfigMap settings
  marked web.yaml apps/Deployment web
}

# Argo CD's default sync is this apply, after which its Application names the commit.
argo_sync() {
  local commit
  commit=$(repository_git rev-parse HEAD)
  manifests | as_argo apply -f - || return
  as_argo apply -f - >/dev/null <<END
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: shop, namespace: argocd}
spec:
  project: default
  source: {repoURL: "file://$repository", path: ., targetRevision: main}
  destination: {server: "https://kubernetes.default.svc", namespace: shop}
status:
  sync: {revision: "$commit"}
  history: [{revision: "$commit"}]
  resources:
    - {version: v1, kind: ConfigMap, namespace: shop, name: settings}
    - {group: apps, version: v1, kind: Deployment, namespace: shop, name: web}
END
}

# Argo CD's default diff is this three-way diff.
argo_diff() {
  local difference status=0
  difference=$(manifests | as_argo diff -f -) || status=$?
  case $status in
    0) echo Synced ;;
    1) echo OutOfSync && grep -E '^[-+] ' <<<"$difference" | grep -v ' generation: ' ;;
    *) return "$status" ;;
  esac
}

probe() {
  kubectl annotate configmap/settings probe=1 --dry-run=server 2>&1
}

guard_knows_the_commit() {
  probe
  grep -q "$(repository_git rev-parse HEAD)" "$stage/guard.out"
}

# The chart's own CRDs and webhook configurations, pointed at a guard on loopback.
chart() {
  helm template driftlock "$root/charts/driftlock" --namespace driftlock --show-only "templates/$1" \
    --set "webhook.url=https://127.0.0.1:$((first_port + 3))" \
    --set "webhook.caBundle=$(openssl base64 -A <"$stage/tls.crt")"
}

start_guard() {
  chart crds.yaml | kubectl create -f -
  wait_for "the policy CRDs" kubectl get driftpolicies,driftexceptions
  start guard driftlock serve --git --tls-cert "$stage/tls.crt" --tls-key "$stage/tls.key" \
    --listen "127.0.0.1:$((first_port + 3))" --metrics-listen "127.0.0.1:$((first_port + 4))"
  chart webhooks.yaml | kubectl create -f -
  wait_for "the guard" guard_knows_the_commit
} >/dev/null

set_the_stage() {
  echo "Starting etcd, kube-apiserver and driftlock on loopback..."
  start_control_plane 127.0.0.1
  deploy_shop
  start_guard
}
