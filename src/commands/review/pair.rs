//! The AdmissionReviews that an API server would send if the old manifests became the new ones.
//!
//! `driftlock review` passes them to the guard's code. The guard compares only objects that have Argo CD's
//! tracking mark, so an old manifest without one is given a mark and stands for Git's.

use anyhow::{Context, bail};
use serde_json::{Value, json};

use super::input::File;
use super::{ByName, Files};
use crate::admission::POD_NAME;
use crate::argo::{LAST_APPLIED, TRACKING_ID, annotation, read_manifest};
use crate::compare::BOOKKEEPING;
use crate::json::Document;
use crate::object::{FieldSet, ObjectRef, as_written};

/// Who makes the edit, where two manifests are given.
#[derive(clap::Args)]
pub struct Editor {
    /// The user who turns the old manifest into the new one
    #[arg(long, value_name = "NAME", default_value = "someone")]
    user: String,

    /// A group of that user. May be repeated
    #[arg(long, value_name = "NAME")]
    group: Vec<String>,

    /// The namespace of manifests that name none
    #[arg(short, long, value_name = "NAMESPACE", default_value = "default")]
    namespace: String,
}

const NO_MANAGED_FIELDS: &str = "The old manifest has no managedFields, so all of it counts as Git's. \
    Get it with `kubectl get --show-managed-fields`, or pass --baseline.";

/// An AdmissionReview, and what there is to say about how it was made up.
pub type SyntheticReview = (Value, Option<&'static str>);

/// An update for each object in both files, and a delete or a create for each in only one.
pub fn reviews(
    old: &File,
    new: &File,
    editor: &Editor,
    files: &mut Files,
) -> anyhow::Result<Vec<SyntheticReview>> {
    let ((before, _), (after, positions)) = (objects(old)?, objects(new)?);
    let mut after: Vec<_> = after.into_iter().map(Some).collect();
    let (mut reviews, mut has_pair) = (Vec::new(), false);
    for (mut reference, mut old) in before {
        let counterpart = positions.get(&reference).and_then(|&at| after.get_mut(at)?.take());
        has_pair |= counterpart.is_some();
        let mut new = counterpart.map(|(newer, manifest)| {
            reference.api_version = newer.api_version;
            if !newer.namespace.is_empty() {
                reference.namespace = newer.namespace;
            }
            manifest
        });
        let (stored, mut remark) = (Document::from_value(&old)?, None);
        if !files.is_managed(&stored) {
            files.declare(&reference, &old);
            // The mark names the destination, even of a cluster-scoped object.
            let named = editor.placed(&reference);
            for object in [Some(&mut old), new.as_mut()].into_iter().flatten() {
                mark_afresh(object, &named);
            }
        } else if old["metadata"]["managedFields"].is_null() {
            let declared =
                files.with_shape(&reference, stored.root(), |it| as_written(stored.root(), it));
            let is_guess = annotation(stored.root(), LAST_APPLIED).is_none()
                && files.declare(&reference, &declared);
            remark = is_guess.then_some(NO_MANAGED_FIELDS);
        } else if let Some(new) = &mut new {
            keep_ownership(&old, new, &reference, &editor.user, files)?;
        }
        reviews.push((editor.review(&reference, Some(old), new, files), remark));
    }
    if !has_pair {
        bail!(
            "{} and {} have no object in common: kinds, namespaces or names differ",
            old.name,
            new.name
        );
    }
    let create = |(reference, new)| (editor.review(&reference, None, Some(new), files), None);
    reviews.extend(after.into_iter().flatten().map(create));
    Ok(reviews)
}

type Objects = Vec<(ObjectRef, Value)>;

/// The objects of `file`, and where each is among them.
fn objects(file: &File) -> anyhow::Result<(Objects, ByName<usize>)> {
    let (mut objects, mut positions) = (Vec::new(), ByName::default());
    for (number, document) in (1..).zip(&file.documents) {
        let manifest = read_manifest(document.to_string()).with_context(|| file.name.clone())?;
        let reference = ObjectRef::of(manifest.root());
        if reference.name.is_empty() {
            bail!("{}: document {number} lacks `metadata.name`", file.name);
        }
        if !positions.insert(&reference, objects.len()) {
            bail!("{}: {reference} is there twice", file.name);
        }
        objects.push((reference, manifest.root().to_value()));
    }
    Ok((objects, positions))
}

/// Gives `object` a tracking mark, and drops managedFields and bookkeeping annotations such as last-applied.
/// Git's manifest has none of these, so they must not differ between the old and the new object.
fn mark_afresh(object: &mut Value, reference: &ObjectRef) {
    let ObjectRef { kind, namespace, name, .. } = reference;
    let mut annotations: serde_json::Map<_, _> =
        BOOKKEEPING.map(|key| (key.to_owned(), Value::Null)).into_iter().collect();
    let id = format!("{}:{}/{kind}:{namespace}/{name}", Files::APPLICATION, reference.group());
    annotations.insert(TRACKING_ID.to_owned(), id.into());
    json_patch::merge(
        object,
        &json!({"metadata": {"annotations": annotations, "managedFields": null}}),
    );
}

/// Adds a managedFields entry for the user, unless `new` has managedFields of its own. No API server has seen
/// the new object, so nothing else says that the edit is the user's.
fn keep_ownership(
    old: &Value,
    new: &mut Value,
    reference: &ObjectRef,
    user: &str,
    files: &Files,
) -> anyhow::Result<()> {
    let Some(entries) = old["metadata"]["managedFields"].as_array() else {
        return Ok(());
    };
    let given = &new["metadata"]["managedFields"];
    if given.is_null() || given.as_array() == Some(entries) {
        let document = Document::from_value(new)?;
        let fields = files.with_shape(reference, document.root(), |shape| {
            FieldSet::of_value(document.root(), shape, &[&[]])
        });
        let manager = if files.is_program(user) { "controller" } else { "kubectl" };
        let own = json!({"manager": manager, "operation": "Update", "fieldsV1": fields.to_value()});
        let entries: Vec<_> = entries.iter().cloned().chain([own]).collect();
        json_patch::merge(new, &json!({"metadata": {"managedFields": entries}}));
    }
    Ok(())
}

impl Editor {
    fn placed(&self, reference: &ObjectRef) -> ObjectRef {
        let mut placed = reference.clone();
        if placed.namespace.is_empty() {
            placed.namespace.clone_from(&self.namespace);
        }
        placed
    }

    fn review(
        &self,
        reference: &ObjectRef,
        old: Option<Value>,
        new: Option<Value>,
        files: &Files,
    ) -> Value {
        let version = reference.api_version.rsplit('/').next();
        let operation = match (&old, &new) {
            (None, _) => "CREATE",
            (_, None) => "DELETE",
            _ => "UPDATE",
        };
        // A stored object that names no namespace has none.
        let is_stored = old.as_ref().is_some_and(|old| !old["metadata"]["uid"].is_null());
        let namespace = if is_stored || files.is_cluster_scoped(reference) {
            reference.namespace.clone()
        } else {
            self.placed(reference).namespace
        };
        // A program is a long-running workload, and the guard knows one by the Pod that its token names.
        let extra = files.is_program(&self.user).then(|| json!({POD_NAME: ["review"]}));
        let mut review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
            "uid": "review",
            "kind": {"group": reference.group(), "version": version, "kind": reference.kind},
            "namespace": namespace,
            "name": reference.name,
            "operation": operation,
            "userInfo": {"username": self.user, "groups": self.group, "extra": extra},
        }});
        if let Some(request) = review.get_mut("request").and_then(Value::as_object_mut) {
            request
                .extend([("oldObject".to_owned(), old.into()), ("object".to_owned(), new.into())]);
        }
        review
    }
}
