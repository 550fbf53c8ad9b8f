//! The edits of `tests/fixtures/edits.yaml`.

use serde::Deserialize;
use serde_json::{Value, json};

use super::Site;
use crate::support::{Client, Reply, SyncMode, User, manifests, repository};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Case {
    pub name: String,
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

#[derive(Deserialize)]
pub struct Step {
    #[serde(flatten)]
    patch: Patch,
    subresource: Option<String>,
    manager: Option<String>,
}

#[derive(Deserialize)]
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

impl Case {
    /// The lines of the denial, sorted.
    pub fn denial(&self, sync: SyncMode) -> Vec<String> {
        let special = match sync {
            SyncMode::Client => None,
            SyncMode::Server => self.owned.as_ref(),
            SyncMode::Replace => self.replaced.as_ref().or(self.owned.as_ref()),
        };
        let lines = special.unwrap_or(&self.denied);
        let mut lines: Vec<_> = lines
            .iter()
            .map(|line| line.replace("POD", "spec.template.spec"))
            .collect();
        lines.sort();
        lines
    }

    /// Makes the earlier edits and then the one in question. `Err` is an earlier one that failed.
    pub fn play(&self, site: &Site) -> Result<Reply, String> {
        let unjudged = site.cluster.user(User::ControllerManager);
        let earlier = (self.drift.iter().map(|step| (step, &unjudged)))
            .chain(self.first.iter().map(|step| (step, &site.alice)));
        for (step, user) in earlier {
            let reply = self.send(step, site, user);
            if !reply.succeeded() {
                return Err(reply.text);
            }
        }
        Ok(self.send(&self.edit, site, &site.alice))
    }

    fn send(&self, step: &Step, site: &Site, user: &Client) -> Reply {
        let subresource = step
            .subresource
            .as_ref()
            .map(|name| format!("/{name}"))
            .unwrap_or_default();
        let manager = step.manager.as_deref().unwrap_or("kubectl-patch");
        let path = format!(
            "{}{subresource}?fieldManager={manager}",
            site.app.path_of(&self.git)
        );
        match &step.patch {
            Patch::Strategic(patch) => user.strategic_patch(&path, patch),
            Patch::Merge(patch) => user.merge_patch(&path, patch),
            Patch::Json(patch) => user.json_patch(&path, patch),
            Patch::Apply(fields) => {
                let metadata = json!({"name": self.name, "namespace": site.app.namespace});
                let mut object = json!({"apiVersion": self.git["apiVersion"], "kind": self.git["kind"], "metadata": metadata});
                json_patch::merge(&mut object, fields);
                user.apply(manager, &object)
            }
        }
    }
}
