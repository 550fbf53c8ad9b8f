//! Sends one review over and over, and reads what that cost the server.

use std::fs;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::future::join_all;
use serde_json::Value;

use crate::support::{Certificate, Daemon, Guard, Reply, reviews};
use crate::workload::Edit;

/// `/proc` counts CPU time in hundredths of a second.
const TICK_MICROSECONDS: f64 = 10_000.0;

/// Where a webhook answers.
pub struct Endpoint {
    pub name: &'static str,
    pub url: String,
    pub authority: String,
    pub process: u32,
}

pub struct Load {
    pub cpu_microseconds: f64,
    pub requests_a_second: f64,
    pub latencies_ms: Vec<f64>,
}

impl Endpoint {
    pub fn new(
        name: &'static str,
        url: String,
        certificate: &Certificate,
        process: &Daemon,
    ) -> Self {
        Self { name, url, authority: certificate.pem.clone(), process: process.id() }
    }

    pub fn of_guard(name: &'static str, guard: &Guard) -> Self {
        Self::new(name, format!("{}/validate", guard.url), &guard.certificate, &guard.process)
    }

    /// HTTP/1.1, as the API server speaks to a Service.
    fn client(&self) -> reqwest::Client {
        let root = reqwest::Certificate::from_pem(self.authority.as_bytes()).unwrap();
        let builder = reqwest::Client::builder().no_proxy().http1_only();
        builder.tls_certs_only([root]).build().unwrap()
    }

    fn request(&self, client: &reqwest::Client, review: Bytes) -> reqwest::RequestBuilder {
        client.post(&self.url).header("content-type", "application/json").body(review)
    }

    pub fn ask(&self, review: &Bytes) -> Value {
        Reply::to(self.request(&self.client(), review.clone())).success()
    }

    /// Returns the answer.
    pub fn check(&self, edit: Edit, review: &Bytes) -> Value {
        let answer = self.ask(review);
        edit.check(reviews::denial(&answer));
        answer
    }

    /// Handshakes come before the clock starts, and every request is answered before it stops.
    pub fn load(&self, review: &Bytes, connections: usize, length: Duration) -> Load {
        let send = async |client: &reqwest::Client| {
            let sent = Instant::now();
            let response = self.request(client, review.clone()).send().await.unwrap();
            response.error_for_status().unwrap().bytes().await.unwrap();
            sent.elapsed().as_secs_f64() * 1000.0
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        runtime.unwrap().block_on(async {
            let clients = Vec::from_iter((0..connections).map(|_| self.client()));
            join_all(clients.iter().map(send)).await;
            let (cpu, start) = (cpu_microseconds(self.process), Instant::now());
            let keep_sending = async |client| {
                let mut latencies = Vec::new();
                while start.elapsed() < length {
                    latencies.push(send(client).await);
                }
                latencies
            };
            let latencies_ms = join_all(clients.iter().map(keep_sending)).await.concat();
            let requests = latencies_ms.len() as f64;
            Load {
                cpu_microseconds: (cpu_microseconds(self.process) - cpu) / requests,
                requests_a_second: requests / start.elapsed().as_secs_f64(),
                latencies_ms,
            }
        })
    }

    pub fn resident_mib(&self) -> f64 {
        memory_mib(self.process, "VmRSS:").unwrap()
    }
}

/// User and system time, of all threads.
pub fn cpu_microseconds(process: u32) -> f64 {
    let stat = fs::read_to_string(format!("/proc/{process}/stat")).unwrap();
    let after_name = stat.rsplit_once(')').unwrap().1.split_whitespace();
    let ticks = after_name.skip(11).take(2).map(|it| it.parse::<f64>().unwrap());
    ticks.sum::<f64>() * TICK_MICROSECONDS
}

/// The most that a running process has had resident.
pub fn peak_mib(process: u32) -> Option<f64> {
    memory_mib(process, "VmHWM:")
}

fn memory_mib(process: u32, key: &str) -> Option<f64> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix(key))?;
    Some(line.trim_end_matches("kB").trim().parse::<f64>().ok()? / 1024.0)
}
