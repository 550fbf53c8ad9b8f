//! Argo CD's API server, repository server and application controller, as processes on loopback.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::support::{
    Certificate, Client, Cluster, Daemon, Guard, Reply, Scratch, User, free_port, manifests, run,
    tool, wait_for, wait_until,
};

/// Where Applications may live besides `argocd`.
pub const TENANT_NAMESPACE: &str = "team";
/// The same API server again, registered as `argocd cluster add` would: with one user for all.
pub const REMOTE: &str = "remote";
const ROOT_PATH: &str = "/argo";

pub struct Argo<'a> {
    pub cluster: &'a Cluster,
    pub namespace: &'a str,
    pub url: String,
    http: reqwest::Client,
    admin_password: String,
    pub admin_token: String,
    /// The flags that give driftlock the read-only account of docs/sources.md.
    api_flags: Vec<String>,
    repo_server: u16,
    processes: Vec<Daemon>,
    folder: Scratch,
}

impl Argo<'static> {
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Argo<'_>> = LazyLock::new(|| {
            let cluster = Cluster::shared();
            cluster.post("/api/v1/namespaces", &json!({"metadata": {"name": "argocd"}})).success();
            let argo = Argo::start(
                cluster,
                "argocd",
                &[User::Argo, User::ArgoUi].map(|it| cluster.user(it)),
            );
            argo.add_cluster(REMOTE, cluster);
            argo
        });
        &SHARED
    }
}

impl<'a> Argo<'a> {
    pub fn start(
        cluster: &'a Cluster,
        namespace: &'a str,
        [controller, server]: &[Client; 2],
    ) -> Self {
        let [port, repo_server] = [free_port(), free_port()];
        configure(cluster, namespace);
        let mut argo = Self {
            cluster,
            namespace,
            admin_password: String::new(),
            url: format!("https://localhost:{port}{ROOT_PATH}"),
            http: cluster.certificate.client(),
            admin_token: String::new(),
            api_flags: Vec::new(),
            repo_server,
            processes: Vec::new(),
            folder: Scratch::new(),
        };
        let redis = free_port();
        let mut cache = Command::new(tool("redis-server"));
        cache.args(["--bind", "127.0.0.1", "--save", "", "--port", &redis.to_string()]);
        (argo.processes).push(Daemon::spawn(cache.current_dir(argo.folder.path())));

        let redis = format!("--redis=127.0.0.1:{redis}");
        let loopback = "--address=127.0.0.1 --metrics-address=127.0.0.1";
        let client = format!(
            "{redis} --repo-server=127.0.0.1:{repo_server} --application-namespaces={TENANT_NAMESPACE}"
        );
        let flags = format!("{redis} {loopback} --port={repo_server}");
        argo.run("argocd-repo-server", controller, &flags);
        let flags = format!("{client} {loopback} --port={port} --rootpath={ROOT_PATH}");
        argo.run("argocd-server", server, &flags);
        argo.log_in();
        argo.run("argocd-application-controller", controller, &client);
        argo
    }

    fn run(&mut self, role: &str, user: &Client, flags: &str) {
        let process = self.spawn(role, user, &format!("{flags} --metrics-port={}", free_port()));
        self.processes.push(process);
    }

    /// It runs until the result is dropped.
    pub fn start_set_controller(&self) -> Daemon {
        let addresses = ["metrics", "probe", "webhook"]
            .map(|it| format!("--{it}-addr=127.0.0.1:{}", free_port()));
        let flags =
            format!("{} --argocd-repo-server=127.0.0.1:{}", addresses.join(" "), self.repo_server);
        self.spawn("argocd-applicationset-controller", &self.cluster.user(User::Argo), &flags)
    }

    fn spawn(&self, role: &str, user: &Client, flags: &str) -> Daemon {
        let home = self.folder.path().join(role);
        std::fs::create_dir(&home).unwrap();
        let kubeconfig = std::fs::read(&user.kubeconfig).unwrap();
        let mut kubeconfig: Value = serde_json::from_slice(&kubeconfig).unwrap();
        kubeconfig["contexts"][0]["context"]["namespace"] = json!(self.namespace);
        std::fs::write(home.join("kubeconfig"), kubeconfig.to_string()).unwrap();
        // The program's name chooses its role, and is its field manager where it names none.
        std::os::unix::fs::symlink(program(), home.join(role)).unwrap();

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
            .arg("--loglevel=warn")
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
        Daemon::spawn(&mut command)
    }

    /// The API server makes its own certificate and the administrator's password.
    fn log_in(&mut self) {
        let (cluster, home, server) =
            (self.cluster, self.namespace, self.processes.last_mut().unwrap());
        let mut secret = |name: &str, key: &str| {
            let path = format!("/api/v1/namespaces/{home}/secrets/{name}");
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
        self.admin_password = password;
        let token = issue(self, "/account/driftlock/token", json!({}));
        self.api_flags = vec![
            format!("--argocd-url={}", self.url),
            format!("--argocd-ca-file={}", self.folder.write("ca.crt", certificate.pem)),
            format!("--argocd-token-file={}", self.folder.write("token", token)),
        ];
    }

    /// Runs `argocd login` as the administrator, and returns its `ARGOCD_CONFIG_DIR`.
    pub fn argocd_login(&self) -> Scratch {
        let folder = Scratch::new();
        std::fs::set_permissions(folder.path(), Permissions::from_mode(0o700)).unwrap();
        let address = self.url.trim_start_matches("https://").trim_end_matches(ROOT_PATH);
        let mut login = Command::new(program());
        login.args(["login", address, "--insecure", "--grpc-web-root-path", ROOT_PATH]);
        login.args(["--username=admin", "--password", &self.admin_password]);
        login.env_clear().env("ARGOCD_BINARY_NAME", "argocd").env("HOME", folder.path());
        run(login.env("ARGOCD_CONFIG_DIR", folder.path())).success();
        folder
    }

    /// An `ARGOCD_CONFIG_DIR` that holds a login with `token`.
    pub fn login_with(&self, token: &str) -> Scratch {
        let address = self.url.trim_start_matches("https://").trim_end_matches(ROOT_PATH);
        let config = json!({
            "current-context": "hub",
            "contexts": [{"name": "hub", "server": address, "user": "hub"}],
            "servers": [{"server": address, "insecure": true, "grpc-web-root-path": ROOT_PATH}],
            "users": [{"name": "hub", "auth-token": token}],
        });
        let folder = Scratch::new();
        let file = folder.write("config", config.to_string());
        std::fs::set_permissions(file, Permissions::from_mode(0o600)).unwrap();
        folder
    }

    /// The token of the account that has nothing but `applications, get`.
    pub fn read_only_token(&self) -> String {
        std::fs::read_to_string(self.folder.join("token")).unwrap()
    }

    /// Registers a cluster as `argocd cluster add` does, and returns the path of its Secret.
    pub fn add_cluster(&self, name: &str, cluster: &Cluster) -> String {
        let login = json!({
            "bearerToken": cluster.user(User::ArgoRemote).token,
            "tlsClientConfig": {"caData": BASE64_STANDARD.encode(&cluster.certificate.pem)},
        });
        let server = cluster.url.replace("127.0.0.1", "localhost");
        let secret = json!({
            "apiVersion": "v1", "kind": "Secret",
            "metadata": {"name": name, "namespace": self.namespace, "labels": {"argocd.argoproj.io/secret-type": "cluster"}},
            "stringData": {"name": name, "server": server, "config": login.to_string()},
        });
        self.cluster.create(&secret).success();
        self.cluster.path_of(&secret)
    }

    /// A build from source tells no version, and only Argo CD 2 leaves its default method unnamed.
    pub fn is_version_2(&self) -> bool {
        self.call("GET", "/settings", &Value::Null).success().get("trackingMethod").is_none()
    }

    /// Merges `data` into `argocd-cm`.
    pub fn set(&self, data: &Value) {
        let path = format!("/api/v1/namespaces/{}/configmaps/argocd-cm", self.namespace);
        self.cluster.merge_patch(&path, &json!({"data": data})).success();
    }

    /// A call to the API as its administrator. `Value::Null` is no body.
    pub fn call(&self, method: &str, path: &str, body: &Value) -> Reply {
        let url = format!("{}/api/v1{path}", self.url);
        let request = self.http.request(method.parse().unwrap(), url);
        let request = request.bearer_auth(&self.admin_token);
        Reply::to(if body.is_null() { request } else { request.json(body) })
    }

    pub fn api_flags<'f>(&'f self, more: &[&'f str]) -> Vec<&'f str> {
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

pub fn program() -> PathBuf {
    std::fs::canonicalize(std::env::var_os("ARGOCD_BIN").expect("ARGOCD_BIN names no program"))
        .unwrap()
}

fn configure(cluster: &Cluster, namespace: &str) {
    for kind in ["Application", "AppProject", "ApplicationSet"] {
        let (mut crd, plural) = (manifests::application_crd(), kind.to_lowercase() + "s");
        crd["metadata"]["name"] = json!(format!("{plural}.argoproj.io"));
        crd["spec"]["names"] = json!({"kind": kind, "plural": plural});
        cluster.install_crd(&crd);
    }
    cluster.post("/api/v1/namespaces", &json!({"metadata": {"name": TENANT_NAMESPACE}})).success();
    for mut object in [
        json!({"kind": "ConfigMap", "metadata": {"name": "argocd-cm"}, "data": {
            "accounts.driftlock": "apiKey",
            "resource.customizations.ignoreDifferences.ConfigMap": "jsonPointers: [/data/ignored-everywhere]",
        }}),
        json!({"kind": "ConfigMap", "metadata": {"name": "argocd-rbac-cm"},
            "data": {"policy.csv": "p, driftlock, applications, get, */*, allow"}}),
        json!({"kind": "Secret", "metadata": {"name": "argocd-secret"}}),
        json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "AppProject", "metadata": {"name": "default"}, "spec": {
            "sourceRepos": ["*"], "sourceNamespaces": [TENANT_NAMESPACE],
            "destinations": [{"server": "*", "namespace": "*"}],
            "clusterResourceWhitelist": [{"group": "*", "kind": "*"}],
        }}),
    ] {
        if object.get("apiVersion").is_none() {
            object["apiVersion"] = json!("v1");
        }
        object["metadata"]["namespace"] = json!(namespace);
        object["metadata"]["labels"]["app.kubernetes.io/part-of"] = json!("argocd");
        cluster.create(&object).success();
    }
}
