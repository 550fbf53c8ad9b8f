//! Syncs and diffs as Argo CD makes them: its user, its field managers and its tracking mark.

use serde_json::{Value, json};

use super::client::text;
use super::{Client, Cluster, Reply, User};

pub const TRACKING_ID: &str = "argocd.argoproj.io/tracking-id";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SyncMode {
    /// Argo CD's default.
    Client,
    /// `ServerSideApply=true`
    Server,
    /// `Replace=true`
    Replace,
}

impl SyncMode {
    pub const ALL: [Self; 3] = [Self::Client, Self::Server, Self::Replace];

    /// Also the name of the mode's recordings.
    pub fn name(self) -> &'static str {
        match self {
            Self::Client => "client",
            Self::Server => "server",
            Self::Replace => "replace",
        }
    }
}

/// Stands in for Argo CD on one Application. It creates no Application resource.
#[derive(Clone)]
pub struct App {
    /// The namespace's name, unless changed.
    pub name: String,
    pub namespace: String,
    pub mode: SyncMode,
    /// [`User::Argo`], unless changed.
    pub client: Client,
}

impl App {
    pub fn new(cluster: &Cluster, namespace: &str, mode: SyncMode) -> Self {
        Self {
            name: namespace.to_owned(),
            namespace: namespace.to_owned(),
            mode,
            client: cluster.user(User::Argo),
        }
    }

    /// A manifest from Git as Argo CD sends it: in the destination namespace, with the mark.
    pub fn marked(&self, manifest: &Value) -> Value {
        let mut object = manifest.clone();
        let namespace = manifest["metadata"]["namespace"].as_str().unwrap_or(&self.namespace);
        if self.client.is_namespaced(manifest) {
            object["metadata"]["namespace"] = json!(namespace);
        }
        let (kind, name) = (text(&manifest["kind"]), text(&manifest["metadata"]["name"]));
        let group = text(&manifest["apiVersion"]).split_once('/').map_or("", |(group, _)| group);
        if kind != "CustomResourceDefinition" {
            let mark = format!("{}:{group}/{kind}:{namespace}/{name}", self.name);
            object["metadata"]["annotations"][TRACKING_ID] = json!(mark);
        }
        object
    }

    /// The API path of a manifest's object.
    pub fn path_of(&self, manifest: &Value) -> String {
        self.client.path_of(&self.marked(manifest))
    }

    #[track_caller]
    pub fn live(&self, manifest: &Value) -> Value {
        self.client.get(&self.path_of(manifest)).success()
    }

    #[track_caller]
    pub fn sync(&self, manifests: &[Value]) {
        if let Err(reason) = self.try_sync(manifests) {
            panic!("the sync failed: {reason}");
        }
    }

    /// Client-side, this is one run of kubectl: pass many manifests at once.
    pub fn try_sync(&self, manifests: &[Value]) -> Result<(), String> {
        let objects: Vec<_> = manifests.iter().map(|manifest| self.marked(manifest)).collect();
        let check = |reply: Reply| {
            if reply.succeeded() { Ok(()) } else { Err(reply.text) }
        };
        match self.mode {
            SyncMode::Client => {
                let args = ["apply", "--field-manager=argocd-controller", "--validate=false"];
                let output = self.client.kubectl_on(&args, &objects);
                if output.succeeded() { Ok(()) } else { Err(output.stderr) }
            }
            SyncMode::Server => {
                objects.iter().try_for_each(|o| check(self.client.apply("argocd-controller", o)))
            }
            SyncMode::Replace => {
                objects.into_iter().try_for_each(|object| check(self.replace(object)))
            }
        }
    }

    /// Argo CD names no field manager here, so the API server takes one from its user agent.
    fn replace(&self, mut object: Value) -> Reply {
        let client = self.client.with_user_agent("argocd-application-controller");
        let path = client.path_of(&object);
        let live = client.get(&path);
        if live.status == 404 {
            return client.create(&object);
        }
        object["metadata"]["resourceVersion"] =
            live.success()["metadata"]["resourceVersion"].take();
        client.put(&path, &object)
    }

    /// What Argo CD's diff would show, or `None` for Synced.
    #[track_caller]
    pub fn diff(&self, manifests: &[Value]) -> Option<String> {
        self.try_diff(manifests).unwrap_or_else(|reason| panic!("the diff failed: {reason}"))
    }

    pub fn try_diff(&self, manifests: &[Value]) -> Result<Option<String>, String> {
        let objects: Vec<_> = manifests.iter().map(|manifest| self.marked(manifest)).collect();
        let mut args = vec!["diff", "--field-manager=argocd-controller"];
        if self.mode == SyncMode::Server {
            args.extend(["--server-side", "--force-conflicts"]);
        }
        let output = self.client.kubectl_on(&args, &objects);
        match output.code {
            Some(0) => Ok(None),
            Some(1) if !output.stdout.is_empty() => Ok(Some(output.stdout)),
            _ => Err(output.stderr),
        }
    }
}
