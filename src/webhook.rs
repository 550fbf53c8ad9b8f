//! The server: HTTPS for the API server's calls, and plain HTTP for probes and metrics.
//!
//! A stranger is a caller that has not proven to be the API server, by the secret token in the webhook's path
//! or by a client certificate. It gets an answer, and nothing is recorded.

mod admission;
mod body;
mod callers;
mod configurations;
mod excepted;
mod listener;
pub mod probe;
mod refusal;
mod replica_health;
mod routes;
pub mod scope;
pub mod tls;
pub mod tokens;
mod unmanaged;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use tokio::net::TcpListener;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;
use tracing::info;

pub use self::admission::Admission;
use self::callers::Callers;
pub use self::configurations::{Configuration, Configurations, Registered};
use self::listener::Listener;
use self::refusal::Refusal;
use self::replica_health::ReplicaHealth;
use self::routes::Judges;
use self::tls::Tls;
use self::tokens::{KnownPaths, keep_tokens};
use crate::cluster::Watches;

const MAX_METRICS_CONNECTIONS: usize = 64;

/// The two stages of leaving: no longer ready, then no longer listening.
#[derive(Clone, Default)]
struct Shutdown {
    begun: CancellationToken,
    closing: CancellationToken,
}

pub struct Server {
    pub webhook_socket: TcpListener,
    pub metrics_socket: TcpListener,
    pub tls: Arc<Tls>,
    pub watches: Watches,
    pub configurations: Configurations,
    pub admission: Admission,
    pub max_connections: usize,
    /// How long to go on serving after `stop`, while Services learn that this replica is leaving.
    pub shutdown_delay: Duration,
}

impl Server {
    /// Serves until `stop`, and returns once every call is answered and recorded.
    /// The API server's calls run on `calls`, and all else where this does.
    pub async fn run(self, calls: &Handle, stop: impl Future<Output = ()>) -> io::Result<()> {
        let (admission, shutdown) = (Arc::new(self.admission), Shutdown::default());
        keep_tokens(self.configurations.clone(), self.watches.client(), &self.tls);
        let paths = KnownPaths::follow(self.configurations.clone(), &self.tls);
        let replica_health =
            Arc::new(ReplicaHealth::new(&admission, self.watches, &self.tls, &shutdown));
        admission.rules.start_writer(self.configurations, &admission.caches, &self.tls);
        let metrics = &admission.metrics;
        let counter = |name: &str, help: &str| {
            let counter = Counter::default();
            metrics.register(|registry| registry.register(name, help, counter.clone()));
            counter
        };
        let judges = Judges {
            paths,
            for_api_server: Arc::clone(&admission),
            for_strangers: admission.for_strangers()?,
            strangers: counter(
                "unknown_caller_requests",
                "Reviews that did not come from the API server, and were not recorded",
            ),
        };
        let webhook = Listener {
            router: routes::webhook(judges, &replica_health),
            tls: Some(self.tls),
            callers: Callers::new(self.max_connections),
            shutdown: shutdown.clone(),
            evictions: counter(
                "evicted_connections",
                "Connections closed to make room for another",
            ),
            failed_handshakes: counter("failed_handshakes", "TLS handshakes that failed"),
        };
        // It outlasts the shutdown, so that the kubelet never takes a draining replica for dead.
        let operations = Listener {
            router: routes::operations(replica_health, calls.clone()),
            tls: None,
            callers: Callers::new(MAX_METRICS_CONNECTIONS),
            shutdown: Shutdown::default(),
            evictions: Counter::default(),
            failed_handshakes: Counter::default(),
        };
        tokio::spawn(operations.serve(self.metrics_socket));
        // A Tokio socket is tied to the runtime that made it, so it is made anew on `calls`.
        let socket = self.webhook_socket.into_std()?;
        let serving = calls.spawn(async {
            webhook.serve(TcpListener::from_std(socket)?).await;
            io::Result::Ok(())
        });
        let stopping = async {
            stop.await;
            info!(delay = ?self.shutdown_delay, "shutting down");
            shutdown.begun.cancel();
            tokio::time::sleep(self.shutdown_delay).await;
            shutdown.closing.cancel();
            Ok(())
        };
        let outcome = tokio::try_join!(async { serving.await? }, stopping);
        admission.recorder.shutdown().await;
        outcome.map(drop)
    }
}
