//! The objects and edits that are measured.

use serde_json::{Value, json};

use crate::support::{App, Cluster, SyncMode, User, manifests, reviews};

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// A Deployment such as a chart makes. The first container is `web`.
pub fn deployment(name: &str, containers: usize, variables: usize) -> Value {
    let labels = json!({
        "app.kubernetes.io/name": name, "app.kubernetes.io/instance": "shop",
        "app.kubernetes.io/version": "2.14.0", "app.kubernetes.io/managed-by": "Helm",
    });
    let selector = json!({"matchLabels": {"app.kubernetes.io/name": name}});
    let containers = Vec::from_iter((0..containers).map(|index| container(index, variables)));
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name, "labels": labels},
        "spec": {"replicas": 3, "selector": selector, "template": {
            "metadata": {"labels": labels, "annotations": {"prometheus.io/scrape": "true"}},
            "spec": {
                "serviceAccountName": name,
                "securityContext": {"runAsNonRoot": true, "runAsUser": 10001, "seccompProfile": {"type": "RuntimeDefault"}},
                "topologySpreadConstraints": [{
                    "maxSkew": 1, "topologyKey": "topology.kubernetes.io/zone",
                    "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": selector,
                }],
                "volumes": [{"name": "settings", "configMap": {"name": name}}, {"name": "scratch", "emptyDir": {}}],
                "containers": containers,
            },
        }},
    })
}

fn container(index: usize, variables: usize) -> Value {
    let name = if index == 0 { "web".to_owned() } else { format!("helper-{index}") };
    let variable = |n| match n % 4 {
        3 => {
            json!({"name": format!("SECRET_{n}"), "valueFrom": {"secretKeyRef": {"name": "web", "key": format!("key-{n}")}}})
        }
        _ => {
            json!({"name": format!("SETTING_{n}"), "value": format!("https://service-{n}.example.com")})
        }
    };
    let probe = |path| json!({"httpGet": {"path": path, "port": 8000 + index}, "periodSeconds": 5});
    json!({
        "name": name, "image": format!("registry.example.com/shop/{name}:2.14.0"),
        "args": ["--config=/etc/shop/settings.yaml", "--log-format=json"],
        "env": Vec::from_iter((0..variables).map(variable)),
        "ports": [{"name": format!("http-{index}"), "containerPort": 8000 + index}],
        "resources": {"requests": {"cpu": "250m", "memory": "256Mi"}, "limits": {"memory": "512Mi"}},
        "livenessProbe": probe("/healthz"), "readinessProbe": probe("/readyz"),
        "securityContext": {"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}},
        "volumeMounts": [{"name": "settings", "mountPath": "/etc/shop"}, {"name": "scratch", "mountPath": "/tmp"}],
    })
}

/// Its reviews are about 26 KB.
pub fn usual() -> Value {
    deployment("web", 2, 8)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Edit {
    /// A person adds a variable, which is denied.
    Addition,
    /// A person restarts the Deployment, which passes and is recorded.
    Restart,
    /// Argo CD brings a new image.
    Sync,
}

impl Edit {
    pub const ALL: [Self; 3] = [Self::Addition, Self::Restart, Self::Sync];

    /// The user and the field manager.
    fn writer(self) -> (User, &'static str) {
        match self {
            Self::Sync => (User::Argo, "argocd-controller"),
            Self::Addition | Self::Restart => (User::Alice, "kubectl-edit"),
        }
    }

    pub fn patch(self) -> Value {
        let template = match self {
            Self::Addition => return manifests::set_env("DEBUG", "true"),
            Self::Restart => {
                json!({"metadata": {"annotations": {"kubectl.kubernetes.io/restartedAt": "2027-01-05T18:00:00Z"}}})
            }
            Self::Sync => json!({"spec": {"containers": [{"name": "web", "image": "web:2"}]}}),
        };
        json!({"spec": {"template": template}})
    }

    /// A policy that crashes denies too, so a denial has to name the variable.
    #[track_caller]
    pub fn check(self, denial: Option<&str>) {
        let names_it = denial.map(|message| message.contains("DEBUG"));
        assert_eq!(names_it, (self == Self::Addition).then_some(true), "{self:?}: {denial:?}");
    }
}

/// A synced Deployment, by default in an enforcing namespace.
pub struct Target {
    pub app: App,
    pub path: String,
}

impl Target {
    pub fn sync(cluster: &Cluster, manifest: Value) -> Self {
        Self::sync_to(cluster, &cluster.namespace_in_mode("shop", "enforce"), manifest)
    }

    pub fn sync_to(cluster: &Cluster, namespace: &str, manifest: Value) -> Self {
        let app = App::new(cluster, namespace, SyncMode::Client);
        let path = app.path_of(&manifest);
        app.sync(&[manifest]);
        Self { app, path }
    }

    /// Who makes the edit, the path of its dry run, and its patch.
    pub fn dry_run(&self, edit: Edit) -> (User, String, Value) {
        let (user, manager) = edit.writer();
        let mut patch = edit.patch();
        if edit == Edit::Sync {
            // A sync brings a new manifest, which the guard searches for what Git has dropped.
            let old = self.app.client.get(&self.path).success();
            let applied = old["metadata"]["annotations"][LAST_APPLIED].as_str().unwrap();
            let mut manifest: Value = serde_json::from_str(applied).unwrap();
            let image = "/spec/template/spec/containers/0/image";
            *manifest.pointer_mut(image).unwrap() = patch.pointer(image).unwrap().clone();
            patch["metadata"]["annotations"][LAST_APPLIED] = json!(format!("{manifest}\n"));
        }
        (user, format!("{}?dryRun=All&fieldManager={manager}", self.path), patch)
    }

    /// The review of an edit, with both objects as the API server makes them.
    pub fn review(&self, edit: Edit) -> String {
        let (client, (user, path, patch)) = (&self.app.client, self.dry_run(edit));
        let (old, new) =
            (client.get(&self.path).success(), client.strategic_patch(&path, &patch).success());
        reviews::update(user, edit.writer().1, &old, &new)
    }
}
