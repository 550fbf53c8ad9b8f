//! An Application, driven as a user of Argo CD's UI would.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::argo::Argo;
use crate::support::{Reply, Repo, wait_for};

/// A way for Argo CD to sync and to diff.
#[derive(Clone, Copy)]
pub struct Mode {
    pub name: &'static str,
    pub sync_option: Option<&'static str>,
    pub server_side_diff: bool,
}

impl Mode {
    pub const DEFAULT: Self = Self::new("client", None, false);
    pub const ALL: [Self; 5] = [
        Self::DEFAULT,
        Self::new("client-ssd", None, true),
        Self::new("server", Some("ServerSideApply=true"), false),
        Self::new("server-ssd", Some("ServerSideApply=true"), true),
        Self::new("replace", Some("Replace=true"), false),
    ];

    const fn new(name: &'static str, sync_option: Option<&'static str>, ssd: bool) -> Self {
        Self { name, sync_option, server_side_diff: ssd }
    }

    /// What sets it in an Application.
    pub fn fields(self) -> Value {
        let compare = format!("ServerSideDiff={}", self.server_side_diff);
        // No garbage collector runs here to finish a deletion in the foreground.
        let options = [Some("PrunePropagationPolicy=background"), self.sync_option];
        let options: Vec<_> = options.into_iter().flatten().collect();
        json!({
            "metadata": {"annotations": {"argocd.argoproj.io/compare-options": compare}},
            "spec": {"syncPolicy": {"syncOptions": options}},
        })
    }
}

/// Dropping it deletes the Application, and leaves its objects.
pub struct Application<'a> {
    argo: &'a Argo<'a>,
    pub name: String,
    /// The destination.
    pub namespace: String,
    pub mode: Mode,
    home: String,
}

impl<'a> Application<'a> {
    /// It deploys the directory `directory` of `repo`, unless `fields` say otherwise.
    pub fn create(
        namespace: &str,
        repo: &Repo,
        directory: &str,
        mode: Mode,
        fields: &Value,
    ) -> Self {
        Self::create_in(Argo::shared(), namespace, repo, directory, mode, fields)
    }

    pub fn create_in(
        argo: &'a Argo<'a>,
        namespace: &str,
        repo: &Repo,
        directory: &str,
        mode: Mode,
        fields: &Value,
    ) -> Self {
        let name = format!("{namespace}-{directory}");
        let mut application = json!({
            "apiVersion": "argoproj.io/v1alpha1", "kind": "Application",
            "metadata": {"name": name, "namespace": argo.namespace},
            "spec": {
                "project": "default",
                "source": {"repoURL": repo.url(), "path": directory, "targetRevision": "main"},
                "destination": {"name": "in-cluster", "namespace": namespace},
            },
        });
        json_patch::merge(&mut application, &mode.fields());
        json_patch::merge(&mut application, fields);
        argo.cluster.create(&application).success();
        Self {
            home: application["metadata"]["namespace"].as_str().unwrap().to_owned(),
            name: application["metadata"]["name"].as_str().unwrap().to_owned(),
            namespace: namespace.to_owned(),
            argo,
            mode,
        }
    }

    /// One for each mode, each with the directory of the mode's name.
    pub fn in_each_mode(namespace: &str, repo: &Repo, fields: &Value) -> [Self; 5] {
        Mode::ALL.map(|mode| Self::create(namespace, repo, mode.name, mode, fields))
    }

    pub fn qualified_name(&self) -> String {
        format!("{}/{}", self.home, self.name)
    }

    fn path(&self) -> String {
        let (home, name) = (&self.home, &self.name);
        format!("/apis/argoproj.io/v1alpha1/namespaces/{home}/applications/{name}")
    }

    /// `route` ends in `?` or `&`.
    pub fn call(&self, method: &str, route: &str, body: &Value) -> Reply {
        let path = format!("/applications/{}{route}appNamespace={}", self.name, self.home);
        self.argo.call(method, &path, body)
    }

    pub fn get(&self) -> Value {
        self.argo.cluster.get(&self.path()).success()
    }

    pub fn change(&self, patch: &Value) {
        self.argo.cluster.merge_patch(&self.path(), patch).success();
    }

    /// Polls the Application. Argo CD's controller writes its own patches back into its cache, and
    /// can so lose a newer write until the next one. Hence a write every few seconds.
    #[track_caller]
    pub fn wait_for<T>(&self, what: &str, probe: impl Fn(Value) -> Option<T>) -> T {
        let mut nudged = Instant::now();
        wait_for(&format!("{what} of {}", self.name), || {
            if nudged.elapsed() > Duration::from_secs(5) {
                nudged = Instant::now();
                self.change(
                    &json!({"metadata": {"annotations": {"nudged": format!("{nudged:?}")}}}),
                );
            }
            probe(self.get())
        })
    }

    /// Its status, after a new comparison with the head of its branch.
    pub fn refresh(&self) -> Value {
        const REFRESH: &str = "argocd.argoproj.io/refresh";
        self.change(&json!({"metadata": {"annotations": {REFRESH: "normal"}}}));
        self.wait_for("a refresh", |mut live| {
            let is_done = live["metadata"]["annotations"].get(REFRESH).is_none();
            is_done.then(|| live["status"].take())
        })
    }

    /// The kinds of the objects that Argo CD calls `OutOfSync`, sorted.
    #[track_caller]
    pub fn out_of_sync(&self) -> Vec<String> {
        let status = self.refresh();
        assert_ne!(status["sync"]["status"], "Unknown", "{}", status["conditions"]);
        let resources = status["resources"].as_array().unwrap().iter();
        let mut kinds: Vec<_> = (resources.filter(|it| it["status"] == "OutOfSync"))
            .map(|it| it["kind"].as_str().unwrap().to_owned())
            .collect();
        kinds.sort();
        kinds
    }

    /// Argo CD learns of a write from its watch, a moment after it.
    #[track_caller]
    pub fn wait_for_out_of_sync(&self, kinds: &[&str]) {
        let what = format!("just {kinds:?} of {} to be OutOfSync", self.name);
        wait_for(&what, || (self.out_of_sync() == kinds).then_some(()));
    }

    /// The two sides of the diff that the UI shows for an object, bookkeeping aside: live, and after a sync.
    pub fn diff(&self, kind: &str) -> [String; 2] {
        let route = format!("/managed-resources?kind={kind}&");
        let item = self.call("GET", &route, &Value::Null).success()["items"][0].take();
        ["normalizedLiveState", "predictedLiveState"].map(|side| {
            let mut object: Value = serde_json::from_str(item[side].as_str().unwrap()).unwrap();
            let metadata = &mut object["metadata"];
            metadata["managedFields"].take();
            metadata["annotations"]["kubectl.kubernetes.io/last-applied-configuration"].take();
            object.to_string()
        })
    }

    /// What "edit live manifest" sends.
    pub fn edit_in_ui(&self, object: &Value, patch: &Value) -> Reply {
        let api_version = object["apiVersion"].as_str().unwrap();
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let route = format!(
            "/resource?namespace={}&resourceName={}&kind={}&group={group}&version={version}&patchType=application/merge-patch%2Bjson&",
            self.namespace,
            object["metadata"]["name"].as_str().unwrap(),
            object["kind"].as_str().unwrap(),
        );
        self.call("POST", &route, &json!(patch.to_string()))
    }

    /// The API path of one of its objects.
    pub fn path_of(&self, manifest: &Value) -> String {
        let mut object = manifest.clone();
        object["metadata"]["namespace"] = json!(self.namespace);
        self.argo.cluster.path_of(&object)
    }

    pub fn live(&self, manifest: &Value) -> Value {
        self.argo.cluster.get(&self.path_of(manifest)).success()
    }
}

impl Drop for Application<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let status = &self.argo.cluster.get(&self.path()).json()["status"];
            let (sync, conditions) = (&status["resources"], &status["conditions"]);
            eprintln!("{}: {sync} {conditions}", self.name);
            let logs = self.argo.logs();
            (logs.lines().filter(|line| line.contains(&self.name)))
                .for_each(|it| eprintln!("{it}"));
        }
        self.argo.cluster.delete(&self.path());
    }
}

/// Syncs them side by side, with pruning, and asserts that each succeeds and is then Synced.
#[track_caller]
pub fn sync(applications: &[Application<'_>]) {
    sync_once(applications);
    for application in applications {
        application.wait_for_out_of_sync(&[]);
    }
}

/// For manifests that Argo CD may call `OutOfSync` even after a sync.
#[track_caller]
pub fn sync_once(applications: &[Application<'_>]) {
    for application in applications {
        application.refresh();
        let request = json!({"prune": true, "appNamespace": application.home});
        application.call("POST", "/sync?", &request).success();
    }
    for application in applications {
        let state = application.wait_for("the end of a sync", |mut live| {
            (live.get("operation").is_none()).then(|| live["status"]["operationState"].take())
        });
        assert_eq!(state["phase"], "Succeeded", "{state:#}");
    }
}
