//! What the webhook would read from a cluster, read from files.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Context as _, bail, ensure};
use jiff::Timestamp;
use serde_json::Value;

use super::Args;
use super::input::File;
use super::scope::cluster_scoped;
use crate::argo::{Desired, Ignores, Installation, Listing, Provenance, Source};
use crate::cluster::{Labels, implied_labels};
use crate::judge::{self, Context, Request, Structure, Subject, Verdict, Writer};
use crate::object::{Document, GroupKind, Json, KindSchema, ObjectRef, Schema, Shape};
use crate::policy::{MODE_LABEL, Mode, Policies, Readiness};

pub struct World {
    pub now: Timestamp,
    installation: Installation,
    mode: Option<Mode>,
    policies: Policies,
    namespaces: BTreeMap<String, Labels>,
    schemas: Vec<Schema>,
    cluster_scoped: HashSet<GroupKind>,
    baselines: Vec<Document<'static>>,
    live: Vec<Document<'static>>,
    /// Whether the baselines are the old manifests, which are marked here and not by an Argo CD.
    has_own_marks: bool,
}

pub struct Judged {
    /// `None` if Argo CD does not manage the object.
    pub subject: Option<Subject>,
    pub verdict: Option<Verdict>,
}

/// A manifest may leave its namespace to whoever applies it.
pub fn is_same_object(left: &ObjectRef, right: &ObjectRef) -> bool {
    let is_same_place = left.namespace == right.namespace
        || left.namespace.is_empty()
        || right.namespace.is_empty();
    left.is(right.group(), &right.kind) && left.name == right.name && is_same_place
}

fn documents(files: &[File]) -> anyhow::Result<Vec<Document<'static>>> {
    let each = files
        .iter()
        .flat_map(|file| file.documents.iter().map(move |document| (file, document)));
    each.map(|(file, document)| Document::from_value(document).with_context(|| file.name.clone()))
        .collect()
}

impl World {
    /// The Application of a manifest that has no mark.
    pub const APPLICATION: &str = "review";

    pub fn load(args: &Args) -> anyhow::Result<Self> {
        let installation = args.argo.installation();
        let now = args.at.unwrap_or_else(Timestamp::now);
        let policy_files = File::read_all(&args.policy)?;
        let manifests = policy_files.iter().flat_map(|file| &file.documents);
        let (namespaces, resources): (Vec<_>, Vec<_>) =
            manifests.partition(|it| it["kind"] == "Namespace");
        let policies = Policies::from_manifests(args.settings.settings(&installation)?, resources)
            .context("--policy")?;
        for resource in policies.resources() {
            if let Readiness::Invalid(reason) = policies.readiness(resource, now) {
                bail!(
                    "--policy: {} {:?}: {reason}",
                    resource.kind.as_str(),
                    resource.name
                );
            }
        }
        let crds = File::read_all(&args.crd)?;
        Ok(Self {
            now,
            installation,
            mode: args.mode,
            policies,
            namespaces: namespaces
                .into_iter()
                .map(labelled)
                .collect::<Result<_, _>>()?,
            schemas: schemas(&crds)?,
            cluster_scoped: cluster_scoped(&crds),
            baselines: documents(&File::read_all(&args.baseline)?)?,
            live: documents(&File::read_all(&args.live)?)?,
            has_own_marks: false,
        })
    }

    pub fn is_managed(&self, object: &Document<'_>) -> bool {
        let mut reference = ObjectRef::of(object.root());
        reference.namespace.clear();
        Subject::of(object.root(), reference, &self.installation, |_| {
            Listing::NobodyToAsk
        })
        .is_some()
    }

    /// Makes `manifest` Git's, unless `--baseline` has the object.
    pub fn declare(&mut self, manifest: &Value) -> anyhow::Result<()> {
        self.has_own_marks = true;
        self.baselines.push(Document::from_value(manifest)?);
        Ok(())
    }

    fn schema(&self, object: &ObjectRef) -> Option<KindSchema<'_>> {
        let mut schemas = self.schemas.iter().chain([&**Schema::builtin()]);
        schemas.find_map(|schema| schema.kind(&object.api_version, &object.kind))
    }

    /// Without its CRD, a custom kind is taken to be namespaced.
    pub fn is_cluster_scoped(&self, object: &ObjectRef) -> bool {
        self.cluster_scoped.contains(&object.group_kind())
    }

    pub fn with_shape<T>(
        &self,
        reference: &ObjectRef,
        object: Json<'_>,
        read: impl Fn(Shape<'_>) -> T,
    ) -> T {
        read(
            Structure::new(self.schema(reference), reference, &[Some(object)])
                .kind()
                .shape(),
        )
    }

    /// Runs both webhooks, as the API server does.
    pub fn judge(&self, request: &Request<'_>) -> anyhow::Result<Judged> {
        let needs_parent =
            request.is_scale() && judge::writer(request, &self.installation) == Writer::Other;
        let parent = needs_parent.then(|| self.parent(request)).flatten();
        // Only a policy with `scope: All` can deny a scaling.
        ensure!(
            parent.is_some() || !needs_parent || self.policies.resources().is_empty(),
            "a Scale does not say whether Argo CD manages its object: give that with --live"
        );
        let subject_for =
            |installation| judge::subject(request, parent, installation, |_| Listing::NobodyToAsk);
        let plain = Installation::default();
        let Some(subject) = subject_for(&self.installation)
            .or_else(|| subject_for(self.has_own_marks.then_some(&plain)?))
        else {
            return Ok(Judged {
                subject: None,
                verdict: None,
            });
        };
        let object = &subject.object;
        let mut labels = self
            .namespaces
            .get(&subject.policy_namespace)
            .cloned()
            .unwrap_or_default();
        labels.extend(implied_labels(&subject.policy_namespace));
        labels.extend(
            self.mode
                .map(|mode| (MODE_LABEL.to_owned(), mode.to_string())),
        );
        let mut manifests = self.baselines.iter().map(Document::root);
        let desired = manifests
            .find(|it| is_same_object(&ObjectRef::of(*it), object))
            .map(|manifest| Desired {
                provenance: Provenance::unversioned(Source::Git),
                target: Some(manifest.raw().to_owned()),
                synced: None,
            });
        let context = Context {
            installation: &self.installation,
            schema: self.schema(object),
            desired: desired.as_ref(),
            ignores: &Ignores::default(),
            policy: &subject.policy(&self.policies, &labels, self.now),
            parent,
            now: self.now,
        };
        let verdict = match judge::mutate(request, &subject, &context).zip(request.object) {
            None => judge::validate(request, &subject, &context),
            Some((mutation, sent)) => {
                let mut patched = sent.to_value();
                json_patch::patch(&mut patched, &mutation.patch)?;
                let patched = Document::from_value(&patched)?;
                let request = Request {
                    object: Some(patched.root()),
                    ..request.clone()
                };
                mutation
                    .verdict
                    .or_else(|| judge::validate(&request, &subject, &context))
            }
        };
        Ok(Judged {
            subject: Some(subject),
            verdict,
        })
    }

    fn parent(&self, request: &Request<'_>) -> Option<Json<'_>> {
        let is_parent = |object: &Json<'_>| {
            let it = ObjectRef::of(*object);
            // Without discovery, a kind is known by the stem of its plural.
            let stem = it.kind.to_lowercase();
            it.name == request.name
                && it.namespace == request.namespace
                && it.group() == request.resource.group
                && request
                    .resource
                    .name
                    .starts_with(stem.trim_end_matches('y'))
        };
        self.live.iter().map(Document::root).find(is_parent)
    }
}

fn labelled(namespace: &Value) -> anyhow::Result<(String, Labels)> {
    let metadata = &namespace["metadata"];
    let name = metadata["name"]
        .as_str()
        .context("--policy: a Namespace lacks `metadata.name`")?;
    let labels: Option<Labels> = serde_json::from_value(metadata["labels"].clone())
        .ok()
        .with_context(|| format!("--policy: the labels of Namespace {name:?} must be strings"))?;
    Ok((name.to_owned(), labels.unwrap_or_default()))
}

fn schemas(files: &[File]) -> anyhow::Result<Vec<Schema>> {
    let mut schemas = Vec::new();
    for file in files {
        let crds = file
            .documents
            .iter()
            .filter(|it| it["kind"] == "CustomResourceDefinition");
        ensure!(
            crds.clone().next().is_some(),
            "{} holds no CustomResourceDefinition",
            file.name
        );
        for crd in crds {
            let crd = Document::from_value(crd).with_context(|| file.name.clone())?;
            schemas.push(Schema::from_crd(crd.root()).with_context(|| file.name.clone())?);
        }
    }
    Ok(schemas)
}
