//! A stand-in for the API of an Argo CD with many Applications, which all follow one branch.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::routing::get;
use futures::stream;
use http::Uri;
use serde_json::{Value, json};
use tokio::runtime::Runtime;
use tokio::sync::watch;

use super::client::text;
use super::{Scratch, TRACKING_ID};

const KEEPALIVE: Duration = Duration::from_secs(15);

/// An Application's manifests at a commit. Commits are numbered from 1, and all have the same objects.
type Render = dyn Fn(&str, u64) -> Vec<Value> + Send + Sync;

struct Repository {
    /// Each deploys to the namespace of its own name, and has these `status.resources`.
    applications: Vec<(String, Value)>,
    render: Box<Render>,
    head: watch::Sender<u64>,
}

pub struct Hub {
    repository: Arc<Repository>,
    url: String,
    token_file: String,
    _runtime: Runtime,
    _folder: Scratch,
}

impl Hub {
    pub fn start(
        applications: Vec<String>,
        render: impl Fn(&str, u64) -> Vec<Value> + Send + Sync + 'static,
    ) -> Self {
        let with_resources = |name: String| {
            let resource = |it: &Value| json!({"group": group_of(it), "version": "v1", "kind": it["kind"], "status": "Synced", "namespace": name, "name": it["metadata"]["name"]});
            let resources = render(&name, 1).iter().map(resource).collect();
            (name, resources)
        };
        let repository = Arc::new(Repository {
            applications: applications.into_iter().map(with_resources).collect(),
            render: Box::new(render),
            head: watch::Sender::new(1),
        });
        let settings = json!({"appLabelKey": "app.kubernetes.io/instance", "controllerNamespace": "argocd", "trackingMethod": "annotation"});
        let routes = Router::new()
            .route("/api/v1/settings", get(settings.to_string()))
            .route("/api/v1/session/userinfo", get(r#"{"loggedIn":true}"#))
            .route("/api/v1/applications", get(list))
            .route("/api/v1/applications/{name}/managed-resources", get(compared))
            .route("/api/v1/stream/applications", get(events))
            .with_state(Arc::clone(&repository));
        let runtime = Runtime::new().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        runtime.spawn(axum::serve(listener, routes).into_future());
        let folder = Scratch::new();
        Self {
            repository,
            url,
            token_file: folder.write("token", "token"),
            _runtime: runtime,
            _folder: folder,
        }
    }

    /// The flags that make this a guard's source.
    pub fn flags(&self) -> [&str; 4] {
        ["--argocd-url", &self.url, "--argocd-token-file", &self.token_file]
    }

    pub fn applications(&self) -> impl Iterator<Item = Value> {
        (self.repository.applications()).map(|text| serde_json::from_str(&text).unwrap())
    }

    /// Moves every Application's target and last sync to a commit.
    pub fn advance_to(&self, commit: u64) {
        self.repository.head.send_replace(commit);
    }

    pub fn revision(commit: u64) -> String {
        format!("{commit:040x}")
    }
}

fn group_of(manifest: &Value) -> &str {
    let api_version = text(&manifest["apiVersion"]);
    api_version.split_once('/').map_or("", |(group, _)| group)
}

impl Repository {
    /// Every Application as JSON text.
    fn applications(&self) -> impl Iterator<Item = String> {
        let head = *self.head.borrow();
        self.applications.iter().map(move |(name, resources)| {
            let source = json!({"repoURL": "https://git.example.com/apps.git", "path": name, "targetRevision": "main"});
            let destination = json!({"server": "https://kubernetes.default.svc", "namespace": name});
            let revision = Hub::revision(head);
            let application = json!({
                "apiVersion": "argoproj.io/v1alpha1", "kind": "Application",
                "metadata": {"name": name, "namespace": "argocd", "resourceVersion": head.to_string()},
                "spec": {"project": "default", "source": source, "destination": destination},
                "status": {
                    "resources": resources, "reconciledAt": jiff::Timestamp::now(),
                    "sync": {"status": "Synced", "revision": revision, "comparedTo": {"source": source, "destination": destination}},
                    "history": [{"id": head, "revision": revision, "source": source}],
                },
            });
            application.to_string()
        })
    }
}

async fn list(State(repository): State<Arc<Repository>>) -> String {
    let items = Vec::from_iter(repository.applications());
    format!(r#"{{"items":[{}]}}"#, items.join(","))
}

/// Where live states are asked for, somebody has labelled the last object of each Application.
async fn compared(
    State(repository): State<Arc<Repository>>,
    Path(name): Path<String>,
    uri: Uri,
) -> String {
    let commit = *repository.head.borrow();
    let marked = (repository.render)(&name, commit).into_iter().map(|mut it| {
        let (kind, object) = (text(&it["kind"]), text(&it["metadata"]["name"]));
        let mark = format!("{name}:{}/{kind}:{name}/{object}", group_of(&it));
        it["metadata"]["annotations"][TRACKING_ID] = json!(mark);
        it
    });
    let manifests = Vec::from_iter(marked);
    let has_live_states = uri.query().is_some_and(|it| it.contains("liveState"));
    let item = |(manifest, number): (&Value, usize)| {
        let live = has_live_states.then(|| live_state(manifest, &name, number == manifests.len()));
        json!({"targetState": manifest.to_string(), "liveState": live})
    };
    json!({"items": Vec::from_iter(manifests.iter().zip(1..).map(item))}).to_string()
}

/// `manifest` after a client-side sync.
fn live_state(manifest: &Value, namespace: &str, is_edited: bool) -> String {
    let mut live = manifest.clone();
    let metadata = &mut live["metadata"];
    metadata["namespace"] = json!(namespace);
    metadata["annotations"]["kubectl.kubernetes.io/last-applied-configuration"] =
        json!(manifest.to_string());
    if is_edited {
        metadata["labels"]["debug"] = json!("on");
        let fields = json!({"f:metadata": {"f:labels": {"f:debug": {}}}});
        metadata["managedFields"] =
            json!([{"manager": "kubectl-label", "operation": "Update", "fieldsV1": fields}]);
    }
    live.to_string()
}

/// Like Argo CD's, the stream begins with every Application.
async fn events(State(repository): State<Arc<Repository>>) -> Body {
    let mut head = repository.head.subscribe();
    head.mark_changed();
    Body::from_stream(stream::unfold((repository, head), async |(repository, mut head)| {
        let chunk = if tokio::time::timeout(KEEPALIVE, head.changed()).await.is_ok() {
            let event = |it| {
                format!("data: {{\"result\":{{\"type\":\"MODIFIED\",\"application\":{it}}}}}\n\n")
            };
            repository.applications().map(event).collect()
        } else {
            ":\n".to_owned()
        };
        Some((Ok::<_, Infallible>(chunk), (repository, head)))
    }))
}
