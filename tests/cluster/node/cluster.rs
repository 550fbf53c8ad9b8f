//! A cluster with nodes that only a kubeconfig leads to, and a shop that a stand-in for Argo CD syncs.

use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::{
    Output, TRACKING_ID, driftlock, manifests, repository, run, run_with_input, tool,
};

const ARGO: &str = "system:serviceaccount:argocd:argocd-application-controller";
pub const GUARD_PODS: &str = "--selector=app.kubernetes.io/component=webhook";

/// An emulated node may be very slow.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_mins(10), "timed out waiting for {what}");
        std::thread::sleep(Duration::from_secs(1));
    }
}

pub struct NodeCluster {
    kubeconfig: String,
}

impl NodeCluster {
    /// It is never the developer's current context, which a test has no business in.
    pub fn from_environment() -> Self {
        let kubeconfig = std::env::var("TEST_KUBECONFIG");
        Self { kubeconfig: kubeconfig.expect("run `make test-node`, which sets TEST_KUBECONFIG") }
    }

    fn command(&self, program: &str, args: &[&str]) -> Command {
        let mut command = Command::new(tool(program));
        command.args(args).current_dir(repository("")).env("KUBECONFIG", &self.kubeconfig);
        command
    }

    pub fn kubectl(&self, args: &[&str]) -> Output {
        run(&mut self.command("kubectl", args))
    }

    pub fn kubectl_on(&self, args: &[&str], object: &Value) -> Output {
        run_with_input(self.command("kubectl", args).arg("--filename=-"), object.to_string())
    }

    pub fn helm(&self, args: &[&str]) -> Output {
        run(&mut self.command("helm", args))
    }

    pub fn driftlock(&self, args: &[&str]) -> Output {
        run(driftlock(args).env("KUBECONFIG", &self.kubeconfig))
    }

    pub fn get(&self, namespace: &str, what: &[&str]) -> Value {
        self.kubectl(&[&["get", "-o=json", "-n", namespace], what].concat()).exits(0).json()
    }

    pub fn open_shop(&self) {
        for namespace in ["argocd", "shop"] {
            self.kubectl(&["create", "namespace", namespace]).success();
        }
        self.kubectl(&["label", "namespace", "shop", "driftlock.dev/mode=enforce"]).success();
        let editors = ["--user", ARGO, "--user=alice", "--group=system:serviceaccounts:shop"];
        let binding = ["create", "rolebinding", "editors", "-n=shop", "--clusterrole=edit"];
        self.kubectl(&[&binding[..], &editors].concat()).success();
        eventually("the first sync", || self.sync("settings", "0").succeeded());
    }

    /// Applies a ConfigMap with one value, as Argo CD would.
    pub fn sync(&self, name: &str, value: &str) -> Output {
        let mut object = manifests::config_map(name);
        object["data"]["a"] = json!(value);
        object["metadata"]["annotations"][TRACKING_ID] =
            json!(format!("shop:/ConfigMap:shop/{name}"));
        let apply =
            ["apply", "--server-side", "--field-manager=argocd-controller", "--validate=false"];
        self.kubectl_on(&[&apply[..], &["-n=shop", "--as", ARGO]].concat(), &object)
    }

    /// Has Alice add a key to a ConfigMap.
    pub fn add_key(&self, name: &str, key: &str) -> Output {
        let patch = json!({"data": {key: "1"}}).to_string();
        self.kubectl(&["patch", "configmap", name, "-n=shop", "--as=alice", "--patch", &patch])
    }

    /// A call that times out may pass. The key is then taken out again, for the next try.
    pub fn denies(&self, key: &str) -> bool {
        let edit = self.add_key("settings", key);
        if edit.succeeded() {
            let removal = json!({"data": {key: null}}).to_string();
            self.kubectl(&["patch", "configmap/settings", "-n=shop", "--patch", &removal])
                .success();
        }
        edit.stderr.contains(&format!("+ data.{key}"))
    }

    pub fn guard_pods(&self) -> Vec<Value> {
        self.get("driftlock", &["pods", GUARD_PODS])["items"].as_array().unwrap().clone()
    }

    pub fn guard_logs(&self) -> String {
        self.kubectl(&["logs", "-n=driftlock", GUARD_PODS, "--tail=-1"]).stdout
    }

    /// Waits until the guard has two ready Pods and no other, and none of them is among `former`.
    pub fn await_guard(&self, former: &[Value]) {
        eventually("two ready replicas", || {
            let pods = self.guard_pods();
            let is_good = |pod: &Value| {
                pod["status"]["containerStatuses"][0]["ready"] == true
                    && pod["metadata"]["deletionTimestamp"].is_null()
                    && former.iter().all(|it| it["metadata"]["uid"] != pod["metadata"]["uid"])
            };
            pods.len() == 2 && pods.iter().all(is_good)
        });
    }
}

impl Drop for NodeCluster {
    fn drop(&mut self) {
        if std::thread::panicking() {
            for args in [["get", "pods", "-A"], ["get", "events", "-A"]] {
                eprintln!("{}", self.kubectl(&args).stdout);
            }
            let logs = self.kubectl(&["logs", "-n=driftlock", GUARD_PODS, "--tail=30"]);
            eprintln!("{}", logs.stdout);
        }
    }
}
