//! `diff` as a pipeline runs it: on a merge commit, with an Argo CD token and no cluster.

mod application_sets;
mod rendering;
mod validation;
mod workflow;

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::remote::{Remote, respond};
use crate::support::{Output, Repo, driftlock, run};

const CHART: &str = "{apiVersion: v2, name: shop, version: 1.0.0}";
const SERVER: &str = "https://kubernetes.default.svc";

/// A repository, a pipeline's clone of it, and a stand-in for Argo CD's API.
struct Pipeline {
    origin: Repo,
    checkout: Repo,
    /// By path below `/api/v1/`.
    answers: Arc<Mutex<BTreeMap<String, Value>>>,
    api: Remote,
}

impl Pipeline {
    fn new(files: &[(&str, &str)]) -> Self {
        let (origin, checkout) = (Repo::new(), Repo::new());
        origin.commit(files);
        checkout.git(&["remote", "add", "origin", &origin.url()]);
        let answers = Arc::new(Mutex::new(BTreeMap::<String, Value>::new()));
        let held = Arc::clone(&answers);
        let api = Remote::start(None, move |call| {
            match held.lock().unwrap().get(call.path.trim_start_matches("/api/v1/")) {
                Some(answer) if call.authorization == "Bearer token" => {
                    respond(200, answer.to_string())
                }
                _ => respond(403, "{}"),
            }
        });
        let pipeline = Self { origin, checkout, answers, api };
        let settings = json!({"appLabelKey": "a", "controllerNamespace": "argocd", "trackingMethod": "annotation"});
        pipeline.answer("settings", &settings);
        pipeline.answer("session/userinfo", &json!({"loggedIn": true}));
        for list in ["applications", "applicationsets", "clusters"] {
            pipeline.answer(list, &json!({"items": []}));
        }
        pipeline
    }

    /// Merges `patch` into the answer at `path`.
    fn answer(&self, path: &str, patch: &Value) {
        json_patch::merge(self.answers.lock().unwrap().entry(path.to_owned()).or_default(), patch);
    }

    fn list(&self, path: &str, item: Value) {
        self.answers.lock().unwrap().get_mut(path).unwrap()["items"]
            .as_array_mut()
            .unwrap()
            .push(item);
    }

    /// An Application of the directory `name`, with `patch` merged in.
    fn manifest(&self, name: &str, patch: &Value) -> Value {
        let mut application = json!({
            "apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": {"name": name, "namespace": "argocd"},
            "spec": {
                "project": "default", "destination": {"server": SERVER, "namespace": "shop"},
                "source": {"repoURL": self.origin.url(), "targetRevision": "main", "path": name},
            },
        });
        json_patch::merge(&mut application, patch);
        application
    }

    fn add_application(&self, name: &str, patch: &Value) {
        self.answer(&format!("applications/{name}"), &self.manifest(name, patch));
        self.list("applications", self.manifest(name, patch));
    }

    /// One that Argo CD has rendered to `manifests` and synced.
    fn add_synced(&self, name: &str, manifests: &[Value], patch: &Value) {
        let resource = |it: &Value| {
            let api_version = it["apiVersion"].as_str().unwrap();
            let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
            json!({"group": group, "version": version, "kind": it["kind"], "name": it["metadata"]["name"]})
        };
        let commit = self.origin.git(&["rev-parse", "main"]);
        let mut whole = json!({"status": {
            "sync": {"status": "Synced", "revision": commit}, "history": [{"revision": commit}],
            "resources": Value::from_iter(manifests.iter().map(resource)),
        }});
        json_patch::merge(&mut whole, patch);
        self.add_application(name, &whole);
        let items =
            Value::from_iter(manifests.iter().map(|it| json!({"targetState": it.to_string()})));
        self.answer(&format!("applications/{name}/managed-resources"), &json!({"items": items}));
    }

    /// Opens a pull request that writes `files`, and deletes those that are empty.
    fn propose(&self, files: &[(&str, &str)]) {
        self.origin.git(&["switch", "--force-create", "proposal", "main"]);
        for (name, content) in files {
            let path = self.origin.folder.write(name, content);
            if content.is_empty() {
                std::fs::remove_file(path).unwrap();
            }
        }
        self.origin.commit(&[]);
        self.origin.git(&["switch", "main"]);
        self.check_out();
    }

    /// As actions/checkout does: a merge commit that is on no branch of the repository.
    fn check_out(&self) {
        self.checkout.git(&["fetch", "origin"]);
        self.checkout.git(&["switch", "--detach", "origin/main"]);
        self.checkout.git(&["merge", "--no-ff", "--message=merge", "origin/proposal"]);
    }

    fn command(&self, flags: &[&str]) -> Command {
        let mut command =
            driftlock(&[&["diff", "--local=.", "--no-live", "--fail-on=invalid"], flags].concat());
        command.current_dir(self.checkout.folder.path()).envs(self.login());
        command
    }

    fn login(&self) -> [(&str, &str); 3] {
        let server = self.api.url.trim_start_matches("http://");
        [("ARGOCD_SERVER", server), ("ARGOCD_AUTH_TOKEN", "token"), ("ARGOCD_OPTS", "--plaintext")]
    }

    fn diff(&self, flags: &[&str]) -> Output {
        run(&mut self.command(flags))
    }

    #[track_caller]
    fn json(&self, status: i32) -> Value {
        self.diff(&["-o=json"]).exits(status).json()
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The entries of one list of every Application, each with that Application's name.
fn entries<'a>(result: &'a Value, list: &'a str) -> impl Iterator<Item = (&'a str, &'a Value)> {
    let of_one = move |it: &'a Value| {
        it[list].as_array().unwrap().iter().map(|entry| (text(&it["application"]), entry))
    };
    result["applications"].as_array().unwrap().iter().flat_map(of_one)
}

/// Each difference as `APPLICATION: OBJECT CHANGE PATH`, sorted.
fn changes(result: &Value) -> Vec<String> {
    let mut lines = Vec::new();
    for (application, entry) in entries(result, "thisChange") {
        for it in entry["differences"].as_array().unwrap() {
            let [name, change, path] =
                [&entry["object"]["name"], &it["change"], &it["path"]].map(text);
            lines.push(format!("{application}: {name} {change} {path}"));
        }
    }
    lines.sort();
    lines
}

/// The reasons in `invalid` or in `notValidated`, each after its field.
fn reasons(result: &Value, list: &str) -> String {
    let lines = entries(result, list)
        .map(|(_, it)| format!("{} {}", text(&it["field"]), text(&it["reason"])));
    Vec::from_iter(lines).join("\n").trim().to_owned()
}

fn config_map(name: &str, value: &str) -> String {
    format!(
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}}}\ndata: {{a: {}}}\n",
        json!(value)
    )
}

#[track_caller]
fn assert_says(text: &str, phrase: &str) {
    assert!(text.contains(phrase), "{phrase:?} is not in:\n{text}");
}
