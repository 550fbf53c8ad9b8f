//! The edits of `tests/fixtures/edits.yaml`.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{App, Client, Cluster, Reply, SyncMode, User, manifests, repository};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Case {
    pub name: String,
    #[serde(default)]
    since: u32,
    /// Once loaded, the manifest.
    pub git: Value,
    #[serde(default)]
    pub drift: Vec<Step>,
    #[serde(default)]
    pub first: Vec<Step>,
    pub edit: Step,
    #[serde(default)]
    denied: Vec<String>,
    owned: Option<Vec<String>>,
    replaced: Option<Vec<String>>,
    pub unexposed: Option<String>,
    #[serde(default)]
    pub lingers: bool,
}

#[derive(Deserialize, Serialize)]
pub struct Step {
    #[serde(flatten)]
    patch: Patch,
    #[serde(skip_serializing_if = "Option::is_none")]
    subresource: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    manager: Option<String>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
enum Patch {
    Strategic(Value),
    Merge(Value),
    Json(Value),
    Apply(Value),
}

pub fn cases() -> Vec<Case> {
    let text = std::fs::read_to_string(repository("tests/fixtures/edits.yaml")).unwrap();
    let table = manifests::from_yaml(&text).remove(0);
    let mut cases: Vec<Case> = serde_json::from_value(table["cases"].clone()).unwrap();
    for case in &mut cases {
        let mut manifest = table["manifests"][case.git[0].as_str().unwrap()].clone();
        json_patch::merge(&mut manifest, case.git.get(1).unwrap_or(&json!({})));
        manifest["metadata"]["name"] = json!(case.name);
        case.git = manifest;
    }
    cases
}

/// The cases that this version of Kubernetes takes.
pub fn cases_for(cluster: &Cluster) -> Vec<Case> {
    let minor = cluster.minor_version();
    let (taken, newer): (Vec<_>, Vec<_>) = cases().into_iter().partition(|it| it.since <= minor);
    for case in newer {
        eprintln!("{} is left out: it needs Kubernetes 1.{}", case.name, case.since);
    }
    taken
}

impl Case {
    /// The lines of the denial, sorted.
    pub fn denial(&self, sync: SyncMode) -> Vec<String> {
        let special = match sync {
            SyncMode::Client => None,
            SyncMode::Server => self.owned.as_ref(),
            SyncMode::Replace => self.replaced.as_ref().or(self.owned.as_ref()),
        };
        let lines = special.unwrap_or(&self.denied);
        let mut lines: Vec<_> =
            lines.iter().map(|line| line.replace("POD", "spec.template.spec")).collect();
        lines.sort();
        lines
    }

    /// What is sent to the cluster. A recording of the case is out of date if this has changed.
    pub fn script(&self) -> Value {
        json!([self.git, self.drift, self.first, self.edit])
    }

    /// Makes the earlier edits and then the one in question. `Err` is an earlier one that failed.
    pub fn play(&self, cluster: &Cluster, app: &App) -> Result<Reply, String> {
        let [unjudged, alice] = [User::ControllerManager, User::Alice].map(|it| cluster.user(it));
        let earlier = (self.drift.iter().map(|step| (step, &unjudged)))
            .chain(self.first.iter().map(|step| (step, &alice)));
        for (step, user) in earlier {
            let reply = self.send(step, app, user);
            if !reply.succeeded() {
                return Err(reply.text);
            }
        }
        Ok(self.send(&self.edit, app, &alice))
    }

    fn send(&self, step: &Step, app: &App, user: &Client) -> Reply {
        let subresource =
            step.subresource.as_ref().map(|name| format!("/{name}")).unwrap_or_default();
        let manager = step.manager.as_deref().unwrap_or("kubectl-patch");
        let path = format!("{}{subresource}?fieldManager={manager}", app.path_of(&self.git));
        match &step.patch {
            Patch::Strategic(patch) => user.strategic_patch(&path, patch),
            Patch::Merge(patch) => user.merge_patch(&path, patch),
            Patch::Json(patch) => user.json_patch(&path, patch),
            Patch::Apply(fields) => {
                let metadata = json!({"name": self.name, "namespace": app.namespace});
                let mut object = json!({"apiVersion": self.git["apiVersion"], "kind": self.git["kind"], "metadata": metadata});
                json_patch::merge(&mut object, fields);
                user.apply(manager, &object)
            }
        }
    }
}

/// The file that holds the requests of each case after one kind of sync.
pub fn recording(sync: SyncMode) -> PathBuf {
    repository(&format!("tests/fixtures/edits/{}.jsonl", sync.name()))
}

/// The paths that a denial lists, sorted.
pub fn denied_lines(message: &str) -> Vec<String> {
    let paths = message.lines().filter_map(|line| line.strip_prefix("  "));
    let mut lines: Vec<_> = paths.map(str::to_owned).collect();
    lines.sort();
    lines
}
