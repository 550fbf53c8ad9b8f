//! Argo CD's API server, repository server and application controller, as processes on loopback.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::support::{
    Certificate, Cluster, Daemon, Guard, Reply, Scratch, User, free_port, manifests, tool,
    wait_for, wait_until,
};

/// Where Applications may live besides `argocd`.
pub const TENANT_NAMESPACE: &str = "team";
/// The same API server again, registered as `argocd cluster add` would: with one user for all.
pub const REMOTE: &str = "remote";
const ROOT_PATH: &str = "/argo";

pub struct Argo {
    pub cluster: &'static Cluster,
    url: String,
    http: reqwest::Client,
    admin_token: String,
    /// The flags that give driftlock the read-only account of docs/sources.md.
    api_flags: Vec<String>,
    processes: Vec<Daemon>,
    folder: Scratch,
}

impl Argo {
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Argo> = LazyLock::new(Argo::start);
        &SHARED
    }

    fn start() -> Self {
        let (cluster, port) = (Cluster::shared(), free_port());
        configure(cluster);
        let mut argo = Self {
            cluster,
            url: format!("https://localhost:{port}{ROOT_PATH}"),
            http: cluster.certificate.client(),
            admin_token: String::new(),
            api_flags: Vec::new(),
            processes: Vec::new(),
            folder: Scratch::new(),
        };
        let [redis, repo_server] = [free_port(), free_port()];
        let mut cache = Command::new(tool("redis-server"));
        cache.args(["--bind", "127.0.0.1", "--save", "", "--port", &redis.to_string()]);
        (argo.processes).push(Daemon::spawn(cache.current_dir(argo.folder.path())));

        let redis = format!("--redis=127.0.0.1:{redis}");
        let loopback = "--address=127.0.0.1 --metrics-address=127.0.0.1";
        let client = format!(
            "{redis} --repo-server=127.0.0.1:{repo_server} --application-namespaces={TENANT_NAMESPACE}"
        );
        let flags = format!("{redis} {loopback} --port={repo_server}");
        argo.run("argocd-repo-server", User::Argo, &flags);
        let flags = format!("{client} {loopback} --port={port} --rootpath={ROOT_PATH}");
        argo.run("argocd-server", User::ArgoUi, &flags);
        argo.log_in();
        argo.run("argocd-application-controller", User::Argo, &client);
        argo
    }

    fn run(&mut self, role: &str, user: User, flags: &str) {
        let home = self.folder.path().join(role);
        std::fs::create_dir(&home).unwrap();
        let kubeconfig = std::fs::read(self.cluster.user(user).kubeconfig).unwrap();
        let mut kubeconfig: Value = serde_json::from_slice(&kubeconfig).unwrap();
        kubeconfig["contexts"][0]["context"]["namespace"] = json!("argocd");
        std::fs::write(home.join("kubeconfig"), kubeconfig.to_string()).unwrap();
        // The program's name chooses its role, and is its field manager where it names none.
        let program = std::env::var_os("ARGOCD_BIN").expect("ARGOCD_BIN names no program");
        std::os::unix::fs::symlink(std::fs::canonicalize(program).unwrap(), home.join(role))
            .unwrap();

        // A script of its image, which prints nothing for a commit that is not signed.
        let verifier = home.join("git-verify-wrapper.sh");
        std::fs::write(&verifier, "#!/bin/sh\n").unwrap();
        std::fs::set_permissions(verifier, Permissions::from_mode(0o755)).unwrap();

        let tools = ["helm", "kustomize", "git"].map(|name| tool(name).with_file_name(""));
        let path = std::env::var_os("PATH").unwrap_or_default();
        let path = std::env::split_paths(&path).chain(tools).chain([home.clone()]);
        let mut command = Command::new(home.join(role));
        command
            .args(flags.split(' '))
            .args(["--loglevel=warn", &format!("--metrics-port={}", free_port())])
            .env_clear()
            .env("PATH", std::env::join_paths(path).unwrap())
            .env("KUBECONFIG", home.join("kubeconfig"))
            .env("ARGOCD_ASK_PASS_SOCK", home.join("ask-pass"))
            .envs([("ARGOCD_FAKE_IN_CLUSTER", "true"), ("ARGOCD_GPG_ENABLED", "false")]);
        for name in [
            "HOME",
            "TMPDIR",
            "ARGOCD_TLS_DATA_PATH",
            "ARGOCD_SSH_DATA_PATH",
            "ARGOCD_GNUPGHOME",
            "ARGOCD_GPG_DATA_PATH",
            "ARGOCD_PLUGINSOCKFILEPATH",
        ] {
            let folder = home.join(name.to_lowercase());
            std::fs::create_dir(&folder).unwrap();
            command.env(name, folder);
        }
        self.processes.push(Daemon::spawn(&mut command));
    }

    /// The API server makes its own certificate and the administrator's password.
    fn log_in(&mut self) {
        let (cluster, server) = (self.cluster, self.processes.last_mut().unwrap());
        let mut secret = |name: &str, key: &str| {
            let path = format!("/api/v1/namespaces/argocd/secrets/{name}");
            let read = || cluster.get(&path).json()["data"][key].as_str().map(str::to_owned);
            server.wait_until(name, || read().is_some());
            String::from_utf8(BASE64_STANDARD.decode(read().unwrap()).unwrap()).unwrap()
        };
        let password = secret("argocd-initial-admin-secret", "password");
        let certificate = Certificate {
            pem: secret("argocd-secret", "tls.crt"),
            ..Certificate::new(&self.folder)
        };
        self.http = certificate.client();
        let issue = |argo: &Self, path, body: Value| {
            let reply = wait_for("a token", || {
                Some(argo.call("POST", path, &body)).filter(Reply::succeeded)
            });
            reply.json()["token"].as_str().unwrap().to_owned()
        };
        let login = json!({"username": "admin", "password": password});
        self.admin_token = issue(self, "/session", login);
        let token = issue(self, "/account/driftlock/token", json!({}));
        self.api_flags = vec![
            format!("--argocd-url={}", self.url),
            format!("--argocd-ca-file={}", self.folder.write("ca.crt", certificate.pem)),
            format!("--argocd-token-file={}", self.folder.write("token", token)),
        ];
    }

    /// A call to the API as its administrator. `Value::Null` is no body.
    pub fn call(&self, method: &str, path: &str, body: &Value) -> Reply {
        let url = format!("{}/api/v1{path}", self.url);
        let request = self.http.request(method.parse().unwrap(), url);
        let request = request.bearer_auth(&self.admin_token);
        Reply::to(if body.is_null() { request } else { request.json(body) })
    }

    pub fn api_flags<'a>(&'a self, more: &[&'a str]) -> Vec<&'a str> {
        let own = self.api_flags.iter().map(String::as_str);
        own.chain(more.iter().copied()).collect()
    }

    /// A guard for one namespace. It fails closed, so that what passes has been judged.
    pub fn guard(&self, namespace: &str, flags: &[&str]) -> Guard {
        let guard = Guard::start(self.cluster, flags);
        let strict = ["webhook.failurePolicy=Fail", "webhook.timeoutSeconds=30"];
        guard.register_with(Some(namespace), &strict);
        guard
    }

    /// Runs `work` while the application controller stands still.
    pub fn with_controller_paused(&self, work: impl FnOnce() + std::panic::UnwindSafe) {
        let controller = self.processes.last().unwrap();
        controller.signal("STOP");
        let outcome = std::panic::catch_unwind(work);
        controller.signal("CONT");
        outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    }

    pub fn logs(&self) -> String {
        self.processes.iter().map(Daemon::stderr).collect()
    }
}

/// Waits until a guard with a source holds each Application's present baseline.
pub fn wait_for_baselines(guard: &Guard) {
    wait_until("the baselines", || {
        let count = |state| guard.metric("driftlock_baselines", &[("state", state)]);
        count("current") > 0.0 && count("missing") + count("stale") < 1.0
    });
}

fn configure(cluster: &Cluster) {
    for kind in ["Application", "AppProject", "ApplicationSet"] {
        let (mut crd, plural) = (manifests::application_crd(), kind.to_lowercase() + "s");
        crd["metadata"]["name"] = json!(format!("{plural}.argoproj.io"));
        crd["spec"]["names"] = json!({"kind": kind, "plural": plural});
        cluster.install_crd(&crd);
    }
    for name in ["argocd", TENANT_NAMESPACE] {
        let namespace = json!({"metadata": {"name": name}});
        cluster.post("/api/v1/namespaces", &namespace).success();
    }
    let login = json!({
        "bearerToken": cluster.user(User::ArgoRemote).token,
        "tlsClientConfig": {"caData": BASE64_STANDARD.encode(&cluster.certificate.pem)},
    });
    let server = cluster.url.replace("127.0.0.1", "localhost");
    for mut object in [
        json!({"kind": "ConfigMap", "metadata": {"name": "argocd-cm"}, "data": {
            "accounts.driftlock": "apiKey",
            "resource.customizations.ignoreDifferences.ConfigMap": "jsonPointers: [/data/ignored-everywhere]",
        }}),
        json!({"kind": "ConfigMap", "metadata": {"name": "argocd-rbac-cm"},
            "data": {"policy.csv": "p, driftlock, applications, get, */*, allow"}}),
        json!({"kind": "Secret", "metadata": {"name": "argocd-secret"}}),
        json!({"kind": "Secret", "metadata": {"name": REMOTE, "labels": {"argocd.argoproj.io/secret-type": "cluster"}},
            "stringData": {"name": REMOTE, "server": server, "config": login.to_string()}}),
        json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "AppProject", "metadata": {"name": "default"}, "spec": {
            "sourceRepos": ["*"], "sourceNamespaces": [TENANT_NAMESPACE],
            "destinations": [{"server": "*", "namespace": "*"}],
            "clusterResourceWhitelist": [{"group": "*", "kind": "*"}],
        }}),
    ] {
        if object.get("apiVersion").is_none() {
            object["apiVersion"] = json!("v1");
        }
        object["metadata"]["namespace"] = json!("argocd");
        object["metadata"]["labels"]["app.kubernetes.io/part-of"] = json!("argocd");
        cluster.create(&object).success();
    }
}
