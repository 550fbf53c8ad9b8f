#!/usr/bin/env bash
# Leaves the demo's cluster up until Ctrl-C.
set -euo pipefail
# shellcheck source=demo/stage.sh
source "$(dirname "$0")/stage.sh"

find_programs || exit
set_the_stage

{
  printf 'export KUBECONFIG=%q KUBECACHEDIR=%q XDG_STATE_HOME=%q PATH=%q\n' \
    "$KUBECONFIG" "$KUBECACHEDIR" "$XDG_STATE_HOME" "$PATH"
  printf 'stage=%q repository=%q\n' "$stage" "$repository"
  declare -f repository_git as_argo marked manifests argo_sync argo_diff
} >"$stage/env"

cat <<END

The cluster is up, with the app "shop" synced from $repository.

  export KUBECONFIG=$KUBECONFIG

Or, to get kubectl, driftlock and a stand-in for Argo CD as well, in another bash or zsh:

  source $stage/env
  kubectl set env deployment/web DEBUG=1
  argo_diff                                # and argo_sync
  driftlock scan
  kubectl label namespace shop driftlock.dev/mode=enforce

The guard's records follow. Ctrl-C stops everything and removes it.
END
tail -n 0 -f "$stage/guard.out" &
daemons+=($!)
wait
