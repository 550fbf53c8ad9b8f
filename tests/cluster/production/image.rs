//! The archive that `make image` wrote, run with bubblewrap as a kubelet would run the chart's Pod.

use std::collections::BTreeSet;
use std::net::UdpSocket;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;
use std::{env, fs, thread};

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};

use super::release::{FAIL_CLOSED, Release, SECRET, decoded};
use crate::support::remote::{Remote, respond};
use crate::support::{Certificate, Daemon, Scratch, repository, run, tool};

const ROOTS: &str = "etc/ssl/certs/ca-certificates.crt";
const ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
/// Only the search path of `RESOLV_CONF` makes it a name that the name server knows.
const ARGOCD: &str = "argocd-server.argocd.svc";
const RESOLV_CONF: &str = "search driftlock.svc.cluster.local svc.cluster.local cluster.local
nameserver 127.0.0.1
options ndots:5
";
/// Only `/etc/hosts` has it.
const ALIAS: &str = "public.example.com";

#[test]
#[ignore = "needs the image: run `make test-image`"]
fn the_charts_pod_finds_argo_cd_gets_ready_denies_an_edit_and_stops() {
    in_a_network_of_its_own(|| {
        serve_name(&format!("{ARGOCD}.cluster.local"));
        let argocd = Server::start(ARGOCD);
        let url = format!("argocd.url={}", argocd.url);
        let values = [&url, "argocd.tokenSecret.name=argocd", "argocd.caSecret.name=argocd"];
        let release = Release::behind_service(&[&FAIL_CLOSED[..], &values].concat());
        let secret = json!({
            "metadata": {"name": "argocd"},
            "stringData": {"token": "t", "ca.crt": argocd.pem},
        });
        release.cluster.post("/api/v1/namespaces/driftlock/secrets", &secret).success();

        let image = Image::unpack();
        let mut pod = start_pod(&image, &release);
        pod.wait_until("a call to Argo CD", || argocd.remote.calls("/api/v1/") > 0);

        let authority = decoded(&release.cluster.get(SECRET).success()["data"]["ca.crt"]);
        assert!(authority.contains("BEGIN CERTIFICATE"));
        assert!(release.bundles()[0].contains(&authority));

        release.set_mode("enforce");
        release.await_denial();
        let denial = release.try_hidden_edit().denial();
        assert!(denial.contains("would not notice this edit"), "{denial}");

        let process = image.first_process();
        let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap();
        assert!(status.contains(&format!("NSpid:\t{process}\t1\n")), "{status}");
        assert!(status.contains("CapEff:\t0000000000000000\n"), "{status}");
        run(Command::new("sh").args(["-c", &format!("kill -s TERM {process}")])).success();
        assert_eq!(pod.wait().code(), Some(0), "{}", pod.stderr());
    });
}

/// No public CA signs for a test, so the test's certificate joins the image's roots.
#[test]
#[ignore = "needs the image: run `make test-image`"]
fn both_https_clients_trust_the_roots_in_the_image() {
    in_a_network_of_its_own(|| {
        let (image, server) = (Image::unpack(), Server::start(ALIAS));
        let kubeconfig = json!({
            "current-context": "it",
            "clusters": [{"name": "it", "cluster": {"server": server.url}}],
            "contexts": [{"name": "it", "context": {"cluster": "it"}}],
        });
        let files =
            [("/kubeconfig".to_owned(), kubeconfig.to_string()), ("/token".into(), "t".into())];
        let driftlock = |args: &[&str]| run(image.container(&files, &[], &[]).args(args)).failure();
        let kubernetes = ["scan", "--kubeconfig=/kubeconfig"];
        let url = format!("--argocd-url={}", server.url);
        let argocd = ["diff", "web", "--no-live", &url, "--argocd-token-file=/token"];

        for args in [&kubernetes[..], &argocd] {
            let stderr = driftlock(args);
            assert!(stderr.contains("UnknownIssuer"), "{stderr}");
        }
        let roots = fs::read_to_string(image.file(ROOTS)).unwrap();
        fs::write(image.file(ROOTS), roots + &server.pem).unwrap();
        for args in [&kubernetes[..], &argocd] {
            let before = server.remote.calls("/");
            let stderr = driftlock(args);
            assert!(server.remote.calls("/") > before, "{stderr}");
        }
    });
}

#[test]
#[ignore = "needs the image: run `make test-image`"]
fn it_has_mozillas_roots_alone_and_says_what_it_holds() {
    let image = Image::unpack();
    let certificates = |file: &Path| -> Vec<_> {
        CertificateDer::pem_file_iter(file).unwrap().map(|it| it.unwrap().to_vec()).collect()
    };
    let mozilla = fs::read_dir("/usr/share/ca-certificates/mozilla").unwrap();
    let mozilla: BTreeSet<_> = mozilla.flat_map(|it| certificates(&it.unwrap().path())).collect();
    let roots = certificates(Path::new(&image.file(ROOTS)));
    assert!(roots.len() > 100 && roots.iter().all(|root| mozilla.contains(root)));

    for (file, text) in [
        ("NOTICE", "GNU C Library"),
        ("LGPL-2.1", "LESSER GENERAL PUBLIC LICENSE"),
        ("THIRD-PARTY", "Tokio Contributors"),
    ] {
        let content = fs::read(image.file(&format!("usr/share/doc/driftlock/{file}"))).unwrap();
        assert!(String::from_utf8_lossy(&content).contains(text), "{file}");
    }
    let config = &image.config;
    assert_eq!(config["User"], "65532:65532");
    assert!(texts(&config["Env"]).any(|it| it.starts_with("MALLOC_MMAP_THRESHOLD_=")));
    assert_eq!(config["Labels"]["org.opencontainers.image.version"], env!("CARGO_PKG_VERSION"));
    // In bubblewrap the container's user owns every file, so no other test would see this.
    assert_anyone_may_read(Path::new(&image.file("")));
}

fn assert_anyone_may_read(folder: &Path) {
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        let mode = path.metadata().unwrap().permissions().mode();
        assert_eq!(mode & 0o7, (mode >> 6) & 0o5, "{}: {mode:o}", path.display());
        if path.is_dir() {
            assert_anyone_may_read(&path);
        }
    }
}

/// Runs the current test again where loopback is the only interface. There the chart's own
/// addresses are private and free, and so is port 53, the only one that `resolv.conf` can mean.
fn in_a_network_of_its_own(test: fn()) {
    const INSIDE: &str = "DRIFTLOCK_TEST_NETWORK";
    if env::var_os(INSIDE).is_some() {
        return test();
    }
    let mut bwrap = Command::new(tool("bwrap"));
    bwrap.args(["--unshare-user", "--unshare-net", "--die-with-parent", "--dev-bind", "/", "/"]);
    bwrap.args(["--uid", "0", "--gid", "0", "--cap-add", "ALL"]).env(INSIDE, "1");
    bwrap.arg(env::current_exe().unwrap());
    bwrap.args(["--ignored", "--exact", thread::current().name().unwrap()]);
    let report = run(&mut bwrap).success();
    assert!(report.contains(" 1 passed"), "{report}");
}

/// Starts the Deployment's container, and waits for its readiness probe.
fn start_pod(image: &Image, release: &Release) -> Daemon {
    let cluster = &release.cluster;
    let deployment = cluster.get("/apis/apps/v1/namespaces/driftlock/deployments/driftlock");
    let pod = &deployment.success()["spec"]["template"]["spec"];
    let container = &pod["containers"][0];
    assert!(container["command"].is_null(), "this test runs the image's entrypoint");

    let mut files = vec![
        (format!("{ACCOUNT}/token"), release.account().token),
        (format!("{ACCOUNT}/ca.crt"), cluster.certificate.pem.clone()),
        (format!("{ACCOUNT}/namespace"), "driftlock".to_owned()),
    ];
    let mut empty_dirs = Vec::new();
    for mount in items(&container["volumeMounts"]) {
        let path = text(&mount["mountPath"]);
        let volume = items(&pod["volumes"]).find(|it| it["name"] == mount["name"]).unwrap();
        if volume["emptyDir"].is_object() {
            empty_dirs.push(path);
            continue;
        }
        let name = text(&volume["secret"]["secretName"]);
        let secret = cluster.get(&format!("/api/v1/namespaces/driftlock/secrets/{name}")).success();
        let data = secret["data"].as_object().unwrap().iter();
        files.extend(data.map(|(key, value)| (format!("{path}/{key}"), decoded(value))));
    }
    let mut variables = vec![
        ("KUBERNETES_SERVICE_HOST", "127.0.0.1"),
        ("KUBERNETES_SERVICE_PORT", cluster.url.rsplit(':').next().unwrap()),
    ];
    variables.extend(items(&container["env"]).map(|it| (text(&it["name"]), text(&it["value"]))));

    let mut command = image.container(&files, &empty_dirs, &variables);
    let mut process = Daemon::spawn(command.args(texts(&container["args"])));
    let [https, probe] =
        ["https", text(&container["readinessProbe"]["httpGet"]["port"])].map(|name| {
            let port = items(&container["ports"]).find(|port| port["name"] == name).unwrap();
            u16::try_from(port["containerPort"].as_u64().unwrap()).unwrap()
        });
    release.balancer.add(https, probe);
    process.wait_until("the Pod", || release.balancer.sends_to(https));
    process
}

struct Image {
    folder: Scratch,
    config: Value,
}

impl Image {
    fn unpack() -> Self {
        let folder = Scratch::new();
        let untar = |archive: &Path, into: &str| {
            fs::create_dir_all(folder.join(into)).unwrap();
            let mut tar = Command::new("tar");
            tar.args(["--no-same-owner", "-C", &folder.join(into), "-xpf"]);
            run(tar.arg(archive)).success();
        };
        let blob = |descriptor: &Value| {
            folder.path().join("oci/blobs").join(text(&descriptor["digest"]).replace(':', "/"))
        };
        untar(&repository("target/image/driftlock.tar"), "oci");
        let mut manifest = read_json(&folder.path().join("oci/index.json"));
        // Docker may put one index inside another.
        while manifest["manifests"].is_array() {
            manifest = read_json(&blob(&manifest["manifests"][0]));
        }
        for layer in items(&manifest["layers"]) {
            untar(&blob(layer), "root");
        }
        let config = read_json(&blob(&manifest["config"]))["config"].take();
        Self { folder, config }
    }

    fn file(&self, path: &str) -> String {
        self.folder.join(&format!("root/{path}"))
    }

    /// The entrypoint as the image's user and as PID 1, on a read-only root, without capabilities.
    fn container(
        &self,
        files: &[(String, String)],
        empty_dirs: &[&str],
        variables: &[(&str, &str)],
    ) -> Command {
        let mut bwrap = Command::new("sh");
        bwrap.args(["-c", r#"exec "$@" 3>"$0""#, &self.folder.join("info.json")]);
        bwrap.arg(tool("bwrap")).args(["--info-fd", "3", "--die-with-parent"]);
        let (user, group) = text(&self.config["User"]).split_once(':').unwrap();
        bwrap.args(["--unshare-user", "--uid", user, "--gid", group, "--cap-drop", "ALL"]);
        bwrap.args(["--unshare-pid", "--as-pid-1", "--bind", &self.file(""), "/"]);
        bwrap.args(["--proc", "/proc", "--dev", "/dev"]);
        let from_the_kubelet = [
            ("/etc/hosts".to_owned(), format!("127.0.0.1 localhost\n127.0.0.1 {ALIAS}\n")),
            ("/etc/resolv.conf".to_owned(), RESOLV_CONF.to_owned()),
        ];
        for (path, content) in from_the_kubelet.iter().chain(files) {
            bwrap.args(["--ro-bind", &self.folder.write(&format!("mounts{path}"), content), path]);
        }
        bwrap.args(empty_dirs.iter().flat_map(|path| ["--tmpfs", path]));
        bwrap.args(["--remount-ro", "/", "--chdir", "/", "--clearenv"]);
        let own = texts(&self.config["Env"]).map(|it| it.split_once('=').unwrap());
        // The runtime sets that home for a user without an entry in /etc/passwd.
        for (name, value) in own.chain([("HOME", "/")]).chain(variables.iter().copied()) {
            bwrap.args(["--setenv", name, value]);
        }
        bwrap.args(texts(&self.config["Entrypoint"]));
        bwrap
    }

    /// The id that the last container's PID 1 has out here.
    fn first_process(&self) -> u64 {
        read_json(&self.folder.path().join("info.json"))["child-pid"].as_u64().unwrap()
    }
}

/// An HTTPS server with a name, which refuses every request.
struct Server {
    remote: Remote,
    url: String,
    pem: String,
}

impl Server {
    fn start(name: &str) -> Self {
        let made = rcgen::generate_simple_self_signed([name.to_owned()]).unwrap();
        let certificate = Certificate {
            pem: made.cert.pem(),
            key_pem: made.signing_key.serialize_pem(),
            file: String::new(),
            key_file: String::new(),
        };
        let remote = Remote::start(Some(&certificate), |_| respond(401, "{}"));
        Self { url: remote.url.replace("127.0.0.1", name), remote, pem: certificate.pem }
    }
}

/// A name server that knows one name, whose address is 127.0.0.1. See RFC 1035, section 4.1.
fn serve_name(name: &str) {
    const TYPE_A: [u8; 2] = [0, 1];
    const ANSWER: [u8; 16] = [0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 30, 0, 4, 127, 0, 0, 1];
    let label = |it: &str| [&[u8::try_from(it.len()).unwrap()], it.as_bytes()].concat();
    let known: Vec<u8> = name.split('.').chain([""]).flat_map(label).collect();
    let socket = UdpSocket::bind("127.0.0.1:53").unwrap();
    thread::spawn(move || {
        let mut query = [0; 512];
        while let Ok((length, client)) = socket.recv_from(&mut query) {
            let mut reply = query[..length].to_vec();
            let kind = query[12..length].strip_prefix(&known[..]);
            // The flags of a response, and NXDOMAIN for any other name.
            reply[2..4].copy_from_slice(&[0x85, if kind.is_some() { 0x80 } else { 0x83 }]);
            if kind.is_some_and(|kind| kind.starts_with(&TYPE_A)) {
                reply[7] = 1;
                reply.extend(ANSWER);
            }
            socket.send_to(&reply, client).unwrap();
        }
    });
}

fn read_json(file: &Path) -> Value {
    serde_json::from_slice(&fs::read(file).unwrap()).unwrap()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn texts(list: &Value) -> impl Iterator<Item = &str> {
    items(list).map(text)
}

#[track_caller]
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("expected a string, found {value}"))
}
