//! Install, switch off, upgrade and uninstall, with Helm itself.

use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::release::{CONFIGURATIONS, FAIL_CLOSED, Release, SECRET};
use crate::support::shop::{ready, resource};
use crate::support::{
    App, Certificate, Scratch, SyncMode, helm_template, manifests, repository, run, wait_until,
};

fn failed_open(release: &Release) -> bool {
    let series = "apiserver_admission_webhook_fail_open_count{name=\"validate.driftlock.dev\"";
    release.cluster.get("/metrics").text.contains(series)
}

fn every_kind_of_write_succeeds(release: &Release, name: &str) {
    let Release { alice, app, web, .. } = release;
    let config_map = manifests::config_map(name);
    app.sync(std::slice::from_ref(&config_map));
    alice.strategic_patch(web, &manifests::set_env(name, "1")).success();
    alice.merge_patch(&format!("{web}/scale"), &json!({"spec": {"replicas": 5}})).success();
    alice.delete(&app.path_of(&config_map)).success();
}

/// The guard owns what it has written for a moment, in which Helm would find a conflict.
fn await_token(release: &Release) {
    wait_until("a token that nobody owns", || {
        CONFIGURATIONS.iter().all(|path| {
            let live = release.cluster.get(&format!("{path}/driftlock")).success();
            let owners = live["metadata"]["managedFields"].as_array().unwrap();
            let url = live["webhooks"][0]["clientConfig"]["url"].as_str().unwrap();
            url.contains('-') && owners.iter().all(|it| it["manager"] != "driftlock")
        })
    });
}

/// The chart as a later version, in which a CRD has changed.
fn next_chart() -> Scratch {
    let folder = Scratch::new();
    run(Command::new("cp").arg("-R").arg(repository("charts/driftlock/.")).arg(folder.path()))
        .success();
    let file = "files/crds/driftpolicies.yaml";
    let crd = std::fs::read_to_string(folder.join(file)).unwrap();
    folder.write(file, crd.replace("- dpol", "- next"));
    folder
}

#[test]
fn helm_installs_upgrades_and_uninstalls_and_a_dead_guard_stops_no_write() {
    let release = Release::prepare();
    release.set_mode("enforce");
    assert!(release.helm_deploy("install", &[]).contains("driftlock status"));
    wait_until("a call to fail open", || {
        release.try_hidden_edit().succeeded() && failed_open(&release)
    });
    every_kind_of_write_succeeds(&release, "dead");

    let replica = release.start(&[]);
    release.await_denial();
    replica.process.signal("STOP");
    release.try_hidden_edit().success();
    replica.process.signal("CONT");

    let certificates = || (release.bundles(), release.cluster.get(SECRET).success()["data"].take());
    let before = certificates();
    let crd = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/driftpolicies.driftlock.dev";
    release.helm_deploy_from(next_chart().path(), "upgrade", &["denialHelp=Ask in #platform"]);
    assert_eq!(release.cluster.get(crd).success()["spec"]["names"]["shortNames"], json!(["next"]));
    assert!(before == certificates(), "an upgrade leaves the certificates alone");
    let _upgraded = release.start(&[]);
    drop(replica);
    wait_until("the new flag", || release.try_hidden_edit().text.contains("Ask in #platform"));

    // The guard still runs, and must not bring anything back.
    release.helm(&["uninstall", "driftlock"]).success();
    wait_until("edits to pass", || release.try_hidden_edit().succeeded());
    every_kind_of_write_succeeds(&release, "gone");
    for path in CONFIGURATIONS {
        assert_eq!(release.cluster.get(path).success()["items"], json!([]));
    }
    assert_eq!(release.cluster.get(SECRET).status, 404);
    assert!(release.cluster.get(crd).succeeded(), "policies outlive the release");
    release.helm_deploy("install", &[]);
}

#[test]
fn helm_upgrades_past_a_dead_guard_that_fails_closed_and_then_changes_the_certificate() {
    let release = Release::prepare();
    release.set_mode("enforce");
    let values = [&FAIL_CLOSED[..], &["scan.enabled=true"]].concat();
    release.helm_deploy("install", &values);
    let replica = release.start(&[]);
    release.await_denial();
    await_token(&release);
    drop(replica);
    wait_until("calls to fail", || release.try_hidden_edit().text.contains("failed calling"));
    release.helm_deploy_from(next_chart().path(), "upgrade", &values);

    // Argo CD's sync of the chart gets through too, whatever the object.
    let argo = App::new(&release.cluster, "driftlock", SyncMode::Server);
    let mut chart = helm_template(&values);
    chart.retain(|it| !it["kind"].as_str().unwrap().ends_with("WebhookConfiguration"));
    for object in &chart {
        let path = format!(
            "{}?dryRun=All&force=true&fieldManager=argocd-controller",
            argo.path_of(object)
        );
        let body = ("application/apply-patch+yaml", &argo.marked(object));
        argo.client.call("PATCH", &path, Some(body)).success();
    }

    let own = release.start(&[]);
    release.await_denial();
    await_token(&release);
    let folder = Scratch::new();
    let certificate = Certificate::new(&folder);
    let bundle = format!("webhook.caBundle={}", BASE64_STANDARD.encode(&certificate.pem));
    let secret = ["tls.source=secret", "tls.secretName=mine", bundle.as_str()];
    release.helm_deploy("upgrade", &[&values[..], &secret].concat());
    release.await_denial();
    let files = ["--tls-cert", &certificate.file, "--tls-key", &certificate.key_file];
    let _mounted = release.start(&files);
    drop(own);
    release.await_denial();
    assert!(release.bundles().iter().all(|it| it.starts_with(certificate.pem.trim())));
}

/// The patches of the `kubectl patch` commands below `heading` in the operations manual.
fn documented_patches(heading: &str) -> Vec<Value> {
    let manual = std::fs::read_to_string(repository("docs/guides/operations.md")).unwrap();
    let (_, section) = manual.split_once(heading).unwrap();
    let patches = section.split("-p '").skip(1).take(2);
    patches.map(|rest| serde_json::from_str(rest.split_once('\'').unwrap().0).unwrap()).collect()
}

#[test]
fn the_off_switch_survives_self_heal_and_a_fail_closed_guard_blocks_nothing_else() {
    let release = Release::prepare();
    let url = format!("webhook.url=https://127.0.0.1:{}", release.balancer.port);
    let git = helm_template(&[&url, FAIL_CLOSED[0]]);
    let self_heal = |flags: &[&str]| {
        let args = [&["apply", "--field-manager=argocd-controller"], flags].concat();
        release.cluster.kubectl_on(&args, &git).success();
    };
    self_heal(&[]);
    wait_until("calls to fail", || release.try_hidden_edit().status == 500);

    // The guard is dead and fails closed, and yet these never wait for it.
    let mut elsewhere = release.app.clone();
    for namespace in ["kube-system", "driftlock"] {
        elsewhere.namespace = namespace.to_owned();
        elsewhere.sync(&[manifests::config_map("marked")]);
    }
    let lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "marked"}});
    release.app.sync(&[lease]);
    let mut unmarked = manifests::config_map("unmarked");
    unmarked["metadata"]["namespace"] = json!(release.app.namespace);
    release.alice.create(&unmarked).success();
    let status = json!({"status": {"observedGeneration": 1}});
    release.alice.merge_patch(&format!("{}/status", release.web), &status).success();

    let switch = |heading| {
        for (path, patch) in CONFIGURATIONS.iter().zip(documented_patches(heading)) {
            release.cluster.strategic_patch(&format!("{path}/driftlock"), &patch).success();
        }
    };
    switch("## Switch it off");
    wait_until("edits to pass", || release.try_hidden_edit().succeeded());
    self_heal(&[]);
    self_heal(&["--server-side", "--force-conflicts"]);
    let status = release.cluster.driftlock(&["status"]).exits(1).stdout;
    assert_eq!(status.matches("switched off").count(), 2, "{status}");
    release.try_hidden_edit().success();

    switch("Switch it on again");
    wait_until("calls to fail again", || release.try_hidden_edit().status == 500);
}

#[test]
fn the_pod_is_restricted_and_its_account_reads_no_other_secret_and_writes_no_guarded_object() {
    let release = Release::behind_service(&[]);
    let path = "/apis/apps/v1/namespaces/driftlock/deployments/driftlock";
    let mut pod = release.cluster.get(path).success()["spec"]["template"].take();
    pod["metadata"]["name"] = json!("driftlock");
    assert!(!pod.to_string().contains("runAsUser"), "OpenShift assigns the user");
    assert!(pod["spec"]["containers"][0]["resources"]["limits"]["cpu"].is_null());
    let create =
        |pod: &Value| release.cluster.post("/api/v1/namespaces/driftlock/pods?dryRun=All", pod);
    create(&pod).success();
    pod["spec"]["securityContext"].take();
    assert!(create(&pod).denial().contains("restricted"));

    let account = release.account();
    for question in [
        "get secrets -n argocd",
        "list secrets -n driftlock",
        "create secrets -n driftlock",
        "list configmaps -A",
        "patch deployments -A",
        "patch namespaces",
        "create driftexceptions -A",
        "patch clusterdriftpolicies",
        "create validatingwebhookconfigurations",
        "patch mutatingwebhookconfigurations/another",
    ] {
        let args: Vec<_> = ["auth", "can-i"].into_iter().chain(question.split(' ')).collect();
        assert_eq!(account.kubectl(&args).stdout.trim(), "no", "{question}");
    }

    // What it may do is enough for every watch, the look-ups, Events and conditions.
    let replica = release.start(&[]);
    release.set_mode("enforce");
    release.await_denial();
    release
        .alice
        .merge_patch(&format!("{}/scale", release.web), &json!({"spec": {"replicas": 5}}))
        .success();
    wait_until("the record of the scaling", || replica.process.stdout().contains("spec.replicas"));
    release.alice.strategic_patch(&release.web, &manifests::set_env("DEBUG", "1")).denial();
    let events = format!("/apis/events.k8s.io/v1/namespaces/{}/events", release.app.namespace);
    wait_until("an Event", || release.cluster.get(&events).text.contains("DEBUG"));
    let policy = resource("ClusterDriftPolicy", "", "all", &json!({"mode": "Warn"}));
    release.cluster.create(&policy).success();
    assert_eq!(ready(&release.cluster, &policy)["status"], "True");
    let log = replica.process.stderr();
    assert!(!log.contains("403"), "{log}");
}

#[test]
fn with_repository_secrets_the_account_reads_argo_cds_known_hosts_and_certificates() {
    let values = ["git.enabled=true", "git.readRepositorySecrets=true", "argocd.namespace=default"];
    // For the history, the account may get any ConfigMap.
    let release = Release::behind_service(&[&values[..], &["history.enabled=false"]].concat());
    let account = release.account();
    let status =
        |name| account.get(&format!("/api/v1/namespaces/default/configmaps/{name}")).status;
    wait_until("the role", || status("argocd-ssh-known-hosts-cm") == 404);
    assert_eq!(["argocd-tls-certs-cm", "another"].map(status), [404, 403]);
}
