//! etcd, kube-apiserver and, on request, kube-controller-manager.

use std::ops::Deref;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Condvar, LazyLock, Mutex};

use serde_json::{Value, json};

use super::client::text;
use super::{Certificate, Client, Daemon, Scratch, free_port, tool, wait_until};

/// The users that every cluster knows. All of them may do anything.
#[derive(Clone, Copy, Debug)]
pub enum User {
    Admin,
    Alice,
    /// Argo CD's application controller.
    Argo,
    /// Argo CD's UI and API.
    ArgoUi,
    /// The one user that Argo CD has on a remote cluster.
    ArgoRemote,
    ControllerManager,
}

impl User {
    const ALL: [Self; 6] = [
        Self::Admin,
        Self::Alice,
        Self::Argo,
        Self::ArgoUi,
        Self::ArgoRemote,
        Self::ControllerManager,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Admin => "admin",
            Self::Alice => "alice@example.com",
            Self::Argo => "system:serviceaccount:argocd:argocd-application-controller",
            Self::ArgoUi => "system:serviceaccount:argocd:argocd-server",
            Self::ArgoRemote => "system:serviceaccount:kube-system:argocd-manager",
            Self::ControllerManager => "system:kube-controller-manager",
        }
    }

    fn groups(self) -> &'static str {
        match self {
            Self::Admin | Self::ControllerManager => "system:masters",
            Self::Alice => "editors",
            Self::Argo | Self::ArgoUi | Self::ArgoRemote => "editors,system:serviceaccounts",
        }
    }

    fn token(self) -> String {
        format!("token-of-{self:?}")
    }
}

#[derive(Default)]
pub struct Options {
    pub controllers: bool,
    pub apiserver_flags: Vec<String>,
}

/// A control plane. It dereferences to the administrator's [`Client`].
pub struct Cluster {
    admin: Client,
    apiserver_flags: Vec<String>,
    controllers: Option<Daemon>,
    apiserver: Mutex<Option<Daemon>>,
    _etcd: Daemon,
    pub certificate: Certificate,
    folder: Scratch,
    turn: Option<Turn>,
}

impl Deref for Cluster {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.admin
    }
}

impl Cluster {
    /// The control plane that the tests of this binary share, a namespace each. It runs no
    /// controllers.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Cluster> = LazyLock::new(|| Cluster::start(Options::default()));
        &SHARED
    }

    /// A control plane for one test that changes cluster-wide state. One exists at a time.
    pub fn private(options: Options) -> Self {
        let turn = Turn::take();
        let mut cluster = Self::start(options);
        cluster.turn = Some(turn);
        cluster
    }

    /// A private control plane with the controller manager.
    pub fn with_controllers() -> Self {
        Self::private(Options { controllers: true, ..Options::default() })
    }

    fn start(options: Options) -> Self {
        let folder = Scratch::new();
        let certificate = Certificate::new(&folder);
        let (etcd, etcd_url) = start_etcd(&folder);
        let port = free_port();
        let tokens =
            User::ALL.map(|u| format!("{},{},{u:?},\"{}\"\n", u.token(), u.name(), u.groups()));
        let mut apiserver_flags = vec![
            format!("--etcd-servers={etcd_url}"),
            format!("--secure-port={port}"),
            format!("--tls-cert-file={}", certificate.file),
            format!("--tls-private-key-file={}", certificate.key_file),
            format!("--token-auth-file={}", folder.write("tokens.csv", tokens.concat())),
            format!("--service-account-key-file={}", certificate.file),
            format!("--service-account-signing-key-file={}", certificate.key_file),
        ];
        apiserver_flags.extend(options.apiserver_flags);
        let admin = Client {
            url: format!("https://127.0.0.1:{port}"),
            token: String::new(),
            kubeconfig: String::new(),
            headers: Vec::new(),
            user_agent: "curl",
            http: certificate.client(),
            cache: folder.join("cache"),
        };
        let mut cluster = Self {
            admin,
            apiserver_flags,
            controllers: None,
            apiserver: Mutex::new(None),
            _etcd: etcd,
            certificate,
            folder,
            turn: None,
        };
        cluster.admin = cluster.user(User::Admin);
        cluster.start_apiserver();
        cluster.authorize_editors();
        cluster.controllers = options.controllers.then(|| cluster.start_controllers());
        cluster
    }

    pub fn start_apiserver(&self) {
        let mut apiserver = Daemon::spawn(
            Command::new(tool("kube-apiserver"))
                .args([
                    "--bind-address=127.0.0.1",
                    "--advertise-address=127.0.0.1",
                    "--endpoint-reconciler-type=none",
                    "--authorization-mode=RBAC",
                    "--allow-privileged",
                    "--service-account-issuer=https://kubernetes.default.svc",
                    "--service-cluster-ip-range=10.96.0.0/16",
                ])
                .args(&self.apiserver_flags),
        );
        apiserver.wait_until("the API server", || self.get("/readyz").succeeded());
        *self.apiserver.lock().unwrap() = Some(apiserver);
    }

    /// Kills the API server; etcd keeps the data.
    pub fn stop_apiserver(&self) {
        assert!(self.turn.is_some(), "other tests are using the shared API server");
        *self.apiserver.lock().unwrap() = None;
    }

    fn authorize_editors(&self) {
        self.create(&json!({
            "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding",
            "metadata": {"name": "editors"},
            "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"kind": "Group", "name": "editors"}],
        }))
        .success();
        let alice = self.user(User::Alice);
        wait_until("the editors' rights", || alice.get("/api/v1/namespaces").succeeded());
    }

    fn start_controllers(&self) -> Daemon {
        let mut controllers = Daemon::spawn(Command::new(tool("kube-controller-manager")).args([
            "--secure-port=0",
            "--leader-elect=false",
            "--use-service-account-credentials",
            &format!("--kubeconfig={}", self.user(User::ControllerManager).kubeconfig),
            &format!("--service-account-private-key-file={}", self.certificate.key_file),
            &format!("--root-ca-file={}", self.certificate.file),
        ]));
        let account = "/api/v1/namespaces/default/serviceaccounts/default";
        controllers.wait_until("the controllers", || self.get(account).succeeded());
        controllers
    }

    /// Creates a namespace whose name starts with `stem` and is no part of another's.
    pub fn namespace(&self, stem: &str) -> String {
        self.labelled_namespace(stem, &json!({}))
    }

    pub fn namespace_in_mode(&self, stem: &str, mode: &str) -> String {
        self.labelled_namespace(stem, &json!({"driftlock.dev/mode": mode}))
    }

    pub fn labelled_namespace(&self, stem: &str, labels: &Value) -> String {
        let name = unique(stem);
        self.post("/api/v1/namespaces", &json!({"metadata": {"name": name, "labels": labels}}))
            .success();
        name
    }

    pub fn user(&self, user: User) -> Client {
        self.client(&json!({"token": user.token()}), Vec::new())
    }

    /// Any user. With the group `editors` it may do anything; without, what RBAC grants it.
    pub fn impersonate(&self, name: &str, groups: &[&str]) -> Client {
        let mut headers = vec![("impersonate-user", name.to_owned())];
        headers.extend(groups.iter().map(|group| ("impersonate-group", (*group).to_owned())));
        self.client(
            &json!({"token": User::Admin.token(), "as": name, "as-groups": groups}),
            headers,
        )
    }

    /// A service account, created if need be, with a real token and what RBAC grants it.
    pub fn service_account(&self, namespace: &str, name: &str) -> Client {
        let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"namespace": namespace, "name": name}});
        self.apply("test", &account).success();
        let issued =
            self.post(&format!("{}/token", self.path_of(&account)), &json!({"spec": {}})).success();
        self.client(&json!({"token": issued["status"]["token"]}), Vec::new())
    }

    /// The same with the token of a Deployment's Pod, which is named after the account and runs `image`.
    pub fn pod(&self, namespace: &str, name: &str, image: &str) -> Client {
        let owner =
            json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": name, "uid": name});
        self.pod_of(&[owner], namespace, name, image)
    }

    /// The same for a Pod with these `owners`.
    pub fn pod_of(&self, owners: &[Value], namespace: &str, name: &str, image: &str) -> Client {
        self.service_account(namespace, name);
        let spec =
            json!({"serviceAccountName": name, "containers": [{"name": "main", "image": image}]});
        let pod = json!({"metadata": {"name": name, "ownerReferences": owners}, "spec": spec});
        let pods = format!("/api/v1/namespaces/{namespace}/pods");
        wait_until("the Pod", || self.post(&pods, &pod).succeeded());
        let request =
            json!({"spec": {"boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": name}}});
        let issued = self.post(
            &format!("/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token"),
            &request,
        );
        self.client(&json!({"token": issued.success()["status"]["token"]}), Vec::new())
    }

    /// Gives `user` the `rules` of a role in `namespace`, or in all if that is empty.
    pub fn grant(&self, user: &str, namespace: &str, rules: &Value) {
        let (name, role) =
            (unique("grant"), if namespace.is_empty() { "ClusterRole" } else { "Role" });
        let object = |kind: String| json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": kind, "metadata": {"name": name, "namespace": namespace}});
        let (mut granted, mut binding) =
            (object(role.to_owned()), object(format!("{role}Binding")));
        granted["rules"] = rules.clone();
        binding["roleRef"] = json!({"kind": role, "name": name});
        binding["subjects"] = json!([{"kind": "User", "name": user}]);
        self.create(&granted).success();
        self.create(&binding).success();
        let first = |key: &str| &rules[0][key][0];
        let (resource, subresource) =
            text(first("resources")).split_once('/').unwrap_or((text(first("resources")), ""));
        let right = json!({"namespace": namespace, "group": first("apiGroups"), "resource": resource, "subresource": subresource, "verb": first("verbs")});
        let review = json!({"spec": {"user": user, "resourceAttributes": right}});
        wait_until("the role", || {
            self.post("/apis/authorization.k8s.io/v1/subjectaccessreviews", &review).success()["status"]
                ["allowed"]
                == true
        });
    }

    fn client(&self, login: &Value, headers: Vec<(&'static str, String)>) -> Client {
        let name = unique("context");
        let kubeconfig = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": name,
            "clusters": [{"name": name, "cluster": {"server": self.url, "certificate-authority": self.certificate.file}}],
            "users": [{"name": name, "user": login}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        });
        Client {
            token: text(&login["token"]).to_owned(),
            kubeconfig: self.folder.write(&name, kubeconfig.to_string()),
            headers,
            ..self.admin.clone()
        }
    }
}

fn start_etcd(folder: &Scratch) -> (Daemon, String) {
    let [clients, peers] =
        [free_port(), free_port()].map(|port| format!("http://127.0.0.1:{port}"));
    let mut etcd = Daemon::spawn(Command::new(tool("etcd")).args([
        format!("--data-dir={}", folder.join("etcd")),
        format!("--listen-client-urls={clients}"),
        format!("--advertise-client-urls={clients}"),
        format!("--listen-peer-urls={peers}"),
        format!("--initial-advertise-peer-urls={peers}"),
        format!("--initial-cluster=default={peers}"),
        "--unsafe-no-fsync".to_owned(),
    ]));
    etcd.wait_until("etcd", || super::http_get(&format!("{clients}/health")).succeeded());
    (etcd, clients)
}

pub(super) fn unique(stem: &str) -> String {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    format!("{stem}-{:04}", NEXT.fetch_add(1, Ordering::Relaxed))
}

/// The right to run a private control plane: several at once would starve a small machine.
struct Turn;

static TURN_TAKEN: Mutex<bool> = Mutex::new(false);
static TURN_OVER: Condvar = Condvar::new();

impl Turn {
    fn take() -> Self {
        *TURN_OVER.wait_while(TURN_TAKEN.lock().unwrap(), |taken| *taken).unwrap() = true;
        Self
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        *TURN_TAKEN.lock().unwrap() = false;
        TURN_OVER.notify_one();
    }
}
