//! A guarded namespace with one synced Deployment, for tests of policies and exceptions.

use serde_json::{Value, json};

use super::{App, Client, Cluster, Guard, Reply, SyncMode, User, manifests, wait_for, wait_until};

/// A policy or an exception. The cluster-scoped kinds ignore `namespace`.
pub fn resource(kind: &str, namespace: &str, name: &str, spec: &Value) -> Value {
    let mut resource = json!({"apiVersion": "driftlock.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec});
    if !kind.starts_with("Cluster") {
        resource["metadata"]["namespace"] = json!(namespace);
    }
    resource
}

/// Waits for the Ready condition of a resource's current spec.
pub fn ready(client: &Client, resource: &Value) -> Value {
    wait_for("the Ready condition", || {
        let live = client.live(resource);
        let condition = &live["status"]["conditions"][0];
        (condition["observedGeneration"] == live["metadata"]["generation"])
            .then(|| condition.clone())
    })
}

/// It lives on the shared cluster, where other tests' guards write Ready conditions too: so a
/// condition does not prove that this guard has seen a resource.
pub struct Shop {
    pub cluster: &'static Cluster,
    pub namespace: String,
    pub guard: Guard,
    pub app: App,
    pub alice: Client,
    /// The API path of the Deployment.
    pub web: String,
}

impl Shop {
    pub fn open(stem: &str) -> Self {
        let cluster = Cluster::shared();
        Guard::install_crds(cluster);
        let namespace = cluster.namespace(stem);
        let guard = Guard::start(cluster, &[]);
        guard.register(&namespace);
        let app = App::new(cluster, &namespace, SyncMode::Client);
        let web = manifests::deployment("web");
        app.sync(std::slice::from_ref(&web));
        Self {
            cluster,
            namespace,
            guard,
            alice: cluster.user(User::Alice),
            web: app.path_of(&web),
            app,
        }
    }

    /// Creates an enforcing cluster policy for this namespace alone, and waits until it bites.
    pub fn set_cluster_policy(&self, spec: &Value) -> Value {
        let mut policy = resource("ClusterDriftPolicy", "", &self.namespace, spec);
        policy["spec"]["namespaceSelector"] =
            json!({"matchLabels": {"kubernetes.io/metadata.name": self.namespace}});
        self.cluster.create(&policy).success();
        wait_until("the cluster policy", || self.denies_alice("PROBE"));
        policy
    }

    pub fn set_env(&self, client: &Client, name: &str) -> Reply {
        client.strategic_patch(&self.web, &manifests::set_env(name, "set-by-hand"))
    }

    /// Asks with a dry run, which leaves the Deployment as it is.
    pub fn denies_alice(&self, variable: &str) -> bool {
        let path = format!("{}?dryRun=All", self.web);
        let reply = self.alice.strategic_patch(&path, &manifests::set_env(variable, "1"));
        !reply.succeeded() && reply.denial().contains(&format!("env[name={variable}]"))
    }
}
