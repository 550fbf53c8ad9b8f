//! Certificates from mounted files, and the check of callers.

use std::os::unix::fs::symlink;
use std::process::Command;

use crate::support::{
    Certificate, Cluster, Daemon, Guard, Reply, Scratch, free_port, repository, run, tool,
    wait_until,
};

/// A folder that changes as a mounted Secret does.
struct Mount(Scratch);

impl Mount {
    fn new() -> Self {
        let folder = Scratch::new();
        for file in ["tls.crt", "tls.key"] {
            symlink(format!("..data/{file}"), folder.join(file)).unwrap();
        }
        Self(folder)
    }

    fn swap_in(&self, version: &str) {
        symlink(version, self.0.join("..new")).unwrap();
        std::fs::rename(self.0.join("..new"), self.0.join("..data")).unwrap();
    }

    fn read(&self, file: &str) -> String {
        std::fs::read_to_string(self.0.join(file)).unwrap()
    }

    fn run(&self, program: &mut Command) {
        let path = std::env::join_paths([
            tool("openssl").parent().unwrap(),
            "/usr/bin".as_ref(),
            "/bin".as_ref(),
        ]);
        run(program.current_dir(self.0.path()).env("PATH", path.unwrap())).success();
    }

    fn openssl(&self, line: &str) {
        self.run(Command::new(tool("openssl")).args(line.split(' ')));
    }
}

fn client(authority: &str) -> reqwest::ClientBuilder {
    let root = reqwest::Certificate::from_pem(authority.as_bytes()).unwrap();
    reqwest::Client::builder().no_proxy().tls_certs_only([root])
}

/// An empty body gets a 400, which proves the handshake.
fn is_answered(client: reqwest::ClientBuilder, url: &str) -> bool {
    Reply::to(client.build().unwrap().post(format!("{url}/validate"))).status == 400
}

#[test]
fn each_kind_of_key_is_reloaded_across_a_symlink_swap_and_a_bad_pair_keeps_the_old() {
    let mount = Mount::new();
    mount.run(Command::new(repository("certs/generate.sh")).arg("sec1"));
    let pkcs8 = Certificate::new(&Scratch::new());
    mount.0.write("pkcs8/tls.crt", &pkcs8.pem);
    mount.0.write("pkcs8/tls.key", &pkcs8.key_pem);
    mount.0.write("pkcs1/.keep", "");
    mount.openssl("genrsa -traditional -out pkcs1/tls.key 2048");
    mount.openssl(
        "req -x509 -key pkcs1/tls.key -out pkcs1/tls.crt -subj /CN=guard \
         -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    );
    mount.0.write("mismatched/tls.crt", &pkcs8.pem);
    mount.0.write("mismatched/tls.key", mount.read("sec1/tls.key"));
    assert!(mount.read("sec1/tls.key").contains("BEGIN EC PRIVATE KEY"));
    assert!(mount.read("pkcs1/tls.key").contains("BEGIN RSA PRIVATE KEY"));

    let listen = format!("127.0.0.1:{}", free_port());
    let serve = || {
        let mut serve = Cluster::shared().driftlock_command(&["serve", "--listen", &listen]);
        serve.args(["--metrics-listen=127.0.0.1:0", "--tls-cert=tls.crt", "--tls-key=tls.key"]);
        serve.current_dir(mount.0.path());
        serve
    };
    assert!(run(&mut serve()).exits(2).stderr.contains("cannot read tls.crt"));
    mount.swap_in("mismatched");
    assert!(run(&mut serve()).exits(2).stderr.contains("the key is not the certificate's"));

    mount.swap_in("sec1");
    let mut guard = Daemon::spawn(&mut serve());
    let is_served =
        |authority: &str| is_answered(client(&mount.read(authority)), &format!("https://{listen}"));
    guard.wait_until("the first pair", || is_served("sec1/ca.crt"));
    for version in ["pkcs8", "pkcs1"] {
        mount.swap_in(version);
        guard.wait_until(version, || is_served(&format!("{version}/tls.crt")));
        assert!(!is_served("sec1/ca.crt"));
    }
    mount.swap_in("mismatched");
    wait_until("the complaint", || guard.stderr().contains("keeping the earlier certificate"));
    assert!(is_served("pkcs1/tls.crt"));
}

#[test]
fn only_a_caller_with_the_right_client_certificate_is_answered() {
    let self_signed = |name: &str| {
        let (mut parameters, key) =
            (rcgen::CertificateParams::default(), rcgen::KeyPair::generate().unwrap());
        parameters.distinguished_name.push(rcgen::DnType::CommonName, name);
        (parameters.self_signed(&key).unwrap().pem(), key.serialize_pem())
    };
    let [api_server, neighbour, stranger] =
        ["api-server", "neighbour", "api-server"].map(self_signed);
    let folder = Scratch::new();
    let authorities = folder.write("ca.crt", [api_server.0.as_str(), &neighbour.0].concat());
    let guard = Guard::start(
        Cluster::shared(),
        &["--tls-client-ca", &authorities, "--tls-client-name=api-server"],
    );

    let answers = |(certificate, key): (String, String)| {
        let identity = reqwest::Identity::from_pem((certificate + &key).as_bytes()).unwrap();
        is_answered(client(&guard.certificate.pem).identity(identity), &guard.url)
    };
    assert_eq!([api_server, neighbour, stranger].map(answers), [true, false, false]);
    assert!(!is_answered(client(&guard.certificate.pem), &guard.url));
}
