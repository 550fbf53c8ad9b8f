//! The judgement on real requests: what enforce denies, what expose hands over, and leftovers.

mod enforce;
mod expose;
mod leftovers;
mod other_writers;
mod unexposed;

use serde_json::Value;

use crate::support::{App, Client, Cluster, Guard, SyncMode, User, manifests, recorded};

/// A namespace under a guard of its own.
struct Site {
    cluster: &'static Cluster,
    guard: Guard,
    app: App,
    alice: Client,
}

impl Site {
    fn open(mode: &str, sync: SyncMode, flags: &[&str]) -> Self {
        let cluster = Cluster::shared();
        cluster.install_crd(&recorded::widget_crd());
        cluster.install_crd(&manifests::application_crd());
        let namespace = cluster.namespace_in_mode(sync.name(), mode);
        // Otherwise the guard would go by whichever Applications other tests have made so far.
        let guard = Guard::start(cluster, &[flags, &["--argocd-namespace=argocd"]].concat());
        guard.register(&namespace);
        Self {
            cluster,
            guard,
            app: App::new(cluster, &namespace, sync),
            alice: cluster.user(User::Alice),
        }
    }

    /// The last record about the object `name`, once there is one with this decision.
    #[track_caller]
    fn record(&self, name: &str, decision: &str) -> Value {
        self.guard.record(|it| it["object"]["name"] == name && it["decision"] == decision)
    }
}

/// An object without what changes at every write.
fn content(mut object: Value) -> Value {
    let metadata = object["metadata"].as_object_mut().unwrap();
    for field in ["generation", "managedFields", "resourceVersion"] {
        metadata.remove(field);
    }
    if let Some(Value::Object(annotations)) = metadata.get_mut("annotations") {
        annotations.remove("deprecated.daemonset.template.generation");
    }
    object
}

/// `change path` of each finding of a record.
fn findings(record: &Value) -> Vec<String> {
    let describe =
        |it: &Value| format!("{} {}", it["change"].as_str().unwrap(), it["path"].as_str().unwrap());
    record["findings"].as_array().unwrap().iter().map(describe).collect()
}
