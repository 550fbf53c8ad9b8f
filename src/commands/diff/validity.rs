//! Validates the manifests that a proposal changes.

use std::collections::HashMap;

use super::difference::{ChangedObject, InvalidField};
use super::revisions::{Revisions, Versions};
use crate::commands::validation::{CheckDepth, Validator, Violation};
use crate::commands::{Inspector, listed};
use crate::json::Document;
use crate::object::Inferred;

pub async fn check(
    inspector: &Inspector,
    revisions: &Revisions,
    may_dry_run: bool,
    this_change: &[ChangedObject],
) -> (Vec<InvalidField>, Option<String>) {
    let is_changed_crd = |it: &Versions<'_>| {
        it.object.is("apiextensions.k8s.io", "CustomResourceDefinition")
            && it.proposed.map(|it| &it.text) != it.synced.map(|it| &it.text)
    };
    let crds = revisions
        .objects()
        .filter(is_changed_crd)
        .filter_map(|it| serde_json::from_str(&it.proposed?.text).ok());
    let validator = Validator::new(inspector, may_dry_run, crds.collect());
    let changed: HashMap<_, _> = this_change.iter().map(|it| (&it.object, it)).collect();
    let (mut invalid, mut unchecked) = (Vec::new(), Vec::new());
    for versions in revisions.objects() {
        let Some(entry) = changed.get(versions.object) else { continue };
        if let Some((problems, depth)) = problems(inspector, &validator, versions, entry).await {
            unchecked.extend(
                (depth == CheckDepth::Nothing && problems.is_empty()).then_some(&entry.object.kind),
            );
            invalid.extend(
                problems
                    .into_iter()
                    .map(|problem| InvalidField { object: entry.object.clone(), problem }),
            );
        }
    }
    let kinds = listed(unchecked.into_iter().map(String::as_str));
    (invalid, (!kinds.is_empty()).then(|| format!("not validated, for lack of a schema: {kinds}")))
}

/// `None` for an object that the change deletes.
async fn problems(
    inspector: &Inspector,
    validator: &Validator<'_>,
    versions: Versions<'_>,
    entry: &ChangedObject,
) -> Option<(Vec<Violation>, CheckDepth)> {
    let [old, new] =
        [versions.base, versions.proposed].map(|it| Document::parse(it?.text.as_str()).ok());
    let (object, new) = (&entry.object, new?);
    let (mut problems, depth) =
        validator.new_problems(object, old.as_ref().map(Document::root), new.root()).await;
    if old.is_some() && versions.synced.is_some() {
        let served = inspector.served_schema(object).await;
        let unknown = Inferred::new(object, &[]);
        let schema = served.as_ref().and_then(|it| it.kind(&object.api_version, &object.kind));
        let paths = Vec::from_iter(entry.differences.iter().map(|it| &it.path));
        let shape = schema.unwrap_or(unknown.kind()).shape();
        problems.extend(validator.immutables(object, (new.root(), shape), &paths).await);
    }
    Some((problems, depth))
}
