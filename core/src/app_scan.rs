//! The scan of one Application from nothing but the answers of Argo CD's API. They hold its last comparison:
//! Git's manifest and the live state of each object.
//!
//! This module only prepares the inputs of [`judge::inspect`](crate::judge::inspect), which judges as in a
//! scan with a kubeconfig. `scan --via argocd` and the page in Argo CD's UI both go through it.
//!
//! ```
//! use driftlock_core::app_scan::scan_application;
//! use serde_json::json;
//!
//! let settings = json!({"appLabelKey": "app", "controllerNamespace": "argocd"});
//! let application = json!({"metadata": {"name": "shop"}, "status": {
//!     "reconciledAt": "2026-01-01T12:00:00Z", "sync": {"status": "Synced"},
//! }});
//! let git = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}});
//! let mut live = git.clone();
//! live["data"] = json!({"debug": "1"});
//! let answer = json!({"items": [{"targetState": git.to_string(), "liveState": live.to_string()}]});
//!
//! let [application, settings, answer] = [application, settings, answer].map(|it| it.to_string());
//! let now = "2026-01-01T12:01:00Z".parse().unwrap();
//! let scan = scan_application(&application, &settings, &answer, now).unwrap();
//! assert_eq!(scan.objects[0].findings[0].drift.finding.path.to_string(), "data.debug");
//! ```

mod answer;
mod changed_lines;
mod cluster;
mod compared;
mod embedded_secret;
mod orphans;
mod result;
#[cfg(test)]
mod tests;

use jiff::{SignedDuration, Timestamp};

pub use self::answer::{ANSWER_FIELDS, ManagedResource, read_answer};
pub use self::changed_lines::{ChangedLine, changed_lines, declared_manifest};
pub use self::cluster::{ClusterFacts, crd_groups, crd_schema, is_outage, probe_object};
pub use self::compared::Compared;
pub use self::orphans::read_orphans;
pub use self::result::{AppScan, Found, NotScanned, ObjectScan, Skipped, Unknown, shown};
use crate::argo::application::ComparisonFailure;
use crate::argo::{ApiSettings, Application, Flags, IgnoreRules, Installation};
use crate::policy::{Policies, Settings};

/// Takes the JSON of `/api/v1/applications/NAME`, of `/api/v1/settings`, and of
/// `/api/v1/applications/NAME/managed-resources`. For many Applications, keep a [`Scanner`].
pub fn scan_application(
    application: &str,
    settings: &str,
    answer: &str,
    now: Timestamp,
) -> Result<AppScan, NotScanned> {
    let settings = ApiSettings::from_answer(&serde_json::from_str(settings).unwrap_or_default())?;
    let application =
        serde_json::from_str(application).map_err(|_| NotScanned::Unreadable("an Application"))?;
    let scanner = Scanner::new(settings, Flags::default(), &Settings::default());
    scanner.scan(&application, answer, &ClusterFacts::default(), now)
}

/// What holds for every Application of one Argo CD.
pub struct Scanner {
    pub installation: Installation,
    /// A comparison that is older than this is stale.
    pub max_age: SignedDuration,
    /// The `ignoreDifferences` rules of `argocd-cm`, which apply to all Applications.
    system_rules: IgnoreRules,
    policies: Policies,
}

impl Scanner {
    /// Argo CD compares every three minutes by default, and large installations less often.
    pub const DEFAULT_MAX_AGE: SignedDuration = SignedDuration::from_mins(20);

    pub fn new(settings: ApiSettings, flags: Flags, policy: &Settings) -> Self {
        let ApiSettings { mut instance, rules, .. } = settings;
        if instance.namespace.is_empty() {
            let namespace = flags.namespace.as_deref().unwrap_or(Installation::DEFAULT_NAMESPACE);
            namespace.clone_into(&mut instance.namespace);
        }
        let installation = Installation::new(flags, vec![instance]);
        Self {
            policies: Policies::new(policy.for_installation(&installation), []),
            system_rules: rules,
            max_age: Self::DEFAULT_MAX_AGE,
            installation,
        }
    }

    /// Whether the last comparison of `application` can be relied on. Call this before asking for
    /// its managed resources: where Argo CD has none in its cache, that call starts a refresh.
    pub fn check(&self, application: &Application, now: Timestamp) -> Result<(), NotScanned> {
        match application.comparison_failure() {
            Some(ComparisonFailure::Cluster) => return Err(NotScanned::ClusterAway),
            Some(ComparisonFailure::Other) => return Err(NotScanned::ComparisonFailed),
            None => {}
        }
        let compared_at = application.compared_at().ok_or(NotScanned::NeverCompared)?;
        if now.duration_since(compared_at) > self.max_age {
            return Err(NotScanned::Stale(compared_at));
        }
        Ok(())
    }

    /// Judges every object in `answer`, the JSON of the Application's managed resources.
    pub fn scan(
        &self,
        application: &Application,
        answer: &str,
        cluster: &ClusterFacts,
        now: Timestamp,
    ) -> Result<AppScan, NotScanned> {
        let resources = read_answer(answer)?;
        Ok(Compared::new(self, application, &resources, cluster, now)?.scan(&resources))
    }

    /// One sentence for each `ignoreDifferences` rule of `argocd-cm` that driftlock cannot run.
    pub fn unusable_rules(&self) -> &[String] {
        self.system_rules.unusable()
    }
}
