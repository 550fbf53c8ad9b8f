//! `driftlock serve`: starts the guard's watches, its recorder and its servers, and runs until a signal.
//!
//! A baseline is what is known of Git's manifest for an object. Records are the JSON lines on stdout, and
//! the history is the recent edits, which are stored in the cluster for `driftlock log`.

use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::sync::Arc;

use anyhow::Context;
use futures::FutureExt;
use jiff::SignedDuration;
use kube::Client;
use tokio::net::TcpListener;
use tracing::info;

use super::argo_args::ArgoArgs;
use super::connection::ClusterArgs;
use super::policy_args::{PolicyArgs, UnmanagedArg};
use super::source_args::SourceArgs;
use super::threads;
use super::tls_args::TlsArgs;
use crate::baselines::Baselines;
use crate::baselines::Follower;
use crate::cluster::proxy;
use crate::cluster::{Caches, Watches};
use crate::commands::Outcome;
use crate::policy::duration;
use crate::record::{HistoryConfig, Metrics, Recorder};
use crate::signals::stop_signal;
use crate::webhook::{Admission, Configurations, Server};

#[derive(clap::Args)]
pub struct Args {
    /// Where to serve /validate and /mutate, over HTTPS
    #[arg(long, env = "DRIFTLOCK_LISTEN", value_name = "ADDRESS")]
    #[arg(default_value = "0.0.0.0:10250")]
    listen: SocketAddr,

    /// Where to serve /healthz, /readyz and /metrics, over HTTP
    #[arg(long, env = "DRIFTLOCK_METRICS_LISTEN", value_name = "ADDRESS")]
    #[arg(default_value = "0.0.0.0:8080")]
    metrics_listen: SocketAddr,

    /// The webhook configurations in which to keep the token, the mutating rules and, with --tls-secret, the
    /// CA [default: those that trust the certificate]
    #[arg(long, env = "DRIFTLOCK_WEBHOOK_CONFIGURATION", value_name = "NAME")]
    webhook_configuration: Option<String>,

    /// Names this cluster in records
    #[arg(long, env = "DRIFTLOCK_CLUSTER_NAME", value_name = "NAME")]
    cluster_name: Option<String>,

    /// Text that ends every denial, such as where to get help
    #[arg(long, env = "DRIFTLOCK_DENIAL_HELP", value_name = "TEXT")]
    denial_help: Option<String>,

    /// How long the history keeps an edit that is no longer live. 0s keeps no history
    #[arg(long, env = "DRIFTLOCK_HISTORY_RETENTION", value_name = "DURATION")]
    #[arg(default_value = "30d", value_parser = duration)]
    history_retention: SignedDuration,

    /// Past this many, a new connection takes the place of one from the busiest address
    #[arg(long, env = "DRIFTLOCK_MAX_CONNECTIONS", value_name = "NUMBER")]
    #[arg(default_value = "512")]
    max_connections: NonZeroUsize,

    /// How long to go on serving after SIGTERM, while Services stop sending calls here
    #[arg(long, env = "DRIFTLOCK_SHUTDOWN_DELAY", value_name = "DURATION")]
    #[arg(default_value = "0s", value_parser = duration)]
    shutdown_delay: SignedDuration,

    #[command(flatten)]
    cluster: ClusterArgs,
    #[command(flatten)]
    tls: TlsArgs,
    #[command(flatten)]
    argo: ArgoArgs,
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    policy: PolicyArgs,

    #[command(flatten)]
    unmanaged: UnmanagedArg,
}

pub async fn run(args: Args) -> anyhow::Result<Outcome> {
    let stop = stop_signal()?;
    let mut settings = args.policy.settings(&args.argo.installation())?;
    settings.unmanaged = args.unmanaged.unmanaged;
    let client = client(&args.cluster).await?;
    let watches = Watches::new(client.clone());
    let baselines = Baselines::new(args.source.config(args.argo.flags())?, client.clone())?;
    let webhook_socket = bind(args.listen, "--listen").await?;
    let metrics_socket = bind(args.metrics_listen, "--metrics-listen").await?;
    let configurations = Configurations::watch(&watches, args.webhook_configuration);
    let tls = args.tls.start(&watches, &configurations).await?;
    let metrics = Arc::new(Metrics::default());
    metrics.register(|registry| crate::baselines::register(&baselines, registry));
    let caches = Arc::new(Caches::watch(&watches, settings.clone()));
    // It keeps the baselines current, and tells the policies in which namespaces it finds Argo CD.
    let follower = Follower::start(&baselines, &watches, caches.policies.catalog_mover());
    let cluster_name = args.cluster_name.unwrap_or_default();
    let mut recorder =
        Recorder::start(cluster_name, std::io::stdout(), Some(client), Arc::clone(&metrics))
            .context("cannot start writing records")?;
    if !args.history_retention.is_zero() {
        recorder.keep_history(HistoryConfig {
            watches: watches.clone(),
            caches: Arc::clone(&caches),
            baselines: baselines.clone(),
            retention: args.history_retention,
        });
    }
    info!(
        version = env!("CARGO_PKG_VERSION"),
        webhook = %webhook_socket.local_addr()?,
        metrics = %metrics_socket.local_addr()?,
        default_mode = %settings.default_mode,
        baselines = baselines.source().as_str(),
        "listening"
    );
    // Admission calls have a runtime of their own, so that no watch delays them. It has one worker, since
    // two would cost a seventh more in waking each other.
    let calls = threads::runtime("admission", 1)?;
    let server = Server {
        admission: Admission {
            caches,
            baselines,
            recorder,
            metrics,
            follower: Arc::new(follower),
            rules: Arc::default(),
            denial_help: args.denial_help.unwrap_or_default(),
            // A stranger is a caller that has failed to prove that it is the API server.
            is_for_strangers: false,
        },
        webhook_socket,
        metrics_socket,
        tls,
        watches,
        configurations,
        max_connections: args.max_connections.get(),
        shutdown_delay: args.shutdown_delay.unsigned_abs(),
    };
    let outcome = server.run(calls.handle(), stop.map(drop)).await;
    calls.shutdown_background();
    outcome.context("cannot go on serving")?;
    Ok(Outcome::Clean)
}

/// The cluster need not be up: the server waits for it, and is not ready meanwhile.
async fn client(cluster: &ClusterArgs) -> anyhow::Result<Client> {
    let mut config = cluster.selected().config().await?;
    // Silent retries would hide from readiness that a watch is down.
    config.default_retry = false;
    proxy::client(config).context("cannot log in to the cluster")
}

async fn bind(address: SocketAddr, flag: &str) -> anyhow::Result<TcpListener> {
    (TcpListener::bind(address).await)
        .with_context(|| format!("cannot listen on {address} ({flag})"))
}
