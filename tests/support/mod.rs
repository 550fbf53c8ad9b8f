//! A real control plane on loopback, a stand-in for Argo CD's syncs, and the `driftlock` program.
//!
//! ```ignore
//! let cluster = Cluster::shared();
//! let namespace = cluster.namespace_in_mode("shop", "enforce");
//! let guard = Guard::start(cluster, &[]);
//! guard.register(&namespace);
//! App::new(cluster, &namespace, SyncMode::Client).sync(&[manifests::deployment("web")]);
//! let edit = cluster.user(User::Alice).kubectl(&["-n", &namespace, "set", "env", "deploy/web", "A=1"]);
//! assert!(edit.failure().contains("env[name=A]"));
//! ```

#![allow(dead_code, unused_imports, reason = "each test binary uses a part")]

mod app;
pub mod browser;
mod client;
mod cluster;
mod guard;
pub mod hook;
mod hub;
pub mod manifests;
pub mod openapi;
mod process;
pub mod recorded;
pub mod remote;
mod repo;
pub mod reviews;
pub mod shop;
pub mod table;
mod tls;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use app::{App, SyncMode, TRACKING_ID};
pub use client::{Client, Reply, http_get};
pub use cluster::{Cluster, Options, User};
pub use guard::{Guard, TOKEN, await_rewrites, helm_template};
pub use hub::Hub;
pub use process::{
    Daemon, Output, Scratch, driftlock, free_port, on_a_terminal, run, run_with_input, tool,
};
pub use repo::Repo;
pub use tls::Certificate;

/// Long enough for a machine that is busy with other work.
const TIMEOUT: Duration = Duration::from_mins(2);

/// A path in this repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// A number from the environment, by which a long run differs from a quick one.
pub fn setting<T: std::str::FromStr>(variable: &str, default: T) -> T {
    std::env::var(variable).map_or(default, |text| {
        let number = text.parse().ok();
        number.unwrap_or_else(|| panic!("{variable} is not a number: {text:?}"))
    })
}

/// Polls until `probe` gives a value.
#[track_caller]
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(start.elapsed() < TIMEOUT, "timed out waiting for {what}");
        std::thread::sleep(
            (start.elapsed() / 10).clamp(Duration::from_millis(20), Duration::from_millis(500)),
        );
    }
}

/// Polls until `probe` holds.
#[track_caller]
pub fn wait_until(what: &str, mut probe: impl FnMut() -> bool) {
    wait_for(what, || probe().then_some(()));
}
