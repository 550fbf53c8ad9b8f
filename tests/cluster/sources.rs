//! Where baselines, ignore rules and the knowledge of what is managed come from.

mod argocd;
mod git;
mod ignores;
mod recorded_api;
mod tracking;

use serde_json::{Value, json};

use crate::support::{
    App, Client, Cluster, Guard, SyncMode, User, manifests, wait_for, wait_until,
};

/// What a denial says of a baseline that the source could not bring up to date.
const STALE: &str = "the last that could be fetched";
const APPLIED: &str = "as last applied";

/// An enforcing namespace that is also Argo CD's own, and the name of the cluster in its
/// Applications. So its guard takes on no Application of another test.
struct Site {
    cluster: &'static Cluster,
    name: String,
    app: App,
    alice: Client,
}

impl Site {
    fn new(stem: &str, mode: SyncMode) -> Self {
        let cluster = Cluster::shared();
        cluster.install_crd(&manifests::application_crd());
        let name = cluster.namespace_in_mode(stem, "enforce");
        Self {
            cluster,
            app: App::new(cluster, &name, mode),
            alice: cluster.user(User::Alice),
            name,
        }
    }

    fn guard(&self, flags: &[&str]) -> Guard {
        self.guard_with(flags, &[])
    }

    /// It fails closed, so that an edit that passes has been judged.
    fn guard_with(&self, flags: &[&str], values: &[&str]) -> Guard {
        let place = [
            "--argocd-namespace",
            &self.name,
            "--argocd-cluster",
            &self.name,
            "--argocd-user",
            User::Argo.name(),
        ];
        let guard = Guard::start(self.cluster, &[&place, flags].concat());
        let strict = ["webhook.failurePolicy=Fail", "webhook.timeoutSeconds=30"];
        guard.register_with(Some(&self.name), &[&strict, values].concat());
        guard
    }

    /// Writes the Application, with `fields` merged in.
    fn set_application(&self, fields: &Value) {
        let mut application = json!({
            "apiVersion": "argoproj.io/v1alpha1", "kind": "Application",
            "metadata": {"name": self.name, "namespace": self.name},
            "spec": {"project": "default", "destination": {"name": self.name, "namespace": self.name}},
        });
        json_patch::merge(&mut application, fields);
        self.cluster.apply("test", &application).success();
    }

    /// Why Alice may not make this merge patch, if so. It is a dry run.
    #[track_caller]
    fn objection(&self, object: &Value, patch: &Value) -> Option<String> {
        let path = format!("{}?dryRun=All", self.app.path_of(object));
        let reply = self.alice.merge_patch(&path, patch);
        (!reply.succeeded()).then(|| reply.denial())
    }

    /// The same for a key of the `ConfigMap` called `settings`.
    #[track_caller]
    fn objection_to_key(&self, key: &str, value: &str) -> Option<String> {
        let patch = json!({"data": {key: value}});
        self.objection(&manifests::config_map("settings"), &patch)
    }

    /// The denial of a key that no commit has, which names the baseline.
    #[track_caller]
    fn denial(&self) -> String {
        let denial = self.objection_to_key("stray", "1").unwrap();
        assert!(denial.contains("+ data.stray"), "{denial}");
        denial
    }

    #[track_caller]
    fn wait_for_baseline(&self, text: &str) -> String {
        wait_for(&format!("a denial with {text:?}"), || {
            Some(self.denial()).filter(|denial| denial.contains(text))
        })
    }
}

/// How a denial names a baseline that is current.
fn at(commit: &str) -> String {
    format!("Git {})", &commit[..7])
}

fn stale_at(commit: &str) -> String {
    format!("Git {}, {STALE})", &commit[..7])
}

#[track_caller]
fn wait_for_log(guard: &Guard, from: usize, text: &str) {
    wait_until(&format!("{text:?} in the log"), || guard.logs()[from..].contains(text));
}

fn baselines(guard: &Guard, state: &str) -> f64 {
    guard.metric("driftlock_baselines", &[("state", state)])
}
