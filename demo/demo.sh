#!/usr/bin/env bash
# Shows the guard at work. Each step checks what it claims, so the demo is also a test.
set -euo pipefail
# shellcheck source=demo/stage.sh
source "$(dirname "$0")/stage.sh"

bold='' plain=''
if [[ -t 1 && -z ${NO_COLOR:-} ]]; then bold=$'\e[1m' plain=$'\e[0m'; fi

say() {
  printf '\n%s%s%s\n' "$bold" "$*" "$plain"
}

# show STATUS TEXT COMMAND...: runs the command, which must exit with STATUS and print TEXT.
show() {
  local output status=0
  echo "  \$ ${*:3}"
  output=$("${@:3}" 2>&1) || status=$?
  echo "  ${output//$'\n'/$'\n'  }"
  [[ $status == "$1" ]] || fail "the exit status was $status, not $1"
  [[ $output == *"$2"* ]] || fail "the output lacks: $2"
}

last_record() {
  grep '"dryRun":false' "$stage/guard.out" | tail -n 1
}

# The guard learns of a label through a watch, a moment later.
guard_answers() {
  [[ $(probe) == *"$1"* ]]
}

find_programs || exit
set_the_stage
commit=$(repository_git rev-parse --short=7 HEAD)
echo "The app \"shop\" is synced from Git commit $commit. argo_sync and argo_diff stand in for Argo CD:"
echo "they apply and diff as it does, with its user, field manager and tracking annotation."

say "1. Someone adds a variable by hand. The diff misses it, and a sync leaves it there."
show 0 updated kubectl set env deployment/web DEBUG=1
show 0 Synced argo_diff
argo_sync >/dev/null
show 0 DEBUG=1 kubectl set env deployment/web --list

say "2. driftlock, in its default mode audit, has recorded who did it."
wait_for "the record" last_record
show 0 '"decision":"recorded"' last_record

say "3. A scan finds such drift with nothing installed in the cluster. adopt keeps an edit, and fix removes one."
show 0 updated kubectl set env deployment/web POOL_SIZE=50
show 1 '2 findings' driftlock scan --git
show 0 'name: POOL_SIZE' driftlock adopt --local "$repository" --path '**.env[name=POOL_SIZE]' --yes
repository_git commit --quiet --all --message "Keep POOL_SIZE"
commit=$(repository_git rev-parse --short=7 HEAD)
show 0 configured argo_sync
show 0 'env[name=DEBUG]' driftlock fix --git --yes
show 0 'No hidden drift' driftlock scan --git
wait_for "the guard" guard_knows_the_commit

say "4. Argo CD does not show an object that was made by hand either, and a rebuild from Git would lack it."
show 0 exposed kubectl expose deployment/web --name=debug --port=80 --type=LoadBalancer
show 0 Synced argo_diff
show 1 '+ Service shop/debug  (high' driftlock scan --git
show 0 'This deletes 1 object' driftlock fix --git --unmanaged --yes
show 0 'No unmanaged objects' driftlock scan --git

say "5. In mode expose the edit passes, but Argo CD sees it, and the next sync removes it."
show 0 labeled kubectl label namespace shop driftlock.dev/mode=expose
wait_for "mode expose" guard_answers 'will now see'
show 0 Warning kubectl set env deployment/web DEBUG=1
show 0 'name: DEBUG' argo_diff
show 0 'web configured' argo_sync
[[ $(kubectl get deployment/web -o yaml) != *DEBUG* ]] || fail "the sync left DEBUG in place"
show 0 MODE=production kubectl set env deployment/web --list

say "6. In mode enforce the edit is denied."
show 0 labeled kubectl label namespace shop driftlock.dev/mode=enforce --overwrite
wait_for "mode enforce" guard_answers denied
show 1 "(application shop, Git $commit), and Argo CD would not notice" kubectl set env deployment/web DEBUG=1

say "7. A restart still passes, and so does the same variable once it is committed to Git."
show 0 restarted kubectl rollout restart deployment/web
echo '            - {name: DEBUG, value: "1"}' >>"$repository/web.yaml"
repository_git commit --quiet --all --message "Set DEBUG"
show 0 'web configured' argo_sync
show 0 DEBUG=1 kubectl set env deployment/web --list

say "To try your own edits on this cluster: make playground"
