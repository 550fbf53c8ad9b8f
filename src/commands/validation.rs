//! Whether the API server would take a manifest: by its schema, and by a dry run where the user may.

use std::collections::HashMap;
use std::rc::Rc;

use http::StatusCode;
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Value, json};

use super::Inspector;
use crate::argo::{SYNC_OPTIONS, TRACKING_ID, annotation};
use crate::cluster::api::{self, Cause, Verb};
use crate::json::Json;
use crate::kinds::Quirks;
use crate::object::{
    ObjectRef, Path, Segment, Shape, nonconformities, overlay, starts_with_fields,
};

const DRY_RUN: &str = "?dryRun=All&fieldValidation=Ignore&fieldManager=driftlock";
/// How the API server's own validation words it.
const IMMUTABLE: [&str; 5] =
    ["immutable", "Forbidden: updates to", "may not change", "cannot change", "may not be changed"];

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Violation {
    /// As the API server or the schema writes it. It is empty for the whole object.
    pub field: String,
    pub reason: String,
}

/// How far a manifest could be checked.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum CheckDepth {
    Nothing,
    Schema,
    DryRun,
}

pub struct Validator<'a> {
    inspector: &'a Inspector,
    /// False if this cluster is not the destination, or is to be left alone.
    may_dry_run: bool,
    /// The CRDs that come with the manifests, which the cluster may have in an older form.
    crds: Vec<Value>,
    components: Mutex<HashMap<String, Option<Rc<Value>>>>,
}

impl<'a> Validator<'a> {
    pub fn new(inspector: &'a Inspector, may_dry_run: bool, crds: Vec<Value>) -> Self {
        Self { inspector, may_dry_run, crds, components: Mutex::default() }
    }

    /// The problems that `new` has and `old` had not.
    pub async fn new_problems(
        &self,
        object: &ObjectRef,
        old: Option<Json<'_>>,
        new: Json<'_>,
    ) -> (Vec<Violation>, CheckDepth) {
        let (mut problems, depth) = self.problems(object, new).await;
        if let Some(old) = old
            && !problems.is_empty()
        {
            let (known, _) = self.problems(object, old).await;
            problems.retain(|it| !known.contains(it));
        }
        (problems, depth)
    }

    async fn problems(
        &self,
        object: &ObjectRef,
        manifest: Json<'_>,
    ) -> (Vec<Violation>, CheckDepth) {
        let object =
            ObjectRef { api_version: ObjectRef::of(manifest).api_version, ..object.clone() };
        let mut manifest = manifest.to_value();
        if object.name.is_empty() {
            let reason = "it is required".to_owned();
            return (
                vec![Violation { field: "metadata.name".to_owned(), reason }],
                CheckDepth::Schema,
            );
        }
        if let Some(schema) = self.own_schema(&object) {
            return (against(&manifest, schema, &Value::Null), CheckDepth::Schema);
        }
        let kinds = &self.inspector.kinds;
        let Some(kind) = kinds.exactly(&object.api_version, &object.kind) else {
            // A CRD may come with another Application.
            let served = kinds.preferred(object.group(), &object.kind).map(|it| it.object("", ""));
            let is_wrong =
                kinds.has_group(object.group()) && served.as_ref().unwrap_or(&object).is_builtin();
            let reason = "the cluster has no such kind in this version".to_owned();
            let problem = is_wrong.then_some(Violation { field: "apiVersion".to_owned(), reason });
            return (problem.into_iter().collect(), CheckDepth::Nothing);
        };
        let components = self.components(&object).await;
        let schema = components.as_deref().and_then(|all| Some((schema_of(all, &object)?, all)));
        let depth = if schema.is_some() { CheckDepth::Schema } else { CheckDepth::Nothing };
        let mut problems = schema.map(|(it, all)| against(&manifest, it, all)).unwrap_or_default();
        if !self.may_dry_run {
            return (problems, depth);
        }
        // Without its mark, the guard does not take this for somebody's edit.
        json_patch::merge(
            &mut manifest,
            &json!({"metadata": {"annotations": {TRACKING_ID: null}}}),
        );
        let create = async |namespace: &str, manifest: &Value| {
            let path = kind.collection(if kind.namespaced { namespace } else { "" }) + DRY_RUN;
            api::causes(&self.inspector.client, Verb::Create, &path, manifest).await
        };
        let mut created = create(&object.namespace, &manifest).await;
        // The sync may be what creates its namespace.
        if created.as_ref().is_err_and(|error| error.is(StatusCode::NOT_FOUND)) {
            json_patch::merge(&mut manifest, &json!({"metadata": {"namespace": null}}));
            created = create("default", &manifest).await;
        }
        let causes = match created {
            Ok(causes) => causes,
            // An object is validated before its name is looked up.
            Err(error) if error.is(StatusCode::CONFLICT) => Vec::new(),
            Err(_) => return (problems, depth),
        };
        // The live Service holds its own ports and addresses.
        let causes = causes.into_iter().filter(|it| !it.message.contains("already allocated"));
        let causes = Vec::from_iter(causes.map(|cause| problem(&object, cause)));
        // The schema names the field of a value that cannot be decoded, and the API server does not.
        let is_known = |it: &Violation| {
            problems.iter().any(|own| it.field.is_empty() || own.field == it.field)
        };
        let more = Vec::from_iter(causes.into_iter().filter(|it| !is_known(it)));
        problems.extend(more);
        (problems, CheckDepth::DryRun)
    }

    /// The problems of changing `paths` of the live object to what `new` has.
    pub async fn immutables(
        &self,
        object: &ObjectRef,
        (new, shape): (Json<'_>, Shape<'_>),
        paths: &[&Path],
    ) -> Vec<Violation> {
        let is_recreated =
            annotation(new, SYNC_OPTIONS).is_some_and(|it| it.contains("Force=true"));
        let immutable = |field: &str| Violation {
            field: field.to_owned(),
            reason: "it cannot be changed once the object exists".to_owned(),
        };
        if is_recreated {
            return Vec::new();
        }
        if let Some(causes) = self.try_update(object, (new, shape), paths).await {
            // Such a message quotes the live object.
            let causes =
                causes.iter().filter(|it| IMMUTABLE.iter().any(|word| it.message.contains(word)));
            return causes.map(|it| immutable(&it.field)).collect();
        }
        let is_selector = |path: &&Path| {
            Quirks::of(object).restarts_pods && starts_with_fields(path, &["spec", "selector"])
        };
        Vec::from_iter(paths.iter().any(is_selector).then(|| immutable("spec.selector")))
    }

    async fn try_update(
        &self,
        object: &ObjectRef,
        (new, shape): (Json<'_>, Shape<'_>),
        paths: &[&Path],
    ) -> Option<Vec<Cause>> {
        if !self.may_dry_run {
            return None;
        }
        let kind = self.inspector.kind_of(object).ok()?;
        let live = self.inspector.read(object).await.ok()?;
        let named =
            |path: &&'_ Path| path.iter().take_while(|it| !matches!(it, Segment::Index(_))).count();
        let paths = Vec::from_iter(paths.iter().map(|path| path.prefix(named(path))));
        let updated = overlay(live.root(), Some(new), shape, &paths);
        let path = kind.path(&object.namespace, &object.name) + DRY_RUN;
        api::causes(&self.inspector.client, Verb::Replace, &path, &updated).await.ok()
    }

    fn own_schema(&self, object: &ObjectRef) -> Option<&Value> {
        let is = |value: &Value, pointer, text: &str| {
            value.pointer(pointer).is_some_and(|it| it == text)
        };
        let is_its = |crd: &&Value| {
            is(crd, "/spec/group", object.group()) && is(crd, "/spec/names/kind", &object.kind)
        };
        let versions = self.crds.iter().find(is_its)?.pointer("/spec/versions")?.as_array()?;
        let version = object.api_version.rsplit('/').next()?;
        versions.iter().find(|it| is(it, "/name", version))?.pointer("/schema/openAPIV3Schema")
    }

    /// Every user may read these.
    async fn components(&self, object: &ObjectRef) -> Option<Rc<Value>> {
        let root = if object.group().is_empty() { "api" } else { "apis" };
        let path = format!("/openapi/v3/{root}/{}", object.api_version);
        if let Some(known) = self.components.lock().get(&path) {
            return known.clone();
        }
        let document = api::get(&self.inspector.client, &path, api::JSON).await.ok();
        let all = document
            .and_then(|it| Some(Rc::new(it.root().at(&["components", "schemas"])?.to_value())));
        self.components.lock().insert(path, all.clone());
        all
    }
}

fn schema_of<'v>(components: &'v Value, object: &ObjectRef) -> Option<&'v Value> {
    let version = object.api_version.rsplit('/').next();
    let wanted = json!({"group": object.group(), "version": version, "kind": object.kind});
    components.as_object()?.values().find(|schema| {
        let kinds = schema.get("x-kubernetes-group-version-kind").and_then(Value::as_array);
        kinds.is_some_and(|it| it.contains(&wanted))
    })
}

fn against(manifest: &Value, schema: &Value, components: &Value) -> Vec<Violation> {
    let found = nonconformities(manifest, schema, components).into_iter();
    found.map(|(path, reason)| Violation { field: path.to_string(), reason }).collect()
}

fn problem(object: &ObjectRef, Cause { field, message }: Cause) -> Violation {
    // Validation quotes the values that it refuses.
    let is_secret = Quirks::of(object).is_confidential;
    Violation {
        field,
        reason: if is_secret { "the API server refuses it".into() } else { message },
    }
}
