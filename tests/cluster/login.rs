//! The commands use the login that the `argocd` program has stored, and only where it belongs.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tungstenite::handshake::derive_accept_key;
use tungstenite::protocol::{Role, WebSocket};

use crate::support::manifests::{application_crd, config_map};
use crate::support::remote::{Call, Remote, respond};
use crate::support::{App, Certificate, Cluster, Output, Scratch, SyncMode, run, run_with_input};

const TOKEN: &str = "the-secret-token";
const COMMIT: &str = "5c65e81aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa";

/// A synced `ConfigMap`, and the Application that a hub has of it.
struct Shop {
    cluster: &'static Cluster,
    app: App,
    application: Value,
    folder: Scratch,
}

impl Shop {
    fn new() -> Self {
        let cluster = Cluster::shared();
        cluster.install_crd(&application_crd());
        let app = App::new(cluster, &cluster.namespace("login"), SyncMode::Client);
        app.sync(&[config_map("settings")]);
        let source = json!({"repoURL": "https://git.example.com/shop.git", "path": "."});
        let destination = json!({"name": app.name, "namespace": app.name});
        let application = json!({
            "apiVersion": "argoproj.io/v1alpha1", "kind": "Application",
            "metadata": {"name": app.name, "namespace": "argocd"},
            "spec": {"source": source, "destination": destination},
            "status": {
                "resources": [{"kind": "ConfigMap", "namespace": app.name, "name": "settings"}],
                "sync": {"status": "Synced", "revision": COMMIT, "comparedTo": {"source": source, "destination": destination}},
            },
        });
        Self { cluster, app, application, folder: Scratch::new() }
    }

    /// Argo CD's API below `root`. With another `uid`, it manages a cluster that only looks the same.
    fn api(
        &self,
        root: &'static str,
        uid: Option<&str>,
    ) -> impl Fn(Call) -> http::Response<axum::body::Body> + use<> {
        let (application, manifest) =
            (self.application.clone(), self.app.marked(&config_map("settings")));
        let mut node = application["status"]["resources"][0].clone();
        node["uid"] =
            uid.map_or_else(|| self.app.live(&manifest)["metadata"]["uid"].take(), Value::from);
        move |call| {
            if call.authorization != format!("Bearer {TOKEN}") {
                return respond(401, "");
            }
            let route = call.path.strip_prefix(&format!("{root}/api/v1/")).unwrap_or_default();
            let answer = match route.rsplit('/').next().unwrap() {
                "settings" => {
                    json!({"appLabelKey": "app.kubernetes.io/instance", "controllerNamespace": "argocd"})
                }
                "userinfo" => json!({"loggedIn": true}),
                "applications" => json!({"items": [application]}),
                "resource-tree" => json!({"nodes": [node]}),
                "managed-resources" => json!({"items": [{"targetState": manifest.to_string()}]}),
                _ => return respond(404, ""),
            };
            respond(200, answer.to_string())
        }
    }

    /// Writes `argocd`'s config file. The first server is the current context's.
    fn log_in(&self, servers: &[Value]) {
        let names = || servers.iter().map(|it| &it["server"]);
        let config = json!({
            "current-context": servers[0]["server"],
            "contexts": Vec::from_iter(names().map(|it| json!({"name": it, "server": it, "user": it}))),
            "servers": servers,
            "users": Vec::from_iter(names().map(|it| json!({"name": it, "auth-token": TOKEN}))),
        });
        self.folder.write("config", config.to_string());
    }

    fn scan(&self, flags: &[&str]) -> Command {
        let args = [&["scan", "configmaps", "-n", &self.app.namespace], flags].concat();
        let mut command = self.cluster.driftlock_command(&args);
        command.env("ARGOCD_CONFIG_DIR", self.folder.path());
        command
    }
}

fn address(remote: &Remote) -> &str {
    remote.url.split_once("://").unwrap().1
}

fn plain(remote: &Remote) -> Value {
    json!({"server": address(remote), "plain-text": true})
}

#[track_caller]
fn first_line(output: Output) -> String {
    assert!(!format!("{output:?}").contains(TOKEN));
    output.success().lines().next().unwrap().to_owned()
}

#[track_caller]
fn assert_uses(scan: &mut Command, address: &str) {
    let expected = format!(
        "Via Kubernetes. Baseline: Git, from the Argo CD at {address}, by your argocd login."
    );
    assert_eq!(first_line(run(scan)), expected);
}

#[test]
fn of_several_logins_the_one_that_manages_this_cluster_is_used() {
    let shop = Shop::new();
    let applied = "Via Kubernetes. Baseline: what Argo CD last applied.";
    let advice = "For Git itself, run `argocd login` or pass --git.";
    assert_eq!(first_line(run(&mut shop.scan(&[]))), format!("{applied} {advice}"));

    let [other, ours] = [Some("another"), None].map(|uid| Remote::start(None, shop.api("", uid)));
    shop.log_in(&[plain(&other)]);
    let line = first_line(run(&mut shop.scan(&[])));
    assert!(
        line.starts_with(applied) && line.contains(&format!("deploy to {}", shop.app.name)),
        "{line}"
    );
    assert_eq!(other.calls("managed-resources"), 0);

    shop.log_in(&[plain(&other), plain(&ours)]);
    assert!(first_line(run(&mut shop.scan(&["--baseline=applied"]))).starts_with(applied));
    assert_eq!(ours.calls(""), 0);
    assert_uses(&mut shop.scan(&[]), address(&ours));
    assert_eq!(ours.calls("managed-resources"), 1);
    let mut everywhere = shop.cluster.driftlock_command(&["scan", "-A", "--app", &shop.app.name]);
    let text = run(everywhere.env("ARGOCD_CONFIG_DIR", shop.folder.path())).stdout;
    assert!(text.lines().nth(1).unwrap().ends_with("pass --via argocd."), "{text}");
    let error = run(&mut shop.scan(&["--argocd-context=staging"])).exits(2).stderr;
    assert!(error.contains("no context named \"staging\""), "{error}");
}

#[test]
fn a_token_goes_to_no_server_but_its_own() {
    let shop = Shop::new();
    let ours = Remote::start(None, shop.api("", None));
    let told = Remote::start(None, |call| {
        respond(404, json!({"message": format!("got [{}]", call.authorization)}).to_string())
    });
    shop.log_in(&[plain(&ours)]);
    let by_flag = run(&mut shop.scan(&["--argocd-url", &told.url]));
    let by_variable =
        run(shop.scan(&[]).env("ARGOCD_SERVER", address(&told)).env("ARGOCD_OPTS", "--plaintext"));
    for output in [by_flag, by_variable] {
        assert!(format!("{output:?}").contains("got []"), "{output:#?}");
    }
    let line = first_line(run(&mut shop.scan(&["--argocd-url", &ours.url])));
    assert_eq!(
        line,
        format!("Via Kubernetes. Baseline: Git, from the Argo CD at {}.", address(&ours))
    );
}

#[test]
fn the_variables_give_a_server_a_token_a_root_path_and_headers() {
    let shop = Shop::new();
    let api = shop.api("/argo", None);
    let behind_gateway = Remote::start(Some(&Certificate::new(&shop.folder)), move |call| {
        let has = |name, value| call.headers.get(name).is_some_and(|it| it == value);
        if has("x-team", "a b") && has("x-zone", "eu") { api(call) } else { respond(403, "") }
    });
    let mut scan = shop.scan(&[]);
    scan.envs([("ARGOCD_SERVER", address(&behind_gateway)), ("ARGOCD_AUTH_TOKEN", TOKEN)]);
    let options = "--grpc-web-root-path argo --header 'X-Team: a b,X-Zone: eu'";
    let line = first_line(run(scan.env("ARGOCD_OPTS", options)));
    assert!(line.contains("was not used") && line.contains("certificate"), "{line}");
    assert_uses(scan.env("ARGOCD_OPTS", format!("{options} --insecure")), address(&behind_gateway));
}

#[test]
fn a_stored_ca_and_client_certificate_are_used() {
    let shop = Shop::new();
    let certificate = Certificate::new(&shop.folder);
    let argocd = Remote::start_mutual(&certificate, shop.api("", None));
    let [pem, key] = [&certificate.pem, &certificate.key_pem].map(|it| BASE64_STANDARD.encode(it));
    for mut server in [json!({"certificate-authority-data": pem}), json!({"insecure": true})] {
        server["server"] = json!(address(&argocd));
        shop.log_in(&[server.clone()]);
        assert!(first_line(run(&mut shop.scan(&[]))).contains("was not used"));
        server["client-certificate-data"] = json!(pem);
        server["client-certificate-key-data"] = json!(key);
        shop.log_in(&[server]);
        assert_uses(&mut shop.scan(&[]), address(&argocd));
    }
}

#[test]
fn the_flags_take_host_and_port_a_token_from_a_pipe_and_an_empty_ca() {
    let shop = Shop::new();
    let certificate = Certificate::new(&shop.folder);
    let [secure, insecure] =
        [Some(&certificate), None].map(|it| Remote::start(it, shop.api("", None)));
    let empty = shop.folder.write("empty.crt", "");
    for (url, ca) in [(address(&secure), &certificate.file), (&insecure.url, &empty)] {
        let flags = ["--argocd-url", url, "--argocd-ca-file", ca, "--argocd-token-file=/dev/stdin"];
        assert!(
            first_line(run_with_input(&mut shop.scan(&flags), TOKEN))
                .starts_with("Via Kubernetes. Baseline: Git")
        );
    }
    assert_eq!([&secure, &insecure].map(|it| it.calls("managed-resources")), [1, 1]);
}

#[test]
fn a_login_by_port_forward_reaches_the_servers_pod() {
    let shop = Shop::new();
    let argocd = Remote::start(None, shop.api("", None));
    // No kubelet runs here, so this stands in for the API server that forwards.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let hub = json!({
        "current-context": "hub", "contexts": [{"name": "hub", "context": {"cluster": "hub"}}],
        "clusters": [{"name": "hub", "cluster": {"server": format!("http://{}", listener.local_addr().unwrap())}}],
    });
    let pod = address(&argocd).to_owned();
    std::thread::spawn(move || listener.incoming().for_each(|it| answer_as_hub(it.unwrap(), &pod)));
    shop.log_in(&[json!({"server": "port-forward", "plain-text": true})]);
    let mut scan = shop.scan(&["--kubeconfig", &shop.cluster.kubeconfig]);
    scan.env("KUBECONFIG", shop.folder.write("hub", hub.to_string()));
    assert_uses(scan.env("ARGOCD_OPTS", "--port-forward-namespace gitops"), "port-forward");

    // With the namespace alone, `argocd login` stores the host that it was given, and never calls it.
    shop.log_in(&[json!({"server": "127.0.0.1:1", "plain-text": true})]);
    assert_uses(&mut scan, "127.0.0.1:1");
}

/// Answers one request: for the API versions, for the Pods of `gitops`, or through a forwarded port.
fn answer_as_hub(mut socket: TcpStream, pod: &str) {
    let lines = BufReader::new(&socket).lines().map(Result::unwrap);
    let head = Vec::from_iter(lines.take_while(|it| !it.is_empty()));
    let Some(key) = head.iter().find_map(|it| it.strip_prefix("sec-websocket-key: ")) else {
        let ready = json!({"metadata": {"name": "server"}, "status": {"conditions": [{"type": "Ready", "status": "True"}]}});
        let pods = Vec::from_iter(head[0].contains("/namespaces/gitops/pods?").then_some(ready));
        let body = json!({"metadata": {}, "versions": [], "serverAddressByClientCIDRs": [], "items": pods});
        return write!(socket, "HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n{body}").unwrap();
    };
    assert!(head[0].contains("/gitops/pods/server/portforward"), "{head:?}");
    let accept = derive_accept_key(key.as_bytes());
    write!(
        socket,
        "HTTP/1.1 101 Switching Protocols\r\nconnection: Upgrade\r\nupgrade: websocket\r\n\
        sec-websocket-accept: {accept}\r\nsec-websocket-protocol: v4.channel.k8s.io\r\n\r\n"
    )
    .unwrap();
    // A message begins with its channel, and each channel with its port.
    let mut forward = WebSocket::from_raw_socket(socket, Role::Server, None);
    for channel in [0, 1] {
        forward.send([&[channel][..], &8080_u16.to_le_bytes()].concat().into()).unwrap();
    }
    let request = forward.read().unwrap().into_data();
    let mut pod = TcpStream::connect(pod).unwrap();
    pod.write_all(&[&request[1..request.len() - 2], b"connection: close\r\n\r\n"].concat())
        .unwrap();
    let mut answer = vec![0];
    pod.read_to_end(&mut answer).unwrap();
    forward.send(answer.into()).unwrap();
    forward.close(None).ok();
}
