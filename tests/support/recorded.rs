//! The recordings of a real Argo CD in `tests/fixtures/recorded`.

use serde::Deserialize;
use serde_json::{Value, json};

use super::client::text;
use super::{App, Client, Output, Reply, TRACKING_ID, manifests, repository, run_with_input};

/// The names of the files in `edits/`.
pub const MODES: [&str; 5] = ["client", "client-ssd", "server", "server-ssd", "replace"];

fn read(name: &str) -> String {
    std::fs::read_to_string(repository("tests/fixtures/recorded").join(name)).unwrap()
}

/// The rows of a file such as `writers.jsonl`.
pub fn rows(name: &str) -> Vec<Value> {
    read(name).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// The CRD that the `widget-*` edits need.
pub fn widget_crd() -> Value {
    manifests::from_yaml(&read("widget-crd.yaml")).remove(0)
}

pub fn edits(mode: &str) -> Vec<Edit> {
    let rows = rows(&format!("edits/{mode}.jsonl"));
    rows.into_iter().map(|row| serde_json::from_value(row).unwrap()).collect()
}

/// What a guard in mode enforce, with scope Hidden, must answer.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
pub enum Expect {
    Allow,
    Deny,
    Either,
}

/// One edit by hand, and what Argo CD made of it.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Edit {
    pub name: String,
    /// The manifest; the object is named after the edit.
    pub git: Value,
    pub kubectl: Vec<String>,
    pub review: Value,
    pub expect: Expect,
    pub status_before: String,
    pub status_after: String,
    pub survives_sync: Option<bool>,
}

impl Edit {
    /// Makes the edit again as `user`, on the object that `app` synced from `self.git`.
    /// A `kubectl patch` is sent as the raw call that it amounts to, which is far cheaper.
    pub fn replay(&self, app: &App, user: &Client) -> Result<(), String> {
        if self.kubectl[0] == "patch" {
            let reply = self.patch(app, user);
            return if reply.succeeded() {
                Ok(())
            } else {
                Err(text(&reply.json()["message"]).to_owned())
            };
        }
        let output = self.replay_with_kubectl(app, user);
        if output.succeeded() { Ok(()) } else { Err(output.stderr) }
    }

    pub fn replay_with_kubectl(&self, app: &App, user: &Client) -> Output {
        let reference =
            format!("{}/{}", text(&self.git["kind"]), text(&self.git["metadata"]["name"]));
        let args = self.kubectl.iter().map(|arg| if arg == "REF" { &reference } else { arg });
        let input = if self.kubectl[0] == "apply" {
            self.applied_by_hand(app).to_string()
        } else {
            String::new()
        };
        run_with_input(user.kubectl_command(&["-n", &app.namespace]).args(args), input)
    }

    fn patch(&self, app: &App, user: &Client) -> Reply {
        let flag = |name| self.kubectl.iter().find_map(|arg| arg.strip_prefix(name));
        let content_type = match flag("--type=") {
            Some("json") => "application/json-patch+json",
            Some("merge") => "application/merge-patch+json",
            _ => "application/strategic-merge-patch+json",
        };
        let subresource = flag("--subresource=").map(|name| format!("/{name}")).unwrap_or_default();
        let path = format!("{}{subresource}?fieldManager=kubectl-patch", app.path_of(&self.git));
        let patch = self.kubectl.iter().skip_while(|arg| *arg != "-p").nth(1).unwrap();
        user.call("PATCH", &path, Some((content_type, &serde_json::from_str(patch).unwrap())))
    }

    /// What `kubectl apply` read on stdin: Git's manifest with the recorded variables.
    fn applied_by_hand(&self, app: &App) -> Value {
        const ENV: &str = "/spec/template/spec/containers/0/env";
        let edited = &self.review["request"]["object"];
        let marked = edited["metadata"]["annotations"].get(TRACKING_ID).is_some();
        let server_side = self.kubectl.iter().any(|arg| arg == "--server-side");
        let mut manifest =
            if marked && !server_side { app.marked(&self.git) } else { self.git.clone() };
        *manifest.pointer_mut(ENV).unwrap() = json!(edited.pointer(ENV).unwrap());
        manifest
    }
}
