//! `driftlock serve`, as the API server and other callers meet it.

mod callers;
mod certificates;
mod controllers;
mod lookups;
mod modes;
mod side_doors;
mod status;

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use serde_json::{Value, json};

use crate::support::shop::Shop;
use crate::support::{Client, Guard, TOKEN, wait_until};

fn set_mode(cluster: &Client, namespace: &str, mode: &str) {
    let label = json!({"metadata": {"labels": {"driftlock.dev/mode": mode}}});
    cluster.merge_patch(&format!("/api/v1/namespaces/{namespace}"), &label).success();
}

fn enforcing(stem: &str) -> Shop {
    let shop = Shop::open(stem);
    set_mode(shop.cluster, &shop.namespace, "enforce");
    wait_until("the label", || shop.denies_alice("PROBE"));
    shop
}

/// What the API server would send for an update by Alice.
pub fn review(old: &Value, new: &Value) -> String {
    let (api_version, kind) = (old["apiVersion"].as_str().unwrap(), old["kind"].as_str().unwrap());
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let request = json!({
        "uid": "the-uid", "operation": "UPDATE", "userInfo": {"username": "alice"},
        "kind": {"group": group, "version": version, "kind": kind},
        "resource": {"group": group, "version": version, "resource": kind.to_lowercase() + "s"},
        "namespace": old["metadata"]["namespace"], "name": old["metadata"]["name"],
        "oldObject": old, "object": new,
    });
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
        .to_string()
}

fn address(guard: &Guard) -> &str {
    guard.url.trim_start_matches("https://")
}

/// A call over HTTP/1.1 whose body is sent when the test says so.
struct OpenCall(StreamOwned<ClientConnection, TcpStream>);

impl OpenCall {
    /// Returns once the guard is waiting for the body.
    fn begin(guard: &Guard, length: usize) -> Self {
        let mut roots = RootCertStore::empty();
        roots
            .add(CertificateDer::from_pem_slice(guard.certificate.pem.as_bytes()).unwrap())
            .unwrap();
        let provider = CryptoProvider::get_default().unwrap().clone();
        let versions =
            ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let config = versions.unwrap().with_root_certificates(roots).with_no_client_auth();
        let connection = ClientConnection::new(Arc::new(config), "localhost".try_into().unwrap());
        let mut stream =
            StreamOwned::new(connection.unwrap(), TcpStream::connect(address(guard)).unwrap());
        let head = format!(
            "POST /validate/{TOKEN} HTTP/1.1\r\nhost: guard\r\nconnection: close\r\n\
             expect: 100-continue\r\ncontent-length: {length}\r\n\r\n"
        );
        stream.write_all(head.as_bytes()).unwrap();
        let mut answer = *b"HTTP/1.1 100 Continue\r\n\r\n";
        stream.read_exact(&mut answer).unwrap();
        assert!(answer.starts_with(b"HTTP/1.1 100"));
        Self(stream)
    }

    fn finish(mut self, body: &str) -> String {
        self.0.write_all(body.as_bytes()).unwrap();
        let mut answer = Vec::new();
        self.0.read_to_end(&mut answer).ok();
        String::from_utf8(answer).unwrap()
    }
}
