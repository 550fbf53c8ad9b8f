//! Who wrote what: programs, syncs and people, with real tokens and real RBAC.

mod daily_work;
mod fields;
mod history;
mod programs;
mod random;
mod syncs;

use serde_json::{Value, json};

use crate::support::{App, Client, Cluster, Guard, Options, SyncMode, wait_until};

/// The guard is not called for the members of this group, as if it were down.
const UNSEEN: &str = "unseen";

/// A private cluster whose guard keeps a history.
struct Site {
    guard: Guard,
    cluster: Cluster,
}

impl Site {
    fn new() -> Self {
        let cluster = Cluster::private(Options::default());
        Guard::install_crds(&cluster);
        Self { guard: start_guard(&cluster), cluster }
    }

    fn app(&self, mode: &str, sync: SyncMode, git: &[Value]) -> App {
        let app = App::new(&self.cluster, &self.cluster.namespace_in_mode("shop", mode), sync);
        crate::scan::create_application(&self.cluster, &app);
        if !git.is_empty() {
            app.sync(git);
        }
        crate::support::await_rewrites(&self.cluster, &app.namespace);
        app
    }

    fn person(&self, name: &str) -> Client {
        self.cluster.impersonate(name, &["editors"]).with_user_agent("kubectl-edit")
    }

    fn unseen(&self, name: &str, manager: &'static str) -> Client {
        self.cluster.impersonate(name, &["editors", UNSEEN]).with_user_agent(manager)
    }

    fn controller(&self, app: &App, name: &'static str) -> Client {
        program(&self.cluster, &app.namespace, name, "", &edit_rules())
    }

    fn settle(&self) {
        settle(&self.guard, &self.cluster);
    }
}

fn start_guard(cluster: &Cluster) -> Guard {
    let guard = Guard::start(cluster, &[]);
    let condition = format!("!('{UNSEEN}' in request.userInfo.groups)");
    guard.register_with(
        None,
        &[
            "webhook.matchConditions[0].name=is-seen",
            &format!("webhook.matchConditions[0].expression={condition}"),
        ],
    );
    guard
}

/// Waits until the guard has written all that it has seen. It gathers requests for a second.
fn settle(guard: &Guard, cluster: &Cluster) {
    let stored =
        || cluster.get("/apis/driftlock.dev/v1alpha1/drifthistories").json()["items"].take();
    wait_until("the history", || {
        let before = stored();
        std::thread::sleep(std::time::Duration::from_millis(1600));
        guard.metric("driftlock_history_waiting_entries", &[]) < 1.0 && stored() == before
    });
}

fn account(namespace: &str, name: &str) -> String {
    format!("system:serviceaccount:{namespace}:{name}")
}

fn edit_rules() -> Value {
    let resources = ["configmaps", "deployments", "secrets"];
    json!([{"apiGroups": ["", "apps"], "resources": resources, "verbs": ["patch", "update", "get"]}])
}

fn all_rules() -> Value {
    json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}])
}

/// A Deployment's Pod in `home` that writes as `name`, with `rules` in `scope` or everywhere.
fn program(
    cluster: &Cluster,
    home: &str,
    name: &'static str,
    scope: &str,
    rules: &Value,
) -> Client {
    cluster.grant(&account(home, name), scope, rules);
    cluster.pod(home, name, "example.com/tools:1").with_user_agent(name)
}

fn add(key: &str, value: &str) -> Value {
    json!({"data": {key: value}})
}

/// Deletes an object and brings it back as Velero does: a create, and then its managedFields.
fn restore(admin: &Client, velero: &Client, path: &str) {
    let mut backup = admin.get(path).success();
    admin.delete(path).success();
    let metadata = backup["metadata"].as_object_mut().unwrap();
    let owners = metadata.remove("managedFields");
    metadata
        .retain(|key, _| ["name", "namespace", "labels", "annotations"].contains(&key.as_str()));
    velero.create(&backup).success();
    velero.merge_patch(path, &json!({"metadata": {"managedFields": owners}})).success();
}

/// Each finding in `list` of a scan's result, as its path, author, user and whether it is unsure.
fn told(result: &Value, list: &str) -> Vec<String> {
    let objects = result[list].as_array().unwrap().iter();
    let line = |it: &Value| {
        let mut words = Vec::from_iter(["path", "author", "user"].map(|key| it[key].as_str()));
        words.push(it.get("unsure").map(|_| "unsure"));
        Vec::from_iter(words.into_iter().flatten()).join(" ")
    };
    let mut lines: Vec<_> =
        objects.flat_map(|it| it["findings"].as_array().unwrap()).map(line).collect();
    lines.sort();
    lines
}

fn fix(cluster: &Cluster, app: &App, status: i32) -> String {
    cluster.driftlock(&["fix", "-n", &app.namespace, "--yes"]).exits(status).stdout
}
