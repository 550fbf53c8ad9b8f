//! Whether the guard, with its flags, knows the objects that Argo CD manages. One that does not
//! finds nothing, and so looks healthy.
//!
//! A `Report` is what the guard says of itself. A hub is an Argo CD that deploys here from another cluster.

use std::sync::Arc;

use indicatif::ProgressBar;
use kube::Client;

use super::{Check, State};
use crate::argo::{Flags, Tracking};
use crate::baselines::{Config, installation_in_cluster};
use crate::cluster::Discovery;
use crate::commands::scan::{ClusterScan, Scope};
use crate::commands::{Error, Extent, Inspector, Setup, listed};
use crate::json::text::counted;
use crate::render;
use crate::webhook::probe::Report;

const UNSET: &str = "Unset the chart's argocd values, and the guard finds them out itself.";

/// Checks that the guard's flags agree with `argocd-cm` on how Argo CD marks its objects.
pub async fn check_tracking(client: &Client, report: &Report) -> Check {
    const NAME: &str = "argocd-tracking";
    let (told, found) = (&report.argocd_flags, &report.argocd_namespaces);
    let actual = installation_in_cluster(
        client,
        &Flags { namespace: told.namespace.clone(), ..Flags::default() },
    )
    .await;
    // The order of merging matters only if both set a field, and to different values.
    let contradicts = |theirs: &Tracking| told.tracking.or(theirs) != theirs.or(&told.tracking);
    if let Some(instance) = actual.instances.iter().find(|it| contradicts(&it.tracking)) {
        let detail = format!(
            "the guard's flags contradict the resourceTrackingMethod, instanceLabelKey or installationID of {}/argocd-cm",
            instance.namespace
        );
        return Check::problem(NAME, detail, UNSET);
    }
    if found.is_empty() {
        let remedy =
            "That is expected if a hub deploys here. Otherwise see docs/guides/install.md.";
        return Check::warning(NAME, "the guard has found no Argo CD in this cluster", remedy);
    }
    Check::ok(
        NAME,
        format!("the guard follows the Argo CD in {}", listed(found.iter().map(String::as_str))),
    )
}

/// Scans with the guard's flags, and names the Applications whose objects it does not recognise.
pub async fn check_coverage(client: &Client, report: &Report) -> Vec<Check> {
    coverage(client, report).await.unwrap_or_else(|error| {
        let check = match error {
            Error::Source(render::Error::Cluster { cause, .. }) => {
                Check::unknown(COVERAGE, &cause, "list Applications")
            }
            other => {
                Check::new(State::Unknown, COVERAGE, other, "Run `driftlock scan -A` instead.")
            }
        };
        vec![check]
    })
}

const COVERAGE: &str = "applications";

async fn coverage(client: &Client, report: &Report) -> Result<Vec<Check>, Error> {
    let config = Config {
        flags: report.argocd_flags.clone(),
        clusters: report.argocd_clusters.clone(),
        ..Config::default()
    };
    let kinds = Discovery::discover(client).await.map_err(Error::Discovery)?;
    let mut selection = Scope::default().select(&kinds)?;
    let inspector =
        Inspector::open(client.clone(), kinds, Setup { config, settings: Arc::default() }, "")
            .await?;
    match inspector.survey.applications.clone() {
        Ok(0) | Err(render::Error::NoApplications) => return Ok(Vec::new()),
        outcome => outcome?,
    };
    let inventories = inspector.survey.inventories();
    let resources = || inventories.iter().filter(|it| it.is_here).flat_map(|it| &it.resources);
    // Only the kinds that the Applications deploy are listed, since no other can hold a missed object.
    selection.parts.retain(|part| {
        resources().any(|it| it.kind == part.kind.name && it.group == part.kind.group())
    });
    let scan = ClusterScan {
        inspector: &inspector,
        selection: &selection,
        progress: &ProgressBar::hidden(),
        with_values: false,
    }
    .run()
    .await?;
    if let Some(gap) = scan.not_scanned.iter().find(|it| matches!(it.extent, Extent::Kind { .. })) {
        return Ok(vec![Check::new(
            State::Unknown,
            COVERAGE,
            format!("{}: {}", gap.extent, gap.reason),
            "Run this as a user who may list it.",
        )]);
    }
    let missed =
        scan.not_scanned.iter().filter(|it| matches!(it.extent, Extent::Application { .. }));
    let remedy = format!("`driftlock scan --app NAME` says more. {UNSET}");
    let mut checks: Vec<_> = missed
        .map(|gap| Check::problem(COVERAGE, format!("{}: {}", gap.extent, gap.reason), &remedy))
        .collect();
    if checks.is_empty() {
        checks.push(Check::ok(
            COVERAGE,
            format!(
                "all objects of {} can be judged",
                counted(scan.applications.len(), "Application")
            ),
        ));
    }
    Ok(checks)
}
