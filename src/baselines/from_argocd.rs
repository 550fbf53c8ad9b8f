//! Keeps the Applications in the store of baselines in step with Argo CD's API.
//!
//! Its stream drops events when a reader is slow, and never says so. So each round reads the
//! settings, lists everything, and only then follows the stream for a while.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};
use tracing::{debug, info, warn};

use crate::argo::{AppName, Application, Installation};
use crate::argocd::Argocd;
use crate::backoff::{self, Backoff};
use crate::baselines::Baselines;
use crate::baselines::application::KnownApplication;
use crate::baselines::store::Feed;
use crate::json::Document;
use crate::object::ObjectRef;
use crate::render::Error;

const MAX_BACKOFF: Duration = Duration::from_secs(30);

pub async fn follow_argocd(baselines: Baselines) {
    let Some(argocd) = &baselines.sources.argocd else {
        return;
    };
    // This counts the rounds in a row that failed or ended early. Each makes the next wait longer.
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
        sleep(Backoff::up_to(MAX_BACKOFF.min(baselines.config.refresh)).after(short_rounds)).await;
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
    baselines.sources.git.build_options.store(settings.build_options.map(Arc::new));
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

async fn follow_stream(
    baselines: &Baselines,
    argocd: &Argocd,
    argo: &Arc<Installation>,
) -> Result<(), Error> {
    let apply = |text: &str, is_deleted: bool| {
        let Some(application) = read(text) else {
            return;
        };
        if is_deleted || take(baselines, &application, argo).is_none() {
            baselines.store.remove(Feed::Argocd, &application.name(&argo.namespace));
        }
    };
    argocd.stream_applications(apply).await
}

/// Stores `application` and returns its name. `None` if it belongs to another Argo CD or is ruled out by
/// `--argocd-cluster`.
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

/// An Application that cannot be parsed is logged and skipped, so that it does not hide the others.
fn read(text: &str) -> Option<Application> {
    let application = serde_json::from_str(text).ok();
    if application.is_none() {
        let object = Document::parse_wrapped(text, 0).map(|it| ObjectRef::of(it.root()));
        let name = object.unwrap_or_default().name;
        warn!(?name, "cannot read one of Argo CD's Applications");
    }
    application
}
