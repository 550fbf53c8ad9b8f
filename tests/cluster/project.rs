//! An app with a real repository, and an Application that says what Argo CD has seen and synced.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{App, Cluster, Output, Repo, SyncMode, run};

pub struct Project {
    pub cluster: &'static Cluster,
    pub app: App,
    pub repo: Repo,
    application: String,
}

impl Project {
    pub fn new(mode: SyncMode) -> Self {
        let cluster = Cluster::shared();
        let (app, repo) = (crate::scan::app(cluster, mode), Repo::new());
        let options = match mode {
            SyncMode::Client => json!([]),
            SyncMode::Server => json!(["ServerSideApply=true"]),
            SyncMode::Replace => json!(["Replace=true"]),
        };
        let application = cluster.path_of(&crate::scan::application(&app));
        let spec = json!({
            "source": {"repoURL": repo.url(), "path": "app", "targetRevision": "main"},
            "syncPolicy": {"syncOptions": options},
        });
        cluster.merge_patch(&application, &json!({"spec": spec})).success();
        Self { cluster, app, repo, application }
    }

    pub fn update_application(&self, patch: &Value) {
        self.cluster.merge_patch(&self.application, patch).success();
    }

    /// Another Application of this repository, for another cluster. Returns its name.
    pub fn sibling(&self, suffix: &str, source: &Value) -> String {
        let name = format!("{}-{suffix}", self.app.name);
        let mut application =
            crate::scan::application(&App { name: name.clone(), ..self.app.clone() });
        application["spec"]["source"] =
            json!({"repoURL": self.repo.url(), "targetRevision": "main"});
        json_patch::merge(&mut application["spec"]["source"], source);
        self.cluster.create(&application).success();
        name
    }

    /// A commit that Argo CD has not seen.
    pub fn commit(&self, manifests: &[Value]) -> String {
        self.repo.commit_manifests("app", manifests)
    }

    /// A commit that Argo CD has seen, and not synced.
    pub fn merge(&self, manifests: &[Value]) -> String {
        let commit = self.commit(manifests);
        self.update_application(&json!({"status": {"sync": {"revision": commit}}}));
        commit
    }

    pub fn release(&self, manifests: &[Value]) -> String {
        let commit = self.merge(manifests);
        self.app.sync(manifests);
        self.update_application(&json!({"status": {"history": [{"revision": commit}]}}));
        commit
    }

    /// A commit on a new branch, `proposal`.
    pub fn propose(&self, manifests: &[Value]) -> String {
        self.repo.git(&["switch", "--force-create", "proposal"]);
        let commit = self.commit(manifests);
        self.repo.git(&["switch", "main"]);
        commit
    }

    /// Runs a command on this app alone, as if its destination were the whole cluster.
    pub fn run(&self, command: &str, flags: &[&str]) -> Output {
        run(&mut self.command(command, flags))
    }

    pub fn command(&self, command: &str, flags: &[&str]) -> Command {
        let name = self.app.name.as_str();
        let target: &[&str] = if command == "diff" { &[name] } else { &["--app", name] };
        self.cluster
            .driftlock_command(&[&[command], target, &["--argocd-cluster", name], flags].concat())
    }

    #[track_caller]
    pub fn json(&self, command: &str, flags: &[&str], status: i32) -> Value {
        self.run(command, &[flags, &["-o", "json"]].concat()).exits(status).json()
    }
}

/// Each difference in one part of a `diff`, as `NAME CHANGE PATH` and its remark if it has one.
pub fn part(result: &Value, name: &str) -> Vec<String> {
    let mut lines = Vec::new();
    for entry in result[name].as_array().unwrap() {
        for item in entry["differences"].as_array().unwrap() {
            let words = [&entry["object"]["name"], &item["change"], &item["path"], &item["remark"]];
            lines.push(words.into_iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" "));
        }
    }
    lines
}
