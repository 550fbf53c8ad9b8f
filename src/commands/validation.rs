//! Whether the API server would take a manifest: by its schema, and by a dry run where the user may.
//!
//! `diff` and `adopt` use it. Where no dry run can be sent, the checks in `rules` stand in for it.

mod dry_run;
mod rules;
mod schemas;

use std::rc::Rc;

use serde::Serialize;
use serde_json::Value;

use super::Inspector;
use super::sync_options::{SyncMode, SyncOptions};
use crate::argo::Application;
use crate::cluster::ApiKind;
use crate::cluster::api::Cause;
use crate::json::Json;
use crate::kinds::Quirks;
use crate::object::{ObjectRef, UNKNOWN_FIELD, nonconformities};
use schemas::{FoundSchema, SchemaFinder};

/// The phrases by which the API server says that a field cannot be changed.
const IMMUTABLE: [&str; 5] =
    ["immutable", "Forbidden: updates to", "may not change", "cannot change", "may not be changed"];
const CANNOT_CHANGE: &str = "it cannot be changed once the object exists";

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Violation {
    /// As the API server or the schema writes it. It is empty for the whole object.
    pub field: String,
    pub reason: String,
}

impl Violation {
    fn new(field: &str, reason: &str) -> Self {
        Self { field: field.to_owned(), reason: reason.to_owned() }
    }
}

pub struct Validator<'a> {
    inspector: &'a Inspector,
    /// False if this cluster is not the destination, or is to be left alone.
    may_dry_run: bool,
    schemas: Rc<SchemaFinder<'a>>,
    /// `None` stands for one with default options that deploys to this cluster.
    application: Option<&'a Application>,
}

impl<'a> Validator<'a> {
    /// `crds` are those that come with the manifests, which the cluster may have in an older form.
    pub fn new(inspector: &'a Inspector, may_dry_run: bool, crds: Vec<Value>) -> Self {
        Self {
            inspector,
            may_dry_run,
            schemas: Rc::new(SchemaFinder::new(inspector, crds)),
            application: None,
        }
    }

    /// One that knows the destination and the sync options of `application`.
    pub fn for_application(&self, application: &'a Application) -> Self {
        Self {
            inspector: self.inspector,
            may_dry_run: self.may_dry_run && self.inspector.baselines.deploys_here(application),
            schemas: Rc::clone(&self.schemas),
            application: Some(application),
        }
    }

    fn options(&self, manifest: Json<'_>) -> SyncOptions {
        SyncOptions::of(self.application.unwrap_or(&Application::default()), Some(manifest))
    }

    /// `None` if no dry run may be sent, or if the cluster lacks the CRD that it would be judged by.
    fn kind_to_dry_run(&self, object: &ObjectRef) -> Option<&ApiKind> {
        if !self.may_dry_run || self.schemas.comes_with_change(object) {
            return None;
        }
        self.inspector.kind_of(object).ok()
    }

    /// The problems that `new` has and `old` had not, and why there may be more.
    pub async fn new_problems(
        &self,
        object: &ObjectRef,
        old: Option<Json<'_>>,
        new: Json<'_>,
    ) -> (Vec<Violation>, Option<String>) {
        let (mut problems, unchecked) = self.problems(object, new).await;
        if let Some(old) = old
            && !problems.is_empty()
        {
            let (known, _) = self.problems(object, old).await;
            // An API version that is not served is reported even if `old` had it, since nothing else of the
            // manifest could be checked.
            problems.retain(|it| !known.contains(it) || it.field == "apiVersion");
        }
        (problems, unchecked)
    }

    async fn problems(
        &self,
        object: &ObjectRef,
        manifest: Json<'_>,
    ) -> (Vec<Violation>, Option<String>) {
        let object =
            ObjectRef { api_version: ObjectRef::of(manifest).api_version, ..object.clone() };
        if object.name.is_empty() {
            return (vec![Violation::new("metadata.name", "it is required")], None);
        }
        let (options, manifest) = (self.options(manifest), manifest.to_value());
        let (mut problems, mut unchecked) = match self.schemas.find(&object, self.application).await
        {
            FoundSchema::Known { schema, components, is_behind } => {
                let mut found = nonconformities(&manifest, &schema, &components);
                if options.has("Validate=false") {
                    found.retain(|it| it.reason != UNKNOWN_FIELD);
                }
                // If the cluster may be newer than the schema, a field that the schema lacks may be valid.
                let (newer, wrong): (Vec<_>, Vec<_>) =
                    found.into_iter().partition(|it| is_behind && it.may_be_new);
                let unchecked = newer.first().map(|it| {
                    format!("{} may be newer than the schemas that driftlock carries", it.path)
                });
                let problems =
                    wrong.iter().map(|it| Violation::new(&it.path.to_string(), &it.reason));
                (problems.collect(), unchecked)
            }
            // The user has said that something else installs its CRD.
            _ if options.has("SkipDryRunOnMissingResource=true")
                && !self.schemas.is_of_kubernetes(&object) =>
            {
                (Vec::new(), None)
            }
            FoundSchema::NotServed(reason) => {
                return (vec![Violation::new("apiVersion", reason)], None);
            }
            FoundSchema::Unknown => {
                (Vec::new(), Some("no schema of its kind can be had".to_owned()))
            }
        };
        let Some(kind) = self.kind_to_dry_run(&object) else {
            rules::add_problems(&object, &manifest, &mut problems);
            return (problems, unchecked);
        };
        match dry_run::create(self.inspector, kind, &object, manifest.clone()).await {
            Ok(causes) => {
                // The schema names the field of a value that cannot be decoded, and the API server does not.
                let is_known = |it: &Cause| {
                    problems.iter().any(|own| it.field.is_empty() || own.field == it.field)
                };
                let more = Vec::from_iter(causes.into_iter().filter(|it| !is_known(it)));
                problems.extend(more.into_iter().map(|cause| violation(&object, cause)));
            }
            // The user may not write there, or a webhook refuses this user.
            Err(error) if error.is_client_error() => {
                rules::add_problems(&object, &manifest, &mut problems);
            }
            Err(error) => unchecked = Some(dry_run::failure(&error)),
        }
        (problems, unchecked)
    }

    /// What goes wrong when a sync writes `new` over the live object, and would not with `old`.
    /// `synced` is what the last sync wrote. An error says why that cannot be told.
    pub async fn update_problems(
        &self,
        object: &ObjectRef,
        synced: Option<Json<'_>>,
        old: Option<Json<'_>>,
        new: Json<'_>,
    ) -> Result<Vec<Violation>, String> {
        let options = self.options(new);
        // Before a client-side apply, Argo CD makes a binding again if its role has changed.
        // With `Force=true`, it deletes and creates any object that cannot be updated.
        let is_reconciled =
            object.group() == "rbac.authorization.k8s.io" && options.mode() == SyncMode::ClientSide;
        if options.has("Force=true") || is_reconciled {
            return Ok(Vec::new());
        }
        if let Some(kind) = self.kind_to_dry_run(object) {
            let update = |manifest| {
                dry_run::update(
                    self.inspector,
                    kind,
                    object,
                    options.mode(),
                    synced.or(old),
                    manifest,
                )
            };
            match update(new).await {
                Ok(mut causes) => {
                    if let (Some(old), false) = (old, causes.is_empty()) {
                        let known = update(old).await.unwrap_or_default();
                        causes.retain(|it| known.iter().all(|known| known.field != it.field));
                    }
                    return Ok(causes
                        .into_iter()
                        .map(|it| violation(object, without_live_value(it)))
                        .collect());
                }
                Err(error) if error.is_client_error() => {}
                Err(error) => return Err(dry_run::failure(&error)),
            }
        }
        Ok(match (synced, old) {
            (Some(synced), Some(old)) => {
                rules::update_problems(object, options.mode(), [synced, old], new)
            }
            _ => Vec::new(),
        })
    }
}

/// The message of an update may quote the live object, which not every reader of the output may see.
fn without_live_value(Cause { field, message }: Cause) -> Cause {
    let message = if IMMUTABLE.iter().any(|word| message.contains(word)) {
        CANNOT_CHANGE.to_owned()
    } else if message.starts_with("Invalid value") {
        format!("Invalid value: {}", message.rsplit(": ").next().unwrap_or_default())
    } else {
        message
    };
    Cause { field, message }
}

fn violation(object: &ObjectRef, Cause { field, message }: Cause) -> Violation {
    // Validation quotes the values that it refuses.
    let is_secret = Quirks::of(object).is_confidential && message != CANNOT_CHANGE;
    Violation {
        field,
        reason: if is_secret { "the API server refuses it".into() } else { message },
    }
}
