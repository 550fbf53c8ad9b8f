//! The chart on a private cluster, with local processes for its Pods.

use std::path::Path;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::balancer::Balancer;
use crate::support::{
    App, Client, Cluster, Daemon, Options, Output, Reply, SyncMode, User, free_port, helm_template,
    http_get, manifests, repository, run, tool, wait_until,
};

pub const SECRET: &str = "/api/v1/namespaces/driftlock/secrets/driftlock-certificates";
pub const CONFIGURATIONS: [&str; 2] = [
    "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations",
    "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations",
];
/// No call may pass unjudged, and none may fail only because the machine is busy.
pub const FAIL_CLOSED: [&str; 2] = ["webhook.failurePolicy=Fail", "webhook.timeoutSeconds=30"];

pub struct Release {
    pub cluster: Cluster,
    pub balancer: Balancer,
    /// It has synced the Deployment `web` into a namespace without a mode.
    pub app: App,
    pub alice: Client,
    pub web: String,
}

pub struct Replica {
    pub process: Daemon,
    pub port: u16,
    metrics_port: u16,
}

impl Release {
    /// A cluster with an application, and nothing of the chart yet.
    pub fn prepare() -> Self {
        let cluster = Cluster::private(Options::default());
        let namespace = std::fs::read_to_string(repository("deploy/namespace.yaml")).unwrap();
        cluster.create(&manifests::from_yaml(&namespace)[0]).success();
        let app = App::new(&cluster, &cluster.namespace("shop"), SyncMode::Client);
        let web = manifests::deployment("web");
        app.sync(std::slice::from_ref(&web));
        Self {
            balancer: Balancer::start(),
            alice: cluster.user(User::Alice),
            web: app.path_of(&web),
            app,
            cluster,
        }
    }

    /// Has the API server call through the chart's Service, as in production: over HTTP/1.1, and
    /// expecting the Service's name in the certificate. That name leads to the balancer.
    pub fn behind_service(values: &[&str]) -> Self {
        let release = Self::prepare();
        for mut object in helm_template(values) {
            if object["kind"] == "Service" {
                object["spec"] = json!({"type": "ExternalName", "externalName": "localhost"});
            }
            for webhook in
                object.get_mut("webhooks").and_then(Value::as_array_mut).into_iter().flatten()
            {
                webhook["clientConfig"]["service"]["port"] = json!(release.balancer.port);
            }
            release.cluster.apply("helm", &object).success();
        }
        release
    }

    /// Runs `helm install` or `helm upgrade`, with the balancer's URL for the webhooks.
    pub fn helm_deploy(&self, verb: &str, values: &[&str]) -> String {
        self.helm_deploy_from(&repository("charts/driftlock"), verb, values)
    }

    pub fn helm_deploy_from(&self, chart: &Path, verb: &str, values: &[&str]) -> String {
        let url = format!("webhook.url=https://127.0.0.1:{}", self.balancer.port);
        let mut args = vec![verb, "driftlock", chart.to_str().unwrap(), "--set", &url];
        args.extend(values.iter().flat_map(|value| ["--set", value]));
        self.helm(&args).success()
    }

    pub fn helm(&self, args: &[&str]) -> Output {
        let mut helm = Command::new(tool("helm"));
        helm.args(["--namespace=driftlock", "--kubeconfig", &self.cluster.kubeconfig]);
        run(helm.env("KUBECACHEDIR", format!("{}.cache", self.cluster.kubeconfig)).args(args))
    }

    pub fn account(&self) -> Client {
        self.cluster.service_account("driftlock", "driftlock")
    }

    /// Runs the Deployment's command line as its service account. Only the addresses differ, and
    /// `flags` have to name what it would mount.
    pub fn spawn(&self, flags: &[&str]) -> Replica {
        self.spawn_with(Client::driftlock_command, flags)
    }

    pub fn spawn_with(&self, program: fn(&Client, &[&str]) -> Command, flags: &[&str]) -> Replica {
        let path = "/apis/apps/v1/namespaces/driftlock/deployments/driftlock";
        let deployment = self.cluster.get(path).success();
        let args = deployment["spec"]["template"]["spec"]["containers"][0]["args"].as_array();
        let args = args.unwrap().iter().map(|arg| arg.as_str().unwrap());
        let args: Vec<_> = args
            .filter(|arg| !arg.contains("listen=") && !arg.contains("=/etc/driftlock/tls/"))
            .collect();
        let (port, metrics_port) = (free_port(), free_port());
        let mut serve = program(&self.account(), &args);
        serve.arg(format!("--listen=127.0.0.1:{port}"));
        serve.arg(format!("--metrics-listen=127.0.0.1:{metrics_port}"));
        let process = Daemon::spawn(serve.args(flags));
        self.balancer.add(port, metrics_port);
        Replica { process, port, metrics_port }
    }

    pub fn start(&self, flags: &[&str]) -> Replica {
        let mut replica = self.spawn(flags);
        self.await_ready(&mut replica);
        replica
    }

    pub fn await_ready(&self, replica: &mut Replica) {
        let port = replica.port;
        (replica.process).wait_until("the replica", || self.balancer.sends_to(port));
    }

    pub fn set_mode(&self, mode: &str) {
        let path = format!("/api/v1/namespaces/{}", self.app.namespace);
        let label = json!({"metadata": {"labels": {"driftlock.dev/mode": mode}}});
        self.cluster.merge_patch(&path, &label).success();
    }

    /// A dry run of an edit that Argo CD would not notice.
    pub fn try_hidden_edit(&self) -> Reply {
        let path = format!("{}?dryRun=All", self.web);
        (self.alice).strategic_patch(&path, &manifests::set_env("DEBUG", "1"))
    }

    #[track_caller]
    pub fn await_denial(&self) {
        wait_until("a denial", || is_denial(&self.try_hidden_edit()));
    }

    /// The PEM in the `caBundle` of each configuration.
    pub fn bundles(&self) -> [String; 2] {
        CONFIGURATIONS.map(|path| {
            let configuration = self.cluster.get(&format!("{path}/driftlock")).success();
            decoded(&configuration["webhooks"][0]["clientConfig"]["caBundle"])
        })
    }
}

pub fn is_denial(reply: &Reply) -> bool {
    reply.status == 403 && reply.text.contains("env[name=DEBUG]")
}

pub fn decoded(base64: &Value) -> String {
    let bytes = BASE64_STANDARD.decode(base64.as_str().unwrap_or_default());
    String::from_utf8(bytes.unwrap()).unwrap()
}

impl Replica {
    /// Asks for `/readyz`, `/healthz` or `/metrics`.
    pub fn get(&self, route: &str) -> Reply {
        http_get(&format!("http://127.0.0.1:{}{route}", self.metrics_port))
    }

    /// Waits until `/readyz` fails with `cause`.
    #[track_caller]
    pub fn await_unready(&self, cause: &str) {
        wait_until(cause, || {
            let reply = self.get("/readyz");
            reply.status == 503 && reply.text.contains(cause)
        });
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("A replica's log:\n{}", self.process.stderr());
        }
    }
}
