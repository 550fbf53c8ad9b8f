//! Argo CD's API, played from the replies that a real one gave about its Application `shop`.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use axum::body::Body;
use futures::channel::mpsc;
use http::Response;
use serde_json::{Value, json};

use crate::support::remote::{Call, Remote, respond};
use crate::support::{Certificate, Scratch, recorded};

/// It adds the key `pending` to the `ConfigMap` called `settings`.
pub const TARGET: &str = "201f31867fb6ecbec17a57699681e90627aa3072";
pub const SYNCED: &str = "5c65e813754177eded585069292cecc4ec8044fe";
const ROOT_PATH: &str = "/argo";

pub struct Api {
    pub remote: Remote,
    pub state: Arc<Mutex<State>>,
    /// The flags that make a guard use it.
    flags: Vec<String>,
    folder: Scratch,
}

pub struct State {
    pub applications: Vec<Value>,
    pub token: &'static str,
    /// Answers about manifests begin, and never end.
    pub renders_forever: bool,
    name: String,
    rows: Vec<Value>,
    streams: Vec<mpsc::UnboundedSender<Result<String, Infallible>>>,
}

impl Api {
    /// `name` is that of the Application, its namespace, its cluster and Argo CD's namespace.
    pub fn start(name: &str) -> Self {
        let folder = Scratch::new();
        let certificate = Certificate::new(&folder);
        Self::with_certificate(name, &certificate, &certificate.pem)
    }

    pub fn with_certificate(name: &str, certificate: &Certificate, trusted: &str) -> Self {
        let rows = json!(recorded::rows("argocd-api.jsonl")).to_string();
        let rows = rows.replace("shop", name);
        let rows = rows.replace(r#"amespace":"argocd""#, &format!(r#"amespace":"{name}""#));
        let mut state = State {
            applications: Vec::new(),
            token: "first",
            renders_forever: false,
            name: name.to_owned(),
            rows: serde_json::from_str(&rows).unwrap(),
            streams: Vec::new(),
        };
        let mut application = state.row(&format!("/applications/{name}"), true)["body"].clone();
        application["spec"]["destination"] = json!({"name": name, "namespace": name});
        state.applications.push(application);

        let state = Arc::new(Mutex::new(state));
        let served = Arc::clone(&state);
        let remote =
            Remote::start(Some(certificate), move |call| served.lock().unwrap().answer(&call));
        let folder = Scratch::new();
        Self {
            flags: vec![
                format!("--argocd-url={}{ROOT_PATH}", remote.url),
                format!("--argocd-ca-file={}", folder.write("ca.crt", trusted)),
                format!("--argocd-token-file={}", folder.write("token", "first\n")),
            ],
            remote,
            state,
            folder,
        }
    }

    pub fn flags<'a>(&'a self, more: &[&'a str]) -> Vec<&'a str> {
        let own = self.flags.iter().map(String::as_str);
        own.chain(more.iter().copied()).collect()
    }

    /// Replaces the guard's file `token` or `ca.crt`.
    pub fn write(&self, file: &str, content: &str) {
        std::fs::rename(self.folder.write("new", content), self.folder.join(file)).unwrap();
    }

    /// What Git declared at the last sync.
    pub fn synced_manifests(&self) -> Vec<Value> {
        let state = self.state.lock().unwrap();
        let path = format!("/applications/{}/manifests?revision={SYNCED}", state.name);
        let texts = state.row(&path, true)["body"]["manifests"].as_array();
        let parse = |text: &Value| serde_json::from_str(text.as_str().unwrap()).unwrap();
        texts.unwrap().iter().map(parse).collect()
    }

    /// Merges `patch` into the Application, and drops the event.
    pub fn change_quietly(&self, patch: &Value) {
        json_patch::merge(&mut self.state.lock().unwrap().applications[0], patch);
    }

    pub fn change(&self, patch: &Value) {
        self.change_quietly(patch);
        let state = self.state.lock().unwrap();
        state.announce("MODIFIED", &state.applications[0]);
    }

    pub fn delete(&self) {
        let mut state = self.state.lock().unwrap();
        let application = state.applications.remove(0);
        state.announce("DELETED", &application);
    }
}

impl State {
    fn answer(&mut self, call: &Call) -> Response<Body> {
        let Some(path) = call.path.strip_prefix(&format!("{ROOT_PATH}/api/v1")) else {
            return respond(404, "<html>");
        };
        let is_valid = call.authorization == format!("Bearer {}", self.token);
        let own = format!("/applications/{}", self.name);
        let recorded = match path.rsplit('/').next().unwrap() {
            "settings" | "userinfo" => path.to_owned(),
            _ if !is_valid => own,
            "applications" if path.starts_with("/stream") => return self.stream(),
            "applications" => {
                return respond(
                    200,
                    json!({"metadata": {}, "items": self.applications}).to_string(),
                );
            }
            "managed-resources" if self.renders_forever => {
                let nothing = futures::stream::pending::<Result<String, Infallible>>();
                return respond(200, Body::from_stream(nothing));
            }
            "manifests" => panic!("a render that is asked for changes what Argo CD deploys"),
            route => format!("{own}/{route}"),
        };
        let row = self.row(&recorded, is_valid);
        let status = u16::try_from(row["status"].as_u64().unwrap()).unwrap();
        respond(status, row["body"].to_string())
    }

    fn row(&self, path: &str, is_valid: bool) -> &Value {
        let path = format!("/api/v1{path}");
        let is_it = |row: &&Value| row["path"] == path && (row["token"] == "valid") == is_valid;
        self.rows.iter().find(is_it).unwrap()
    }

    fn stream(&mut self) -> Response<Body> {
        let (sender, events) = mpsc::unbounded();
        sender.unbounded_send(Ok(":\n".to_owned())).unwrap();
        for application in &self.applications {
            sender.unbounded_send(Ok(event("ADDED", application))).ok();
        }
        self.streams.push(sender);
        respond(200, Body::from_stream(events))
    }

    fn announce(&self, change: &str, application: &Value) {
        for stream in &self.streams {
            stream.unbounded_send(Ok(event(change, application))).ok();
        }
    }
}

fn event(change: &str, application: &Value) -> String {
    let event = json!({"result": {"type": change, "application": application}});
    format!("data: {event} \n\n")
}
