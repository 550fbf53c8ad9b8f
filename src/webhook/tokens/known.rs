//! The paths that the API server is registered to call.
//!
//! Each normally ends in a secret token, as in `/validate/TOKEN`, so the path of a call tells who makes it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use super::plan::addresses;
use crate::webhook::configurations::Configurations;
use crate::webhook::tls::Tls;

/// How long an API server may go on calling with a token that has been replaced.
const OLD_TOKEN: Duration = Duration::from_secs(10);
/// The same for a path without a token. It is short, since anybody can call that.
const OLD_PLAIN_PATH: Duration = Duration::from_secs(1);
/// How long a call with an unknown token waits, in case the API server learned it first.
const NEW_TOKEN: Duration = Duration::from_millis(500);
/// For what no watch announces: a new certificate.
const RECHECK: Duration = Duration::from_secs(2);

/// What is known of whoever has posted a review.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Caller {
    /// It has the token, or a client certificate.
    ApiServer,
    /// No token is in force, so the API server could prove no more. The caller is taken for it.
    Unproven,
    /// It called a path that is not registered. It gets an answer, and nothing is recorded.
    Stranger,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Paths {
    /// Each with the end of its use, once it is no longer registered. The map's random key keeps
    /// the time of a look-up from telling anything about a token.
    by_path: HashMap<String, Option<Instant>>,
    /// No webhook configuration was found. All callers are then believed, since otherwise nothing would be
    /// recorded.
    is_unknown: bool,
}

fn has_token(path: &str) -> bool {
    path.matches('/').count() > 1
}

impl Paths {
    /// The paths once `registered` are in force. The others stay valid for a short time. `registered` is
    /// `None` if the webhook configurations are not known.
    pub(super) fn followed_by(&self, registered: Option<Vec<String>>, now: Instant) -> Self {
        let mut by_path = HashMap::new();
        for (path, end) in &self.by_path {
            let grace = if has_token(path) { OLD_TOKEN } else { OLD_PLAIN_PATH };
            let end = end.unwrap_or(now + grace);
            if now < end {
                by_path.insert(path.clone(), Some(end));
            }
        }
        let is_unknown = registered.is_none();
        by_path.extend(registered.into_iter().flatten().map(|path| (path, None)));
        Self { by_path, is_unknown }
    }

    pub(super) fn caller(&self, path: &str, now: Instant) -> Caller {
        let is_registered = match self.by_path.get(path) {
            Some(Some(end)) => now < *end,
            Some(None) => true,
            None => false,
        };
        if is_registered && has_token(path) {
            Caller::ApiServer
        } else if is_registered || self.is_unknown {
            Caller::Unproven
        } else {
            Caller::Stranger
        }
    }
}

#[derive(Clone)]
pub struct KnownPaths {
    paths: watch::Receiver<Paths>,
    tls: Arc<Tls>,
}

impl KnownPaths {
    pub fn follow(configurations: Configurations, tls: &Arc<Tls>) -> Self {
        let (sender, paths) = watch::channel(Paths::default());
        let known = Self { paths, tls: Arc::clone(tls) };
        let tls = Arc::clone(tls);
        tokio::spawn(async move {
            let [mut validating, mut mutating] =
                configurations.both().map(|it| it.mirror.latest.clone());
            loop {
                // Until the watches have had their first answer, every caller is a stranger.
                let is_awaited =
                    configurations.both().iter().any(|it| it.mirror.health.is_awaited());
                if !is_awaited {
                    let registered = registered_paths(&configurations, &tls);
                    sender.send_modify(|it| *it = it.followed_by(registered, Instant::now()));
                }
                tokio::select! {
                    Ok(()) = validating.changed() => {}
                    Ok(()) = mutating.changed() => {}
                    () = sleep(if is_awaited { RECHECK / 100 } else { RECHECK }) => {}
                }
            }
        });
        known
    }

    pub async fn caller(&self, path: &str) -> Caller {
        if self.tls.requires_client_certificate() {
            return Caller::ApiServer;
        }
        let caller = self.paths.borrow().caller(path, Instant::now());
        if caller != Caller::Stranger || !has_token(path) {
            return caller;
        }
        let mut paths = self.paths.clone();
        let news = paths.wait_for(|it| it.caller(path, Instant::now()) != Caller::Stranger);
        match timeout(NEW_TOKEN, news).await {
            Ok(Ok(paths)) => paths.caller(path, Instant::now()),
            _ => Caller::Stranger,
        }
    }
}

fn registered_paths(configurations: &Configurations, tls: &Tls) -> Option<Vec<String>> {
    let mut paths = Vec::new();
    for kind in configurations.both() {
        if !kind.mirror.health.is_loaded() {
            return None;
        }
        for (_, _, configuration) in configurations.own(kind, |host, ca| tls.is_accepted(host, ca))
        {
            paths.extend(addresses(&configuration).map(|it| it.path.to_owned()));
        }
    }
    // A named configuration that does not exist has the API server call nobody.
    let is_absent =
        paths.is_empty() && configurations.name.is_some() && configurations.are_absent();
    if paths.is_empty() && !is_absent {
        return None;
    }
    Some(paths)
}
