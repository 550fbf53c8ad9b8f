//! `driftlock review`: the guard's judgement, with files in place of a cluster.
//!
//! The mark is the annotation or label by which Argo CD tracks an object, and a baseline is Git's manifest
//! for it. A program is a long-running workload, and a controller is one whose rights show that it is meant
//! to write the object. The guard asks the cluster about both, and here flags tell.

pub mod input;
pub mod pair;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;

use anyhow::{Context as _, bail, ensure};
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::Value;

use self::input::File;
use crate::argo::{
    AppFacts, AppName, Application, ArgoFacts, Desired, Fact, IgnoreRules, Ignores, Installation,
    Listed, Provenance, Source,
};
use crate::json::text::wildcard_matches;
use crate::json::{Document, Json};
use crate::judge::author::{self, PodLookup};
use crate::judge::unmanaged::{is_made_by_hand, judge_create};
use crate::judge::{self, Author, Facts, Inputs, Request, Structure, Subject, Verdict, Writers};
use crate::kinds::Quirks;
use crate::object::{GroupKind, KindSchema, Labels, ObjectRef, Schema, Shape, implied_labels};
use crate::policy::{MODE_LABEL, Mode, Policies, Readiness, Settings};
use crate::rewrite;

/// What stands for the cluster.
#[derive(clap::Args)]
pub struct Sources {
    /// The mode, as if the namespace had it as its label
    #[arg(long, value_name = "MODE")]
    mode: Option<Mode>,

    /// Policies, exceptions and Namespaces; for ignoreDifferences, Applications and argocd-cm. May be repeated
    #[arg(long, value_name = "FILE")]
    policy: Vec<PathBuf>,

    /// CRDs, for the list keys and defaults of custom resources. May be repeated
    #[arg(long, value_name = "FILE")]
    crd: Vec<PathBuf>,

    /// What Git declares [default: what Argo CD last applied]. May be repeated
    #[arg(long, value_name = "FILE")]
    baseline: Vec<PathBuf>,

    /// Live objects, for reviews of their `/scale`. May be repeated
    #[arg(long, value_name = "FILE")]
    live: Vec<PathBuf>,

    /// A service account that has a controller's rights; `*` matches anything. May be repeated
    #[arg(long, value_name = "USER")]
    controller: Vec<String>,

    /// A service account whose Pod belongs to a lasting workload; `*` matches anything. May be repeated
    #[arg(long, value_name = "USER")]
    program: Vec<String>,

    /// The time at which exceptions are looked at, as 2027-01-05T17:00:00Z [default: now]
    #[arg(long, value_name = "TIME")]
    at: Option<Timestamp>,
}

/// What the guard would read from the cluster, as loaded from the flags' files.
pub struct Files {
    pub now: Timestamp,
    installation: Installation,
    mode: Option<Mode>,
    controllers: Vec<String>,
    programs: Vec<String>,
    policies: Policies,
    namespaces: BTreeMap<String, Labels>,
    schemas: Vec<Schema>,
    cluster_scoped: HashSet<GroupKind>,
    applications: BTreeMap<AppName, IgnoreRules>,
    /// The `ignoreDifferences` rules of `argocd-cm`, which hold for all Applications.
    system_ignores: Option<IgnoreRules>,
    baselines: ByName<String>,
    /// By name.
    live: HashMap<String, Vec<Document<'static>>>,
    /// Whether old manifests serve as baselines. `review` may then have marked them itself, in the default
    /// way and whatever the installation's tracking settings are.
    has_own_marks: bool,
}

pub struct Judged {
    pub is_managed: bool,
    /// `None` if the guard would not look at the object.
    pub subject: Option<Subject>,
    pub verdict: Option<Verdict>,
    /// Whether the guard would ask the API server about the writer's Pod, of which nothing was given.
    pub lacks_rights: bool,
}

/// Values by the name of their object. A manifest may leave its namespace to whoever applies it,
/// so an empty one matches any.
pub struct ByName<T>(HashMap<(GroupKind, String), BTreeMap<String, T>>);

impl<T> Default for ByName<T> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<T> ByName<T> {
    /// Keeps an earlier value of the very same name, and returns whether there was none.
    pub fn insert(&mut self, object: &ObjectRef, value: T) -> bool {
        let namesakes = self.0.entry((object.group_kind(), object.name.clone())).or_default();
        let count = namesakes.len();
        namesakes.entry(object.namespace.clone()).or_insert(value);
        namesakes.len() > count
    }

    pub fn get(&self, object: &ObjectRef) -> Option<&T> {
        let namesakes = self.0.get(&(object.group_kind(), object.name.clone()))?;
        let any = || if object.namespace.is_empty() { namesakes.values().next() } else { None };
        (namesakes.get(&object.namespace).or(namesakes.get(""))).or_else(any)
    }
}

fn documents(files: &[File]) -> anyhow::Result<Vec<Document<'static>>> {
    let each =
        files.iter().flat_map(|file| file.documents.iter().map(move |document| (file, document)));
    each.map(|(file, document)| Document::from_value(document).with_context(|| file.name.clone()))
        .collect()
}

impl Files {
    /// The Application of a manifest that has no mark.
    pub const APPLICATION: &str = "review";

    pub fn load(
        args: &Sources,
        installation: Installation,
        settings: Settings,
    ) -> anyhow::Result<Self> {
        let now = args.at.unwrap_or_else(Timestamp::now);
        let policy_files = File::read_all(&args.policy)?;
        let manifests = policy_files.iter().flat_map(|file| &file.documents);
        let (mut namespaces, mut applications) = (BTreeMap::new(), BTreeMap::new());
        let (mut system_ignores, mut resources) = (None, Vec::new());
        for manifest in manifests {
            match manifest["kind"].as_str() {
                Some("Namespace") => namespaces.extend([labelled(manifest)?]),
                Some("Application") => applications.extend([application(manifest, &installation)?]),
                Some("ConfigMap") if manifest["metadata"]["name"] == "argocd-cm" => {
                    let data = Document::from_value(manifest)?.root().strings_at(&["data"]);
                    system_ignores = Some(IgnoreRules::from_config_map(&data));
                }
                _ => resources.push(manifest),
            }
        }
        let policies = Policies::from_manifests(settings, resources).context("--policy")?;
        for resource in policies.resources() {
            if let Readiness::Invalid(reason) = policies.readiness(resource, now) {
                bail!("--policy: {} {:?}: {reason}", resource.kind.as_str(), resource.name);
            }
        }
        let crds = File::read_all(&args.crd)?;
        let (mut baselines, mut live) = (ByName::default(), HashMap::<_, Vec<_>>::new());
        for manifest in documents(&File::read_all(&args.baseline)?)? {
            baselines.insert(&ObjectRef::of(manifest.root()), manifest.root().raw().to_owned());
        }
        for object in documents(&File::read_all(&args.live)?)? {
            live.entry(ObjectRef::of(object.root()).name).or_default().push(object);
        }
        Ok(Self {
            now,
            installation,
            mode: args.mode,
            controllers: args.controller.clone(),
            programs: args.program.clone(),
            policies,
            namespaces,
            applications,
            system_ignores,
            schemas: schemas(&crds)?,
            cluster_scoped: crds
                .iter()
                .flat_map(|file| &file.documents)
                .filter_map(cluster_scoped_kind)
                .collect(),
            baselines,
            live,
            has_own_marks: false,
        })
    }

    pub fn is_controller(&self, user: &str) -> bool {
        self.controllers.iter().any(|pattern| wildcard_matches(pattern, user))
    }

    pub fn is_program(&self, user: &str) -> bool {
        self.is_controller(user) || self.programs.iter().any(|it| wildcard_matches(it, user))
    }

    pub fn max_exception(&self) -> SignedDuration {
        self.policies.settings().max_exception
    }

    pub fn is_managed(&self, object: &Document<'_>) -> bool {
        let mut reference = ObjectRef::of(object.root());
        reference.namespace.clear();
        Subject::of(object.root(), reference, &self.installation, |_| Listed::NobodyToAsk).is_some()
    }

    /// Makes `manifest` Git's, unless `--baseline` has the object. Returns whether it did.
    pub fn declare(&mut self, object: &ObjectRef, manifest: &Value) -> bool {
        self.has_own_marks = true;
        let is_given = self.baselines.get(object).is_some();
        !is_given && self.baselines.insert(object, manifest.to_string())
    }

    /// A manifest without a mark may belong to any of the Applications.
    fn argo_facts(&self, subject: &Subject) -> ArgoFacts {
        let object = &subject.object;
        let ignores = match self.applications.get(&subject.application) {
            None if subject.application.as_str() == Self::APPLICATION => {
                let each = self.applications.values().map(|it| it.matching(object));
                each.reduce(Ignores::and)
            }
            rules => rules.map(|it| it.matching(object)),
        };
        let desired = self.baselines.get(object).map(|manifest| Desired {
            provenance: Provenance::unversioned(Source::Git),
            target: Some(manifest.clone()),
            synced: None,
        });
        ArgoFacts {
            application: Fact::or_absent(
                ignores.map(|ignores| AppFacts { ignores, ..AppFacts::default() }),
            ),
            system_ignores: Fact::or_absent(
                self.system_ignores.as_ref().map(|it| it.matching(object)),
            ),
            git: Fact::or_absent(desired),
        }
    }

    fn schema_with(&self, object: &ObjectRef) -> Option<&Schema> {
        let mut schemas = self.schemas.iter().chain([&**Schema::builtin()]);
        schemas.find(|schema| schema.kind(&object.api_version, &object.kind).is_some())
    }

    fn schema(&self, object: &ObjectRef) -> Option<KindSchema<'_>> {
        self.schema_with(object)?.kind(&object.api_version, &object.kind)
    }

    /// Without its CRD, a custom kind is taken to be namespaced.
    pub fn is_cluster_scoped(&self, object: &ObjectRef) -> bool {
        Quirks::of(object).is_cluster_scoped || self.cluster_scoped.contains(&object.group_kind())
    }

    pub fn with_shape<T>(
        &self,
        reference: &ObjectRef,
        object: Json<'_>,
        read: impl Fn(Shape<'_>) -> T,
    ) -> T {
        read(Structure::new(self.schema(reference), reference, &[Some(object)]).kind().shape())
    }

    /// Runs both webhooks, as the API server does.
    pub fn judge(&self, request: &Request<'_>) -> anyhow::Result<Judged> {
        let requester = author::of_request(request, &self.installation, PodLookup::NotAsked);
        let always_passes = matches!(requester.author, Author::Sync | Author::Kubernetes);
        let needs_parent = request.is_scale() && !always_passes;
        let parent = needs_parent.then(|| self.parent(request)).flatten();
        // Only a policy with `scope: All` can deny a scaling.
        ensure!(
            parent.is_some() || !needs_parent || self.policies.resources().is_empty(),
            "a Scale does not say whether Argo CD manages its object: give that with --live"
        );
        let subject_for =
            |installation| judge::subject(request, parent, installation, |_| Listed::NobodyToAsk);
        let plain = Installation::default();
        let subject = subject_for(&self.installation)
            .or_else(|| subject_for(self.has_own_marks.then_some(&plain)?));
        let Some((subject, stored)) = subject.zip(parent.or(request.marked_object())) else {
            let (subject, verdict) = self.judge_unmarked(request).unzip();
            return Ok(Judged { is_managed: false, subject, verdict, lacks_rights: false });
        };
        let labels = self.namespace_labels(&subject);
        let pod = if self.is_controller(&request.user) {
            PodLookup::Controller
        } else if self.is_program(&request.user) {
            PodLookup::Program
        } else {
            PodLookup::OneOff
        };
        let facts = Facts::new(&self.installation, &self.policies, self.now)
            .with_namespace_labels(Fact::Known(&labels))
            .with_schema(self.schema_with(&subject.object), &subject.object)
            .with_argo(self.argo_facts(&subject))
            .with_writers(Writers { pod, ..Writers::default() });
        let inputs = Inputs::new(&subject, stored, facts);
        let verdict = match rewrite::mutate(request, &inputs).zip(request.object) {
            None => judge::validate(request, &inputs),
            Some((mutation, sent)) => {
                let mut patched = sent.to_value();
                json_patch::patch(&mut patched, &mutation.patch)?;
                let patched = Document::from_value(&patched)?;
                let request = Request { object: Some(patched.root()), ..request.clone() };
                mutation.verdict.or_else(|| judge::validate(&request, &inputs))
            }
        };
        let lacks_rights =
            pod == PodLookup::OneOff && verdict.is_some() && requester.needs_lookup();
        Ok(Judged { is_managed: true, subject: Some(subject), verdict, lacks_rights })
    }

    /// Judges a person's creation of an object without a mark. With no cluster to ask, every namespace counts
    /// as one that an Application deploys to.
    fn judge_unmarked(&self, request: &Request<'_>) -> Option<(Subject, Verdict)> {
        let (object, name) = (request.object?, request.reference());
        if !is_made_by_hand(request, &self.installation) {
            return None;
        }
        let listed = match self.baselines.get(&name) {
            Some(_) => Listed::By(AppName::new(Self::APPLICATION), name.namespace.clone()),
            None => Listed::NobodyToAsk,
        };
        let subject = Subject::unmanaged(object, name, listed);
        let labels = self.namespace_labels(&subject);
        let policy = subject.policy(object, &self.policies, Some(&labels), self.now);
        let verdict = judge_create(request, &subject, &policy).verdict?;
        Some((subject, verdict))
    }

    fn namespace_labels(&self, subject: &Subject) -> Labels {
        let mut labels =
            self.namespaces.get(&subject.policy_namespace).cloned().unwrap_or_default();
        labels.extend(implied_labels(&subject.policy_namespace));
        labels.extend(self.mode.map(|mode| (MODE_LABEL.to_owned(), mode.to_string())));
        labels
    }

    /// The object of `--live` whose `/scale` the request writes.
    fn parent(&self, request: &Request<'_>) -> Option<Json<'_>> {
        let is_parent = |object: &Json<'_>| {
            let it = ObjectRef::of(*object);
            // Without discovery, a kind is known by the stem of its plural.
            let stem = it.kind.to_lowercase();
            it.namespace == request.namespace
                && it.group() == request.resource.group
                && request.resource.name.starts_with(stem.trim_end_matches('y'))
        };
        self.live.get(&*request.name)?.iter().map(Document::root).find(is_parent)
    }
}

fn application(
    manifest: &Value,
    installation: &Installation,
) -> anyhow::Result<(AppName, IgnoreRules)> {
    // serde's own message may quote a Helm value.
    let application = Application::deserialize(manifest).ok().with_context(|| {
        format!("--policy: the Application {} is malformed", manifest["metadata"]["name"])
    })?;
    let rules = IgnoreRules::new(&application.spec.ignore_differences);
    Ok((application.name(&installation.namespace), rules))
}

fn labelled(namespace: &Value) -> anyhow::Result<(String, Labels)> {
    let metadata = &namespace["metadata"];
    let name = metadata["name"].as_str().context("--policy: a Namespace lacks `metadata.name`")?;
    let labels: Option<Labels> = serde_json::from_value(metadata["labels"].clone())
        .ok()
        .with_context(|| format!("--policy: the labels of Namespace {name:?} must be strings"))?;
    Ok((name.to_owned(), labels.unwrap_or_default()))
}

fn schemas(files: &[File]) -> anyhow::Result<Vec<Schema>> {
    let mut schemas = Vec::new();
    for file in files {
        let crds = file.documents.iter().filter(|it| it["kind"] == "CustomResourceDefinition");
        ensure!(crds.clone().next().is_some(), "{} holds no CustomResourceDefinition", file.name);
        for crd in crds {
            let crd = Document::from_value(crd).with_context(|| file.name.clone())?;
            schemas.push(Schema::from_crd(crd.root()).with_context(|| file.name.clone())?);
        }
    }
    Ok(schemas)
}

fn cluster_scoped_kind(crd: &Value) -> Option<GroupKind> {
    let spec = Some(&crd["spec"]).filter(|spec| spec["scope"] == "Cluster")?;
    Some(GroupKind::new(spec["group"].as_str()?, spec["names"]["kind"].as_str()?))
}
