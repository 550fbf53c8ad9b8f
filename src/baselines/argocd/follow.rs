//! Keeps the store's Applications in step with Argo CD's API.
//!
//! Its stream drops events when a reader is slow, and never says so. So each round reads the
//! settings, lists everything, and only then follows the stream for a while.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep, timeout};
use tracing::{debug, info, warn};

use super::Argocd;
use crate::argo::{AppName, Application, Installation};
use crate::baselines::application::KnownApplication;
use crate::baselines::store::Feed;
use crate::baselines::{Baselines, backoff};
use crate::json::Document;
use crate::object::ObjectRef;
use crate::render::Error;

const MAX_BACKOFF: Duration = Duration::from_secs(30);
/// Argo CD sends a keepalive every 15 seconds.
const MAX_SILENCE: Duration = Duration::from_mins(1);
/// Several times what the API server stores for one object.
const MAX_EVENT_BYTES: usize = 16 << 20;

#[derive(Deserialize)]
struct Line<'a> {
    #[serde(borrow)]
    result: Event<'a>,
}

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(rename = "type")]
    change: String,
    #[serde(borrow)]
    application: &'a RawValue,
}

pub async fn follow_argocd(baselines: Baselines) {
    let Some(argocd) = &baselines.fetcher.argocd else {
        return;
    };
    let mut short_rounds = 0_u32;
    loop {
        let started = Instant::now();
        match catch_up(&baselines, argocd).await {
            Ok(argo) => {
                if baselines.store.argocd_answered() {
                    info!("Argo CD's API is back");
                    short_rounds = 0;
                }
                baselines.counters.argocd_up.set(1);
                let round = backoff::jittered(baselines.config.refresh);
                match timeout(round, follow_stream(&baselines, argocd, &argo)).await {
                    Ok(Err(error)) => debug!(%error, "Argo CD's stream broke"),
                    Ok(Ok(())) => debug!("Argo CD's stream ended"),
                    Err(_) => short_rounds = 0,
                }
            }
            Err(error) => {
                baselines.counters.argocd_up.set(0);
                if baselines.store.argocd_failed(&error) {
                    warn!(%error, fallback = "the last good baselines, else applied", "cannot follow Argo CD's API");
                }
            }
        }
        let was_short = started.elapsed() < MAX_BACKOFF;
        short_rounds = if was_short { short_rounds.saturating_add(1) } else { 0 };
        sleep(backoff::after(short_rounds, MAX_BACKOFF.min(baselines.config.refresh))).await;
    }
}

async fn catch_up(baselines: &Baselines, argocd: &Argocd) -> Result<Arc<Installation>, Error> {
    let argo = read_settings(baselines, argocd).await?;
    list_argocd(baselines, argocd, &argo).await?;
    Ok(argo)
}

/// Checks the token, stores the system-wide ignore rules, and returns what else the settings say.
pub async fn read_settings(
    baselines: &Baselines,
    argocd: &Argocd,
) -> Result<Arc<Installation>, Error> {
    let settings = argocd.settings().await?;
    baselines.store.set_rules_from_argocd(settings.rules);
    let (mut instance, in_cluster) = (settings.instance, baselines.installation());
    if instance.namespace.is_empty() {
        instance.namespace.clone_from(&in_cluster.namespace);
    }
    Ok(Arc::new(Installation::new(in_cluster.flags.clone(), vec![instance])))
}

pub async fn list_argocd(
    baselines: &Baselines,
    argocd: &Argocd,
    argo: &Arc<Installation>,
) -> Result<(), Error> {
    let (this, argo) = (baselines.clone(), Arc::clone(argo));
    let keep = move |names: &mut HashSet<AppName>, text: &str| {
        names.extend(read(text).and_then(|application| take(&this, &application, &argo)));
    };
    let names = argocd.list(HashSet::new(), keep).await?;
    baselines.store.retain(Feed::Argocd, &names);
    Ok(())
}

/// Given no version to start from, the stream first repeats every Application, which covers the
/// time since the list. Given one, it would skip that time.
async fn follow_stream(
    baselines: &Baselines,
    argocd: &Argocd,
    argo: &Arc<Installation>,
) -> Result<(), Error> {
    const EXPECTED: &str = "a stream of Applications";
    let silent = |_| Error::TimedOut { what: "the next event", after: MAX_SILENCE };
    let open = argocd.0.open(&["stream", "applications"], &[], "text/event-stream");
    let mut response = timeout(MAX_SILENCE, open).await.map_err(silent)??;
    let mut line = Vec::new();
    while let Some(chunk) =
        timeout(MAX_SILENCE, argocd.0.chunk(&mut response)).await.map_err(silent)??
    {
        for piece in chunk.split_inclusive(|byte| *byte == b'\n') {
            line.extend_from_slice(piece);
            if line.len() > MAX_EVENT_BYTES {
                return Err(Error::Nonsense(EXPECTED));
            }
            if piece.ends_with(b"\n") {
                take_line(baselines, &std::mem::take(&mut line), argo)
                    .ok_or(Error::Nonsense(EXPECTED))?;
                tokio::task::yield_now().await;
            }
        }
    }
    Ok(())
}

/// A server-sent event, a keepalive, or the bare JSON that comes if a proxy drops `Accept`.
fn take_line(baselines: &Baselines, line: &[u8], argo: &Arc<Installation>) -> Option<()> {
    let json = line.strip_prefix(b"data:").unwrap_or(line).trim_ascii();
    if json.is_empty() || json.starts_with(b":") {
        return Some(());
    }
    let event = serde_json::from_slice::<Line>(json).ok()?.result;
    if let Some(application) = read(event.application.get())
        && (event.change == "DELETED" || take(baselines, &application, argo).is_none())
    {
        baselines.store.remove(Feed::Argocd, &application.name(&argo.namespace));
    }
    Some(())
}

fn take(
    baselines: &Baselines,
    application: &Application,
    argo: &Arc<Installation>,
) -> Option<AppName> {
    let known = KnownApplication::new(
        application,
        baselines.deploys_here(application),
        &baselines.config,
        argo,
    )?;
    baselines.store.apply(Feed::Argocd, known);
    Some(application.name(&argo.namespace))
}

/// One that cannot be read must not hide the others.
fn read(text: &str) -> Option<Application> {
    let application = serde_json::from_str(text).ok();
    if application.is_none() {
        let object = Document::parse_wrapped(text, 0).map(|it| ObjectRef::of(it.root()));
        let name = object.unwrap_or_default().name;
        warn!(?name, "cannot read one of Argo CD's Applications");
    }
    application
}
