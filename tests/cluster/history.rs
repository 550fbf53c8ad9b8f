//! What the history knows of an edit, and what `scan` and `fix` make of it.

use std::slice::from_ref;

use serde_json::{Value, json};

use crate::scan::{findings, scan};
use crate::support::manifests::{config_map, deployment, set_env};
use crate::support::shop::resource;
use crate::support::{
    App, Client, Cluster, Guard, Hub, Options, Scratch, SyncMode, User, driftlock, run, wait_for,
    wait_until,
};

/// Each entry as `USER NAME PATH DECISION STATE`, and what ended it.
#[track_caller]
pub fn story(client: &Client, flags: &[&str]) -> Vec<String> {
    lines(&client.driftlock(&[&["log", "-o=json"], flags].concat()).exits(0).json())
}

fn lines(log: &Value) -> Vec<String> {
    let line = |it: &Value| {
        let words = [
            &it["user"],
            &it["object"]["name"],
            &it["path"],
            &it["decision"],
            &it["state"],
            &it["ended"]["by"],
        ];
        Vec::from_iter(words.into_iter().filter_map(Value::as_str)).join(" ")
    };
    log["entries"].as_array().unwrap().iter().map(line).collect()
}

#[track_caller]
pub fn wait_for_story(client: &Client, namespace: &str, expected: &[&str]) {
    let mut last = Vec::new();
    wait_until(&format!("the story {expected:#?}"), || {
        let told = story(client, &["-n", namespace]);
        if told != last {
            println!("{told:#?}");
        }
        last = told;
        last == expected
    });
}

/// Guards hold all of a cluster's histories against their objects, so each test has its own.
struct Site {
    guard: Guard,
    cluster: Cluster,
}

impl Site {
    fn new(flags: &[&str]) -> Self {
        let cluster = Cluster::private(Options::default());
        Guard::install_crds(&cluster);
        let guard = Guard::start(&cluster, flags);
        guard.register_with(None, &[]);
        Self { guard, cluster }
    }

    fn app(&self, mode: SyncMode, manifests: &[Value]) -> App {
        let app = App::new(&self.cluster, &self.cluster.namespace("shop"), mode);
        app.sync(manifests);
        app
    }

    fn add_key(&self, user: &str, groups: &[&str], app: &App, key: &str) {
        let path = app.path_of(&config_map("settings"));
        self.cluster.await_cache(&path);
        let path = format!("{path}?fieldManager=kubectl-edit");
        let user = self.cluster.impersonate(user, &[groups, &["editors"]].concat());
        user.merge_patch(&path, &json!({"data": {key: "1"}})).success();
    }

    fn history_of(app: &App) -> String {
        format!(
            "/apis/driftlock.dev/v1alpha1/namespaces/{}/drifthistories/driftlock",
            app.namespace
        )
    }

    fn stored(&self, app: &App) -> Value {
        self.cluster.get(&Self::history_of(app)).json()
    }

    #[track_caller]
    fn wait_for_gauge(&self, name: &str, app: &App, count: u8) {
        wait_until(name, || {
            (self.guard.metric(name, &[("application", &app.name)]) - f64::from(count)).abs() < 0.5
        });
    }
}

#[test]
fn an_edit_is_followed_until_it_is_undone_or_committed() {
    let site = Site::new(&[]);
    let (cluster, bob) = (&site.cluster, site.cluster.impersonate("bob", &["editors"]));
    for mode in SyncMode::ALL {
        let (mut web, mut settings) = (deployment("web"), config_map("settings"));
        let app = site.app(mode, &[web.clone(), settings.clone()]);
        site.add_key("bob", &[], &app, "fixed");
        site.wait_for_gauge("driftlock_live_hidden_edits", &app, 1);
        let found = scan(cluster, &app, &[], 1);
        assert_eq!(found["objects"][0]["findings"][0]["user"], "bob");
        cluster.driftlock(&["fix", "-n", &app.namespace, "--yes", "--include-unknown"]).success();
        site.wait_for_gauge("driftlock_live_hidden_edits", &app, 0);

        site.add_key("bob", &[], &app, "kept");
        bob.merge_patch(&app.path_of(&web), &json!({"spec": {"replicas": 5}})).success();
        bob.strategic_patch(&app.path_of(&web), &set_env("MODE", "b")).success();
        settings["data"]["kept"] = json!("1");
        web["spec"]["replicas"] = json!(5);
        let git = vec![web, settings];
        app.sync(&git);
        // A replace leaves no values on the object, so only Git itself shows the commit.
        let committed = if mode == SyncMode::Replace { "live" } else { "inGit sync" };
        let told = [
            "bob settings data.fixed recorded gone fix",
            &format!("bob settings data.kept recorded {committed}"),
            &format!("bob web spec.replicas recorded {committed}"),
            "bob web spec.template.spec.containers[name=web].env[name=MODE].value recorded gone sync",
        ];
        wait_for_story(cluster, &app.namespace, &told);
        let hub = Hub::start(vec![app.name.clone()], move |_, _| git.clone());
        let by_git = story(cluster, &[&["-n", &app.namespace], &hub.flags()[..]].concat());
        assert!(by_git[1..3].iter().all(|it| it.contains("inGit")), "{by_git:#?}");
    }
    what_another_check_refuses_is_not_live_and_not_undone(&site);
    a_sync_is_named_although_another_replica_saw_its_result_first(&site);
    an_exception_has_a_beginning_and_an_end(&site);
    scan_and_fix_know_whom_a_rule_allows_and_who_is_a_controller(&site);
    a_flood_of_denials_costs_only_its_writer(&site);
}

fn what_another_check_refuses_is_not_live_and_not_undone(site: &Site) {
    let (cluster, settings) = (&site.cluster, config_map("settings"));
    let app = site.app(SyncMode::Client, from_ref(&settings));
    site.add_key("bob", &[], &app, "stays");
    site.wait_for_gauge("driftlock_live_hidden_edits", &app, 1);
    let refuser = json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration", "metadata": {"name": "refuser"},
        "webhooks": [{
            "name": "refuser.example.com", "clientConfig": {"url": format!("{}/no-such-route", site.guard.url)},
            "rules": [{"operations": ["UPDATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"]}],
            "sideEffects": "None", "admissionReviewVersions": ["v1"],
        }],
    });
    cluster.create(&refuser).success();
    let (path, patch) = (app.path_of(&settings), json!({"data": {"stays": null, "refused": "1"}}));
    wait_until("the other webhook", || {
        !cluster.merge_patch(&format!("{path}?dryRun=All"), &patch).succeeded()
    });
    assert!(cluster.merge_patch(&path, &patch).text.contains("refuser.example.com"));
    cluster.delete(&cluster.path_of(&refuser)).success();
    wait_for_story(
        cluster,
        &app.namespace,
        &["bob settings data.stays recorded live", "admin settings data.refused recorded gone"],
    );
    site.wait_for_gauge("driftlock_live_hidden_edits", &app, 1);
}

fn a_sync_is_named_although_another_replica_saw_its_result_first(site: &Site) {
    let (cluster, web) = (&site.cluster, deployment("web"));
    let app = site.app(SyncMode::Client, from_ref(&web));
    let bob = cluster.impersonate("bob", &["editors"]);
    bob.merge_patch(&app.path_of(&web), &json!({"spec": {"replicas": 5}})).success();
    wait_until("the entry", || site.stored(&app)["entries"][0]["state"] == "live");
    app.sync(from_ref(&web));
    // The guard waits a second before it writes, and this write is refused if it has been quicker.
    let end = json!([
        {"op": "test", "path": "/entries/0/state", "value": "live"},
        {"op": "add", "path": "/entries/0/state", "value": "gone"},
        {"op": "add", "path": "/entries/0/ended", "value": {"time": jiff::Timestamp::now()}},
    ]);
    cluster.json_patch(&Site::history_of(&app), &end);
    wait_for_story(cluster, &app.namespace, &["bob web spec.replicas recorded gone sync"]);
}

fn an_exception_has_a_beginning_and_an_end(site: &Site) {
    let (cluster, alice) = (&site.cluster, site.cluster.user(User::Alice));
    let app = site.app(SyncMode::Client, &[config_map("settings")]);
    let taken = alice
        .driftlock(&["allow", "cm/settings", "-n", &app.namespace, "--reason=INC-42", "-o=json"])
        .exits(0)
        .json();
    site.add_key(User::Alice.name(), &[], &app, "hotfix");
    site.add_key("bob", &[], &app, "other");
    let grant =
        format!("alice@example.com {} . granted", taken["metadata"]["name"].as_str().unwrap());
    let edits = [
        "alice@example.com settings data.hotfix excepted live",
        "bob settings data.other recorded live",
    ];
    wait_for_story(cluster, &app.namespace, &[&format!("{grant} live"), edits[0], edits[1]]);
    site.wait_for_gauge("driftlock_live_hidden_edits", &app, 1);
    let found = scan(cluster, &app, &[], 1);
    assert_eq!(findings(&found), ["settings data.other"]);
    assert!(
        !found["objects"][0]["findings"][0]["unsure"].to_string().contains("exception"),
        "{found}"
    );

    cluster.delete(&cluster.path_of(&taken)).success();
    site.wait_for_gauge("driftlock_live_edits_past_exception", &app, 1);
    site.wait_for_gauge("driftlock_live_hidden_edits", &app, 2);
    wait_for_story(cluster, &app.namespace, &[&format!("{grant} gone"), edits[0], edits[1]]);
}

fn scan_and_fix_know_whom_a_rule_allows_and_who_is_a_controller(site: &Site) {
    let (cluster, settings) = (&site.cluster, config_map("settings"));
    let app = crate::scan::app(cluster, SyncMode::Client);
    app.sync(from_ref(&settings));
    let rules = json!({"match": {"applications": [app.name]}, "allow": [
        {"users": ["robot"], "paths": ["data.user-*"]}, {"groups": ["robots"], "paths": ["data.group-*"]},
    ]});
    let policy = resource("ClusterDriftPolicy", "", "robots", &rules);
    cluster.create(&policy).success();
    crate::support::shop::ready(cluster, &policy);
    for (user, groups, key) in
        [("robot", &[][..], "user-a"), ("bob", &[], "user-b"), ("r2", &["robots"], "group-a")]
    {
        site.add_key(user, groups, &app, key);
    }
    // Nothing in the cluster is named after its field manager, so only the history knows it.
    let operator = cluster.pod(&app.namespace, "operator", "example.com/operator");
    let may_edit = json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["patch"]}]);
    let account = format!("system:serviceaccount:{}:operator", app.namespace);
    cluster.grant(&account, "", &may_edit);
    operator
        .with_user_agent("stamper")
        .merge_patch(&app.path_of(&settings), &json!({"data": {"stamp": "1"}}))
        .success();
    wait_for_story(
        cluster,
        &app.namespace,
        &[
            "bob settings data.user-b recorded live",
            &format!("{account} settings data.stamp trusted live"),
        ],
    );
    let found = scan(cluster, &app, &[], 1);
    assert_eq!(findings(&found), ["settings data.user-b"]);
    assert_eq!(found["controllers"][0]["findings"][0]["user"], account);
    cluster.driftlock(&["fix", "-n", &app.namespace, "--yes"]).success();
    assert_eq!(
        app.live(&settings)["data"],
        json!({"a": "1", "user-a": "1", "group-a": "1", "stamp": "1"})
    );
}

fn a_flood_of_denials_costs_only_its_writer(site: &Site) {
    let (cluster, settings) = (&site.cluster, config_map("settings"));
    let app = site.app(SyncMode::Client, from_ref(&settings));
    site.add_key("bob", &[], &app, "early");
    cluster
        .kubectl(&["label", "namespace", &app.namespace, "driftlock.dev/mode=enforce"])
        .success();
    let (robot, path) = (cluster.impersonate("robot", &["editors"]), app.path_of(&settings));
    wait_until("the mode", || {
        !robot.merge_patch(&format!("{path}?dryRun=All"), &json!({"data": {"b": "1"}})).succeeded()
    });
    for round in 0..50 {
        let keys: Value = (0..100).map(|key| (format!("k{round}-{key}"), "1")).collect();
        assert!(robot.merge_patch(&path, &json!({"data": keys})).denial().contains("+ data.k"));
    }
    let log = wait_for("the count of all 5,000", || {
        let log = cluster.driftlock(&["log", "-n", &app.namespace, "-o=json"]).json();
        let kept = log["entries"].as_array()?.iter().filter(|it| it["user"] == "robot").count();
        (log["dropped"][0]["count"] == 5000 - kept).then_some(log)
    });
    assert_eq!(lines(&log)[0], "bob settings data.early recorded live");
    assert!(site.stored(&app).to_string().len() < 260 << 10);
    let text = cluster.driftlock(&["log", "-n", &app.namespace, "--user=robot"]).success();
    assert!(
        text.contains(&format!("had no room for {} edits by robot", log["dropped"][0]["count"])),
        "{text}"
    );
}

#[test]
fn a_history_ends_with_its_last_entry_and_records_can_stand_in_for_it() {
    let site = Site::new(&["--history-retention=3s"]);
    let (cluster, settings) = (&site.cluster, config_map("settings"));
    let app = site.app(SyncMode::Client, from_ref(&settings));
    for key in ["one", "two"] {
        site.add_key("bob", &[], &app, key);
    }
    site.wait_for_gauge("driftlock_live_hidden_edits", &app, 2);
    let undo = |key: &str| {
        cluster.merge_patch(&app.path_of(&settings), &json!({"data": {key: null}})).success()
    };
    undo("one");
    wait_for_story(cluster, &app.namespace, &["bob settings data.two recorded live"]);

    let folder = Scratch::new();
    let file = folder.write("records.jsonl", site.guard.process.stdout().repeat(2));
    let offline =
        run(&mut driftlock(&["log", &file, "configmaps/settings", "-o=json"])).exits(0).json();
    assert_eq!(
        lines(&offline),
        ["bob settings data.one recorded", "bob settings data.two recorded"]
    );
    assert_eq!(offline["entries"][0]["count"], 2);
    let checked = story(cluster, &["-f", &file, "--check"]);
    assert_eq!(
        checked,
        ["bob settings data.one recorded gone", "bob settings data.two recorded live"]
    );

    undo("two");
    wait_until("the history to go", || site.stored(&app)["code"] == 404);
}

#[test]
fn findings_come_worst_first_and_fail_on_sets_the_exit_status() {
    let cluster = Cluster::shared();
    let app = App::new(cluster, &cluster.namespace("severity"), SyncMode::Client);
    let [first, second] = ["a", "b"].map(deployment);
    app.sync(&[first.clone(), second.clone()]);
    let host_path = json!({"spec": {"template": {"spec": {"volumes": [{"name": "root", "hostPath": {"path": "/"}}]}}}});
    let edits = [
        (&first, json!({"metadata": {"labels": {"note": "1"}}})),
        (&second, set_env("A", "1")),
        (&second, host_path),
    ];
    for ((object, edit), statuses) in edits.iter().zip([[1, 0, 0], [1, 1, 0], [1, 1, 1]]) {
        cluster.strategic_patch(&app.path_of(object), edit).success();
        for (severity, status) in ["low", "medium", "high"].into_iter().zip(statuses) {
            scan(cluster, &app, &["deployments", "--fail-on", severity], status);
        }
    }
    let found = scan(cluster, &app, &["deployments"], 1);
    let paths = [
        "b spec.template.spec.volumes[name=root]",
        "b spec.template.spec.containers[name=web].env[name=A]",
        "a metadata.labels.note",
    ];
    assert_eq!(findings(&found), paths);
    assert_eq!(found["applications"][0]["severities"], json!({"high": 1, "medium": 1, "low": 1}));
}
