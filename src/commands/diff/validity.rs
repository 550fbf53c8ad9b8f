//! Finds what the API server would refuse of the manifests that the change in `driftlock diff` alters.

use std::collections::HashSet;

use super::comparison::ApplicationDiff;
use super::difference::InvalidField;
use super::revisions::{Revisions, Versions};
use crate::argo::Application;
use crate::commands::validation::{Validator, Violation};
use crate::commands::{Extent, Gap, Inspector};
use crate::json::Document;
use crate::json::text::wildcard_matches;
use crate::object::ObjectRef;

pub struct ComparedApplication {
    pub diff: ApplicationDiff,
    /// With its proposed spec.
    pub application: Application,
    pub revisions: Revisions,
}

/// Fills in `invalid` and `not_validated` of each diff. It runs once all Applications are rendered, since one
/// may bring the CRD of another's object.
pub async fn check(
    inspector: &Inspector,
    all: &mut [ComparedApplication],
    is_live: bool,
    skipped_kinds: &[String],
) {
    let is_changed_crd = |it: &Versions<'_>| {
        it.object.is("apiextensions.k8s.io", "CustomResourceDefinition")
            && it.proposed.map(|it| &it.text) != it.synced.map(|it| &it.text)
    };
    let crds = all.iter().flat_map(|it| it.revisions.objects()).filter(is_changed_crd);
    let crds = crds.filter_map(|it| serde_json::from_str(&it.proposed?.text).ok());
    let validator = Validator::new(inspector, is_live, crds.collect());

    for ComparedApplication { diff, application, revisions } in all {
        if let Some(cause) = &revisions.change.build_error {
            let (namespace, name) =
                (application.metadata.namespace.clone(), application.metadata.name.clone());
            let [api_version, kind] = ["argoproj.io/v1alpha1", "Application"].map(str::to_owned);
            let problem =
                Violation { field: String::new(), reason: format!("it does not build: {cause}") };
            diff.invalid.push(InvalidField {
                object: ObjectRef { api_version, kind, namespace, name },
                problem,
            });
        }
        let validator = validator.for_application(application);
        let changed: HashSet<_> = diff.this_change.iter().map(|it| &it.object).collect();
        for versions in revisions.objects().filter(|it| changed.contains(it.object)) {
            let [synced, old, new] = [versions.synced, versions.base, versions.proposed]
                .map(|it| Document::parse(it?.text.as_str()).ok());
            let (Some(new), Some(proposed)) = (new, versions.proposed) else { continue };
            let object = &proposed.object;
            if skipped_kinds.iter().any(|it| is_of_kind(object, it)) {
                continue;
            }
            let (old, new) = (old.as_ref().map(Document::root), new.root());
            let (mut problems, mut unchecked) = validator.new_problems(object, old, new).await;
            // Argo CD deletes a hook and creates it again, so the limits on updates do not apply to it.
            if problems.is_empty() && !versions.is_hook {
                let synced = synced.as_ref().map(Document::root);
                match validator.update_problems(object, synced, old, new).await {
                    Ok(more) => problems = more,
                    Err(reason) => unchecked = Some(reason),
                }
            }
            if problems.is_empty() {
                diff.not_validated
                    .extend(unchecked.map(|it| Gap::new(Extent::Object(object.clone()), it)));
            }
            diff.invalid.extend(
                problems
                    .into_iter()
                    .map(|problem| InvalidField { object: object.clone(), problem }),
            );
        }
    }
}

/// `pattern` is such as `Certificate`, `Certificate.cert-manager.io` or `*.cert-manager.io`.
fn is_of_kind(object: &ObjectRef, pattern: &str) -> bool {
    let (kind, group) = pattern.split_once('.').unwrap_or((pattern, "*"));
    wildcard_matches(&kind.to_lowercase(), &object.kind.to_lowercase())
        && wildcard_matches(group, object.group())
}
