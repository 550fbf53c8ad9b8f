//! The `argocd` source, against recorded replies and each way that they can fail.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};

use super::recorded_api::{Api, SYNCED, TARGET};
use super::{APPLIED, Site, at, baselines, stale_at, wait_for_log};
use crate::support::remote::Fault;
use crate::support::{
    Certificate, Cluster, Guard, Scratch, SyncMode, free_port, manifests, wait_until,
};

const OFTEN: &str = "--baseline-refresh=1s";
const NEXT: &str = "3333333333333333333333333333333333333333";

fn synced(stem: &str) -> (Site, Api) {
    let site = Site::new(stem, SyncMode::Server);
    let api = Api::start(&site.name);
    site.app.sync(&api.synced_manifests());
    (site, api)
}

fn moved_to(commit: &str) -> Value {
    json!({"status": {"sync": {"revision": commit}}})
}

fn is_up(guard: &Guard) -> bool {
    guard.metric("driftlock_argocd_up", &[]) > 0.0
}

/// Waits until the guard has twice more listed the Applications, and so has acted on one list.
fn wait_for_relists(api: &Api) {
    let before = api.remote.calls("/stream/");
    wait_until("two relists", || api.remote.calls("/stream/") > before + 1);
}

#[test]
fn edits_are_measured_against_argo_cds_own_manifests_and_rules() {
    let (site, api) = synced("api");
    let guard = site.guard(&api.flags(&[OFTEN]));
    site.wait_for_baseline(&at(TARGET));
    let record = guard.record(|record| record["baseline"]["source"] == "argocd");
    assert_eq!(record["baseline"], json!({"source": "argocd", "revisions": [TARGET]}));
    assert_eq!(site.objection_to_key("pending", "3"), None);

    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}});
    let set_secret = |key: &str| site.objection(&secret, &json!({"stringData": {key: "hunter2"}}));
    assert_eq!(set_secret("a"), None, "Argo CD sees a changed value");
    assert!(set_secret("c").unwrap().contains("+ data.c"));

    let web = site.app.path_of(&manifests::deployment("web"));
    let set_env = |name| (site.alice).strategic_patch(&web, &manifests::set_env(name, "1"));
    assert!(set_env("DEBUG").denial().contains("env[name=DEBUG]"));
    set_env("INJECTED").success();

    api.change(&json!({"status": {"health": {"status": "Healthy"}}}));
    wait_for_relists(&api);
    assert_eq!(api.remote.calls("/managed-resources"), 1);
}

#[test]
fn the_last_sync_is_remembered_and_a_failed_comparison_replaces_nothing() {
    let (site, api) = synced("history");
    api.change_quietly(&moved_to(SYNCED));
    let guard = site.guard(&api.flags(&[OFTEN]));
    site.wait_for_baseline(&at(SYNCED));
    api.change(&moved_to(TARGET));
    site.wait_for_baseline(&at(TARGET));
    guard.record(|record| record["baseline"]["syncedRevisions"] == json!([SYNCED]));
    api.change(&json!({"status": {"sync": {"status": "Unknown", "revision": NEXT}}}));
    wait_for_log(&guard, 0, "see its conditions");
    assert!(site.denial().contains(&stale_at(TARGET)));
}

#[test]
fn the_last_good_baseline_serves_through_each_fault_and_the_guard_recovers() {
    let (site, api) = synced("faults");
    let guard = site.guard(&api.flags(&[OFTEN, "--baseline-timeout=3s"]));
    for (fault, cause) in [
        (Fault::Down, "cannot reach Argo CD"),
        (Fault::Slow, "did not finish in 3s"),
        (Fault::Status(401), "does not accept the token"),
        (Fault::Status(403), "answered 403"),
        (Fault::Status(500), "answered 500"),
        (Fault::Status(307), "redirects are not followed"),
        (Fault::Nonsense("<html>"), "answer is not"),
        (Fault::Nonsense("{}"), "answer is not"),
    ] {
        site.wait_for_baseline(&at(TARGET));
        let logged = guard.logs().len();
        api.remote.set_fault(Some(fault));
        wait_for_log(&guard, logged, cause);
        assert!(site.denial().contains(&stale_at(TARGET)), "{fault:?}");
        assert_eq!(site.objection_to_key("pending", "3"), None, "{fault:?}");
        assert!(!is_up(&guard) && baselines(&guard, "stale") > 0.0);
        assert!(guard.metric("driftlock_baseline_age_seconds", &[]) > 0.0);
        api.remote.set_fault(None);
    }
    api.change(&moved_to(NEXT));
    site.wait_for_baseline(&at(NEXT));
    guard.record(|record| record["baseline"]["stale"] == true);
    wait_until("the metrics", || is_up(&guard) && baselines(&guard, "current") > 0.0);
}

#[test]
fn a_guard_that_starts_while_argo_cd_hangs_judges_by_what_was_applied() {
    let (site, api) = synced("hang");
    api.remote.set_fault(Some(Fault::Slow));
    let _guard = site.guard(&api.flags(&[OFTEN, "--baseline-timeout=1h"]));
    assert!(site.denial().contains(APPLIED));
    assert_eq!(api.remote.calls("/"), 1, "that call is still open");
    api.remote.set_fault(None);
    site.wait_for_baseline(&at(TARGET));
}

#[test]
fn a_restart_asks_for_a_few_renders_at_a_time_and_admission_waits_for_none() {
    let (site, api) = synced("flood");
    {
        let mut state = api.state.lock().unwrap();
        state.renders_forever = true;
        for number in 0..50 {
            let mut application = state.applications[0].clone();
            application["metadata"]["name"] = json!(format!("app-{number}"));
            state.applications.push(application);
        }
    }
    let limits = [OFTEN, "--baseline-concurrency=3", "--baseline-timeout=1h"];
    let guard = site.guard(&api.flags(&limits));
    wait_until("the renders", || api.remote.calls("/managed-resources") >= 3);
    wait_for_relists(&api);
    assert!(site.denial().contains(APPLIED));
    assert_eq!(api.remote.calls("/managed-resources"), 3);
    assert!(baselines(&guard, "missing") > 50.0);

    api.state.lock().unwrap().renders_forever = false;
    api.remote.set_fault(None);
    wait_until("all baselines", || baselines(&guard, "current") > 50.0);
    assert!(guard.metric("driftlock_baseline_failures_total", &[("reason", "unreachable")]) > 0.0);
}

#[test]
fn the_stream_brings_commits_and_deletions() {
    let (site, api) = synced("stream");
    let _guard = site.guard(&api.flags(&["--baseline-refresh=1h"]));
    site.wait_for_baseline(&at(TARGET));
    wait_until("the stream", || api.remote.calls("/stream/") > 0);
    api.change(&moved_to(NEXT));
    site.wait_for_baseline(&at(NEXT));
    api.delete();
    site.wait_for_baseline(APPLIED);
    assert_eq!(api.remote.calls("/settings"), 1, "there was no relist");
}

#[test]
fn a_relist_makes_up_for_dropped_events() {
    let (site, api) = synced("relist");
    let _guard = site.guard(&api.flags(&[OFTEN]));
    site.wait_for_baseline(&at(TARGET));
    api.change_quietly(&moved_to(NEXT));
    site.wait_for_baseline(&at(NEXT));
    api.state.lock().unwrap().applications.clear();
    site.wait_for_baseline(APPLIED);
}

#[test]
fn a_bad_token_is_noticed_though_it_gets_200_and_a_new_one_is_picked_up() {
    let (site, api) = synced("token");
    api.state.lock().unwrap().token = "second";
    let guard = site.guard(&api.flags(&[OFTEN]));
    wait_for_log(&guard, 0, "does not accept the token");
    assert_eq!(api.remote.calls("/applications"), 0);
    assert!(site.denial().contains(APPLIED));
    api.write("token", "\u{feff}second\r\n");
    site.wait_for_baseline(&at(TARGET));
    assert!(!guard.logs().contains("second"));
}

#[test]
fn only_the_ca_in_the_file_is_trusted() {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    (authority.distinguished_name).push(DnType::CommonName, "private CA");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let leaf = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
    let folder = Scratch::new();
    let stranger = Certificate::new(&folder).pem;
    let certificate = Certificate {
        pem: leaf.signed_by(&key, &authority).unwrap().pem(),
        key_pem: key.serialize_pem(),
        ..Certificate::new(&folder)
    };

    let site = Site::new("ca", SyncMode::Server);
    let api = Api::with_certificate(&site.name, &certificate, &stranger);
    site.app.sync(&api.synced_manifests());
    let guard = site.guard(&api.flags(&[OFTEN]));
    wait_for_log(&guard, 0, "--argocd-ca-file takes its CA");
    assert_eq!(api.remote.calls("/"), 0, "the token was not sent");
    api.write("ca.crt", &authority.pem());
    site.wait_for_baseline(&at(TARGET));
}

#[test]
fn on_a_hub_it_takes_this_clusters_applications_from_any_namespace() {
    let mut site = Site::new("hub", SyncMode::Server);
    site.app.name = format!("team_{}", site.name);
    let api = Api::start(&site.name);
    site.app.sync(&api.synced_manifests());
    let mut elsewhere = api.state.lock().unwrap().applications[0].clone();
    elsewhere["metadata"]["name"] = json!("elsewhere");
    elsewhere["spec"]["destination"]["name"] = json!("another-cluster");
    api.state.lock().unwrap().applications.push(elsewhere);
    api.change_quietly(&json!({"metadata": {"namespace": "team"}}));

    let _guard = site.guard(&api.flags(&[OFTEN]));
    let denial = site.wait_for_baseline(&at(TARGET));
    assert!(denial.contains(&site.app.name), "{denial}");
    wait_for_relists(&api);
    assert_eq!(api.remote.calls("/managed-resources?appNamespace=team&"), 1);
    assert_eq!(api.remote.calls("elsewhere"), 0);
}

#[test]
fn several_sources_and_the_hydrator_have_a_baseline_too() {
    let (site, api) = synced("shapes");
    let chart =
        json!({"repoURL": "https://charts.example.com", "chart": "web", "targetRevision": "1.x"});
    let values = json!({"repoURL": "https://git.example.com/apps.git", "targetRevision": "main", "ref": "values"});
    api.change_quietly(&json!({
        "spec": {"source": null, "sources": [chart, values]},
        "status": {"sync": {"revision": null, "revisions": ["1.2.3", TARGET], "comparedTo": null}},
    }));
    let _guard = site.guard(&api.flags(&[OFTEN]));
    site.wait_for_baseline("Git 1.2.3 + 201f318)");

    let hydrator =
        json!({"drySource": values, "syncSource": {"targetBranch": "prod", "path": "shop"}});
    api.change(&json!({
        "spec": {"sources": null, "sourceHydrator": hydrator},
        "status": {"sync": {"revision": NEXT, "revisions": null}},
    }));
    site.wait_for_baseline(&at(NEXT));
    assert_eq!(site.objection_to_key("pending", "3"), None);
    assert_eq!(api.remote.calls("/managed-resources"), 2);
}

#[test]
fn a_bad_url_or_file_is_refused_at_the_start_by_name() {
    let (cluster, folder) = (Cluster::shared(), Scratch::new());
    let url = format!("--argocd-url=https://127.0.0.1:{}", free_port());
    let with_file =
        |flag, name, content| vec![url.clone(), format!("{flag}={}", folder.write(name, content))];
    for (flags, cause) in [
        (vec!["--argocd-url=ftp://127.0.0.1".to_owned()], "expected a URL"),
        (
            vec![url.clone(), format!("--argocd-token-file={}", folder.join("none"))],
            "none: No such file",
        ),
        (with_file("--argocd-token-file", "empty", "\n"), "expected a token on one line"),
        (with_file("--argocd-token-file", "two", "hunter2\nmore"), "expected a token on one line"),
        (with_file("--argocd-ca-file", "text", "hunter2"), "expected PEM certificates"),
    ] {
        let flags: Vec<_> = flags.iter().map(String::as_str).collect();
        let mut guard = Guard::spawn(cluster, cluster, &flags);
        assert_eq!(guard.process.wait().code(), Some(2));
        let said = guard.logs();
        assert!(said.contains(cause) && !said.contains("hunter2"), "{said}");
    }
}

#[test]
fn a_scan_takes_its_baselines_from_argo_cd() {
    let (site, api) = synced("commands");
    let name = site.name.as_str();
    let run = |command: &[&str]| {
        let place = ["--argocd-namespace", name, "--argocd-cluster", name, "-o", "json"];
        site.alice.driftlock(&[command, &api.flags(&place)].concat())
    };
    let clean = run(&["scan", "-n", name]).exits(0).json();
    assert_eq!(clean["pending"][0]["findings"][0]["path"], "data.pending");

    let web = site.app.path_of(&manifests::deployment("web"));
    for variable in ["DEBUG", "INJECTED"] {
        (site.alice).strategic_patch(&web, &manifests::set_env(variable, "1")).success();
    }
    let result = run(&["scan", "-n", name]).exits(1).json();
    let debug = "spec.template.spec.containers[name=web].env[name=DEBUG]";
    assert_eq!(crate::scan::findings(&result), [format!("web {debug}")]);
    assert_eq!(result["objects"][0]["baseline"]["source"], "argocd");

    api.remote.set_fault(Some(Fault::Status(401)));
    for command in [&["scan", "-n", name][..], &["diff", name]] {
        let error = run(command).exits(2).stderr;
        assert_eq!(
            error,
            "error: Argo CD does not accept the token: check --argocd-token-file, or run `argocd login` again\n"
        );
    }
}
