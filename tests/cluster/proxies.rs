//! The commands reach the API server through a proxy as kubectl does.

use std::io::{BufRead, BufReader, Read, Write, copy};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::support::{Cluster, Scratch, run};

/// As a URL has it, and as the proxy must get it.
const LOGIN: [&str; 2] = ["me:pass%2Fword", "me:pass/word"];
/// Calls to loopback bypass the environment's proxy. This address is local too, and does not.
const HOST: &str = "0.0.0.0";

/// An HTTP and SOCKS5 proxy that leads to the shared API server, whatever is asked for.
struct Proxy {
    address: String,
    tunnels: Arc<AtomicUsize>,
}

impl Proxy {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (address, tunnels) =
            (listener.local_addr().unwrap().to_string(), Arc::<AtomicUsize>::default());
        let count = Arc::clone(&tunnels);
        thread::spawn(move || {
            for mut caller in listener.incoming().map(Result::unwrap) {
                let is_socks = take(&mut caller, 1) == [5];
                let greet = if is_socks { greet_socks } else { greet_http };
                if greet(&mut caller) {
                    count.fetch_add(1, Ordering::Relaxed);
                    let server =
                        TcpStream::connect(Cluster::shared().url.trim_start_matches("https://"))
                            .unwrap();
                    for (from, to) in [(&caller, &server), (&server, &caller)] {
                        let [mut from, mut to] = [from, to].map(|it| it.try_clone().unwrap());
                        thread::spawn(move || copy(&mut from, &mut to));
                    }
                }
            }
        });
        Self { address, tunnels }
    }

    /// Whether a command that succeeds went through it.
    #[track_caller]
    fn carries(&self, command: &mut Command) -> bool {
        run(command).success();
        self.tunnels.swap(0, Ordering::Relaxed) > 0
    }
}

fn take(caller: &mut TcpStream, count: u8) -> Vec<u8> {
    let mut bytes = vec![0; count.into()];
    caller.read_exact(&mut bytes).unwrap();
    bytes
}

fn take_counted(caller: &mut TcpStream) -> Vec<u8> {
    let count = take(caller, 1)[0];
    take(caller, count)
}

fn greet_http(caller: &mut TcpStream) -> bool {
    let lines = BufReader::new(&*caller).lines().map(Result::unwrap);
    let head = Vec::from_iter(lines.take_while(|it| !it.is_empty()));
    let is_known = head.iter().any(|it| it.ends_with(&BASE64_STANDARD.encode(LOGIN[1])));
    write!(caller, "HTTP/1.1 {} -\r\n\r\n", if is_known { 200 } else { 407 }).unwrap();
    is_known
}

fn greet_socks(caller: &mut TcpStream) -> bool {
    take_counted(caller);
    caller.write_all(&[5, 2]).unwrap();
    take(caller, 1);
    let is_known = [take_counted(caller), take_counted(caller)].join(&b':') == LOGIN[1].as_bytes();
    caller.write_all(&[1, u8::from(!is_known)]).unwrap();
    if is_known {
        let address_type = take(caller, 4)[3];
        drop(if address_type == 1 { take(caller, 4) } else { take_counted(caller) });
        take(caller, 2);
        caller.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).unwrap();
    }
    is_known
}

fn scan(folder: &Scratch, proxy_url: Option<&str>) -> Command {
    let cluster = Cluster::shared();
    let mut kubeconfig: Value =
        serde_json::from_slice(&std::fs::read(&cluster.kubeconfig).unwrap()).unwrap();
    let fields = json!({"server": cluster.url.replace("127.0.0.1", HOST), "tls-server-name": "localhost", "proxy-url": proxy_url});
    json_patch::merge(&mut kubeconfig["clusters"][0]["cluster"], &fields);
    let mut command = cluster.driftlock_command(&["scan", "configmaps", "-n", "kube-public"]);
    command.env("KUBECONFIG", folder.write("kubeconfig", kubeconfig.to_string()));
    for name in ["HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy"] {
        command.env_remove(name);
    }
    command
}

#[test]
fn the_kubeconfigs_proxy_always_counts_and_the_environments_unless_no_proxy_says_so() {
    let (proxy, folder) = (Proxy::start(), Scratch::new());
    for scheme in ["http", "socks5"] {
        let url = format!("{scheme}://{}@{}", LOGIN[0], proxy.address);
        assert!(proxy.carries(scan(&folder, Some(&url)).env("NO_PROXY", HOST)), "{scheme}");
        assert!(proxy.carries(scan(&folder, None).env("HTTPS_PROXY", &url)), "{scheme}");
        for exempt in [HOST, "example.com,0.0.0.0/8", "*"] {
            let variables = [("HTTPS_PROXY", url.as_str()), ("NO_PROXY", exempt)];
            assert!(!proxy.carries(scan(&folder, None).envs(variables)), "{scheme} {exempt}");
        }
    }
}

#[test]
fn no_error_has_the_proxys_password() {
    let (proxy, folder) = (Proxy::start(), Scratch::new());
    for (scheme, cause) in [
        ("http", "cannot reach"),
        ("socks5", "cannot reach"),
        ("ftp", "the scheme ftp"),
        ("ht tp", "proxy"),
    ] {
        let url = format!("{scheme}://me:hunter2@{}", proxy.address);
        let error = run(&mut scan(&folder, Some(&url))).exits(2).stderr;
        assert!(error.contains(cause) && !error.contains("hunter2"), "{error}");
    }
}
