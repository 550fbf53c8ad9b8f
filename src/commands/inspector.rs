//! Gathers what the judgement needs to know about a live object.
//!
//! A baseline is what is known of Git's manifest for an object. A mark is the annotation or label by which
//! Argo CD knows its objects, and a `Subject` names such a managed object with its Application.
//! A controller is a program whose rights show that it is meant to write an object.

mod through_argocd;

use std::collections::BTreeSet;
use std::collections::HashMap;
use std::sync::Arc;

use futures::StreamExt;
use indicatif::ProgressBar;
use jiff::Timestamp;
use kube::Client;

pub(super) use self::through_argocd::ReadThrough;
use super::controllers::Controllers;
use super::fleet::{ArgoReader, NoComparison};
use super::histories;
use super::scan::Selection;
use super::{Error, listed};
use crate::argo::{AppName, ArgoFacts, Installation, Listed, Source};
use crate::baselines::{Baselines, Config, Sources, Survey};
use crate::cluster::api::{self, ApiError};
use crate::cluster::{ApiKind, Discovery, ListedPolicies, SchemaCache, Written};
use crate::history::{History, object_hash};
use crate::json::text::printable;
use crate::json::{Document, Json, JsonError};
use crate::judge::author::{Manager, status_writers};
use crate::judge::unmanaged::{Cause, Class, ObjectFacts, Unmanaged};
use crate::judge::{
    self, Disposition, Drift, Facts, Inputs, Inspection, PastEdit, Subject, Unreadable, Unsure,
    Writers,
};
use crate::object::{KindSchema, ObjectRef, Schema, Shape};
use crate::policy::{Mode, ResourceKind, Settings};
use crate::render;
use crate::sealing;

/// What the command line says about Argo CD, baselines and policy.
#[derive(Clone)]
pub struct Setup {
    pub config: Config,
    pub settings: Arc<Settings>,
}

/// One cluster, as it was when the command began.
pub struct Inspector {
    pub client: Client,
    pub kinds: Discovery,
    pub(super) baselines: Baselines,
    pub(super) sources: Arc<Sources>,
    pub(super) schemas: SchemaCache,
    /// What could be read of Argo CD's Applications and ignore rules.
    pub(super) survey: Survey,
    /// If it is set, live objects come from Argo CD's API, and every request of `client` fails.
    pub(super) argo_reader: Option<ArgoReader>,
    installation: Arc<Installation>,
    rules: ListedPolicies,
    controllers: Controllers,
    /// The edits that the guard has stored for each object, by `object_hash`.
    histories: HashMap<u64, History>,
    /// How the fetch of each Application's baseline ended.
    loaded: HashMap<AppName, Result<(), render::Error>>,
    now: Timestamp,
}

/// Why one object cannot be judged.
#[derive(Debug, thiserror::Error)]
pub enum NotJudged {
    #[error("it does not exist")]
    Absent,
    #[error("Argo CD does not manage it")]
    Unmanaged,
    #[error("the cluster does not serve {}, which Git uses, so the two cannot be compared", printable(.0))]
    Version(String),
    #[error("its schema, which has the defaults, cannot be read: {0}")]
    Schema(ApiError),
    #[error(transparent)]
    Unreadable(#[from] Unreadable),
    #[error(transparent)]
    Json(#[from] JsonError),
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error(transparent)]
    Argocd(#[from] NoComparison),
}

/// A managed object, read in the version that Git uses.
pub(super) struct Live {
    pub document: Document<'static>,
    pub subject: Subject,
    pub argo: ArgoFacts,
    /// Where the API serves it.
    pub path: String,
    pub through: Option<ReadThrough>,
    schema: Arc<Schema>,
    writers: Writers,
}

impl Live {
    pub fn root(&self) -> Json<'_> {
        self.document.root()
    }

    pub fn schema(&self) -> Option<KindSchema<'_>> {
        let inferred = || Some(self.through.as_ref()?.inferred.as_ref()?.kind());
        let object = &self.subject.object;
        self.schema.kind(&object.api_version, &object.kind).or_else(inferred)
    }

    pub fn shape(&self) -> Result<Shape<'_>, NotJudged> {
        self.schema().map(KindSchema::shape).ok_or(NotJudged::Schema(ApiError::Unreadable))
    }
}

impl Inspector {
    /// Reads the Applications, and the policies of `namespace`, or of all if that is empty.
    pub async fn open(
        client: Client,
        kinds: Discovery,
        setup: Setup,
        namespace: &str,
    ) -> Result<Self, Error> {
        let baselines =
            Baselines::new(Config { keeps_resources: true, ..setup.config }, client.clone())?;
        let survey = Survey::read(&baselines).await;
        let installation = baselines.installation();
        let settings = Arc::new(setup.settings.for_installation(&installation));
        let (rules, histories) = tokio::join!(
            ListedPolicies::read(&client, settings, namespace),
            histories::by_object(&client, namespace)
        );
        let rules = rules.map_err(Error::Rules)?;
        if !namespace.is_empty() && !rules.has_namespace(namespace) {
            return Err(Error::UnknownNamespace(namespace.to_owned()));
        }
        Ok(Self {
            schemas: SchemaCache::default(),
            controllers: Controllers::new(client.clone()),
            loaded: HashMap::new(),
            argo_reader: None,
            now: Timestamp::now(),
            client,
            kinds,
            sources: baselines.sources(),
            baselines,
            survey,
            installation,
            rules,
            histories,
        })
    }

    /// Whether baselines come from Git or Argo CD's API, and not only from what was last applied.
    pub fn has_source(&self) -> bool {
        self.baselines.source() != Source::Applied
    }

    pub fn knows_applications(&self) -> bool {
        self.survey.applications.is_ok()
    }

    pub fn asks_argocd(&self) -> bool {
        self.baselines.source() == Source::Argocd
    }

    /// Reads `APP` or `NAMESPACE/APP`.
    pub fn application_name(&self, text: &str) -> AppName {
        AppName::of_argument(text, &self.installation.namespace)
    }

    /// Reads the policies and exceptions again. Somebody may have taken one while the plan was made.
    pub async fn reread_rules(&mut self) -> Result<(), Error> {
        self.rules = self.rules.reread(&self.client).await.map_err(Error::Rules)?;
        self.now = Timestamp::now();
        Ok(())
    }

    /// Fetches the baselines that `selection` may need. During the scan, the wait for one could let a paged
    /// list expire.
    pub async fn load(
        &mut self,
        selection: &Selection,
        progress: &ProgressBar,
    ) -> Result<(), Error> {
        if self.baselines.source() == Source::Applied {
            return Ok(());
        }
        match (self.survey.applications.clone()?, self.survey.elsewhere) {
            (0, 0) => return Err(Error::NoApplications),
            (0, _) => {
                let all = self.survey.inventories();
                return Err(Error::OtherDestinations(listed(
                    all.iter().map(|it| it.destination.cluster()),
                )));
            }
            _ => {}
        }
        let mut names = self.survey.names(Some(selection.reach()).filter(|it| !it.is_empty()));
        names.retain(|name| selection.scope.includes(name));
        progress.inc_length(names.len() as u64);
        progress.set_message("baselines");
        self.loaded = self.survey.load(names).inspect(|_| progress.inc(1)).collect().await;
        Ok(())
    }

    /// Why the source that was asked for has no whole baseline of `application`.
    pub(super) fn shortfall(&self, application: &AppName) -> Option<String> {
        let cause = match self.loaded.get(application) {
            _ if self.baselines.source() == Source::Applied => return None,
            Some(Ok(())) => return None,
            Some(Err(error @ render::Error::LastSync(_))) => {
                return Some(format!(
                    "pending changes may pass for drift, since it failed {error}"
                ));
            }
            Some(Err(error)) => error.to_string(),
            None => "no Application of this name deploys here".to_owned(),
        };
        Some(format!("compared only with what was last applied: {cause}"))
    }

    /// What could not be read, and might have excused a finding.
    pub(super) fn caveats(&self) -> Vec<String> {
        if self.reads_through_argocd() {
            return through_argocd::caveats();
        }
        let unread =
            (self.survey.applications.as_ref().err()).or(self.survey.system_rules.as_ref().err());
        let unread = unread.map(|cause| format!("ignoreDifferences are not honoured: {cause}"));
        let unusable = self.survey.unusable_rules.iter();
        let unusable =
            unusable.map(|rule| format!("{rule}, so `fix` leaves alone the objects that it names"));
        let mut forbidden: Vec<_> =
            (self.rules.forbidden.iter()).map(|kind| kind.api_resource().plural).collect();
        forbidden.extend(self.rules.labels("").is_unavailable().then(|| "namespaces".to_owned()));
        let forbidden = (!forbidden.is_empty()).then(|| {
            format!("you may not read {}, which might allow some of this", forbidden.join(", "))
        });
        let controllers = self.controllers.failure().map(|cause| {
            format!("some of this may be a controller's: to know, list workloads and create SubjectAccessReviews ({cause})")
        });
        unread.into_iter().chain(unusable).chain(forbidden).chain(controllers).collect()
    }

    /// `object`, of which the metadata is enough, if Argo CD manages it.
    pub(super) fn subject(&self, object: Json<'_>, kind: &ApiKind) -> Option<Subject> {
        let reference = kind.object_of(object);
        let listing = |it: &_| self.baselines.listing(it);
        Subject::of(object, reference.clone(), &self.installation, listing)
            .or_else(|| Subject::with_lost_mark(object, reference, &self.installation, listing))
    }

    pub(super) fn is_disabled(&self, subject: &Subject, object: Json<'_>) -> bool {
        let labels = self.rules.labels(&subject.policy_namespace).known();
        let policy = subject.policy(object, &self.rules.policies, labels, self.now);
        policy.strictest().mode == Mode::Disabled
    }

    pub(super) fn installation(&self) -> &Installation {
        &self.installation
    }

    /// Who created `object`, which has no mark, if the guard's history has that.
    fn creation(&self, object: Json<'_>, name: &ObjectRef) -> Option<PastEdit> {
        let mut history = self.histories.get(&object_hash(name))?.clone();
        let uid = object.str_at(&["metadata", "uid"])?;
        // The history encrypts the names of a Secret's keys, and the Secret's uid decrypts them.
        sealing::open(&mut history, &uid);
        history.creation(&uid)
    }

    /// Sorts an object without a mark by who made it. `None` if it has an owner or a program made it.
    pub(super) fn classify(&self, object: Json<'_>, name: &ObjectRef) -> Option<Class> {
        let creation = self.creation(object, name);
        let facts = ObjectFacts {
            installation: &self.installation,
            listed: self.baselines.listing(name),
            creation: creation.as_ref(),
        };
        judge::unmanaged::classify(object, name, &facts)
    }

    /// Drops from `found` what the policy allows, and returns `None` if nothing is left to report. It also
    /// notes what could not be read and might excuse `found`.
    pub(super) fn apply_policy(
        &self,
        found: &mut Unmanaged,
        object: Json<'_>,
    ) -> Option<Disposition> {
        let name = found.object.clone();
        let creation = if found.paths.is_empty() { self.creation(object, &name) } else { None };
        let listed = self.baselines.listing(&name);
        found.unsure.extend(
            (listed == Listed::NobodyToAsk && found.cause == Cause::Created)
                .then_some(Unsure::UnreadApplications),
        );
        let subject = Subject::unmanaged(object, name, listed);
        let labels = self.rules.labels(&subject.policy_namespace);
        let unread = self.rules.forbidden.iter();
        let unread = unread.filter(|it| {
            **it != ResourceKind::ClusterDriftException || subject.object.namespace.is_empty()
        });
        found.unsure.extend(unread.copied().map(Unsure::UnreadPolicies));
        found.unsure.extend(labels.is_unavailable().then_some(Unsure::UnreadNamespace));
        let policy = subject.policy(object, &self.rules.policies, labels.known(), self.now);
        found.apply_policy(&policy, creation.as_ref())
    }

    pub(super) fn kind_of(&self, object: &ObjectRef) -> Result<&ApiKind, NotJudged> {
        (self.kinds.exactly(&object.api_version, &object.kind))
            .ok_or_else(|| NotJudged::Version(object.api_version.clone()))
    }

    /// The schema may lack the object's kind, as when its CRD comes with the change that is being compared.
    pub(super) async fn served_schema(&self, object: &ObjectRef) -> Option<Arc<Schema>> {
        match self.kind_of(object) {
            Ok(kind) => self.schemas.fetch(&self.client, kind).await.ok(),
            Err(_) => Some(Arc::clone(Schema::builtin())),
        }
    }

    pub(super) async fn read(&self, object: &ObjectRef) -> Result<Document<'static>, NotJudged> {
        if let Some(reader) = &self.argo_reader {
            return through_argocd::read(reader, object).await;
        }
        let path = self.kind_of(object)?.path(&object.namespace, &object.name);
        api::find(&self.client, &path, api::JSON).await?.ok_or(NotJudged::Absent)
    }

    /// Reads `object` afresh, in the very version that it names.
    pub(super) async fn fetch(&self, object: &ObjectRef) -> Result<Live, NotJudged> {
        if let Some(reader) = &self.argo_reader {
            return through_argocd::fetch(reader, object).await;
        }
        let document = self.read(object).await?;
        let subject =
            self.subject(document.root(), self.kind_of(object)?).ok_or(NotJudged::Unmanaged)?;
        let mut live = self.live(document, subject).await?;
        self.find_controllers(&mut live).await?;
        Ok(live)
    }

    /// Judges an item of a list. It is read again if Git uses another version, since fields move.
    pub(super) async fn admit(
        &self,
        item: Json<'_>,
        subject: Subject,
    ) -> Result<(Live, Inspection), NotJudged> {
        let mut live = self.live(standalone(item, &subject.object)?, subject).await?;
        let inspection = match self.inspect(&live) {
            Err(NotJudged::Unreadable(Unreadable::OtherVersion(api_version))) => {
                live = self.fetch(&ObjectRef { api_version, ..live.subject.object }).await?;
                self.inspect(&live)
            }
            inspection => inspection,
        };
        let mut inspection = inspection?;
        if self.add_controllers(&mut live, &inspection).await? {
            inspection = self.inspect(&live)?;
        }
        Ok((live, inspection))
    }

    /// Makes later inspections of `live` know its controllers.
    pub(super) async fn find_controllers(&self, live: &mut Live) -> Result<(), NotJudged> {
        if live.through.is_none()
            && let Ok(inspection) = self.inspect(live)
        {
            self.add_controllers(live, &inspection).await?;
        }
        Ok(())
    }

    /// Looks up the rights of the programs that wrote the drift, and notes the controllers among them in
    /// `live`. Returns whether there was a new one.
    async fn add_controllers(
        &self,
        live: &mut Live,
        inspection: &Inspection,
    ) -> Result<bool, NotJudged> {
        let (object, known) = (&live.subject.object, live.writers.controllers.len());
        let mut programs: BTreeSet<_> = inspection.drift.iter().flat_map(Drift::programs).collect();
        // A field manager is matched to workloads by name. A client library's name, such as `python` or
        // `node`, would match an image and say nothing of who used the library.
        programs.retain(|it| Manager::of(it) == Manager::Program);
        if programs.is_empty() || !self.inputs(live).policy.may_trust_controllers() {
            return Ok(false);
        }
        let written = Written {
            group: object.group(),
            resource: &self.kind_of(object)?.plural,
            subresource: "",
            namespace: &object.namespace,
            name: &object.name,
            is_custom: !object.is_builtin(),
        };
        for manager in programs {
            if self.controllers.includes(manager, written).await {
                live.writers.controllers.insert(manager.to_owned());
            }
        }
        Ok(live.writers.controllers.len() > known)
    }

    pub(super) async fn live(
        &self,
        document: Document<'static>,
        subject: Subject,
    ) -> Result<Live, NotJudged> {
        if let Some(reader) = &self.argo_reader {
            return through_argocd::live(reader, document, subject).await;
        }
        let kind = self.kind_of(&subject.object)?;
        let schema = self.schemas.fetch(&self.client, kind).await.map_err(NotJudged::Schema)?;
        let path = kind.path(&subject.object.namespace, &subject.object.name);
        let past = self.histories.get(&object_hash(&subject.object)).map(|history| {
            let mut history = history.clone();
            sealing::open(&mut history, &subject.uid);
            Arc::new(history.past_edits(&subject.uid))
        });
        Ok(Live {
            writers: Writers {
                // A program that writes the object's status counts as its controller without a look-up.
                controllers: status_writers(document.root()),
                past,
                ..Writers::default()
            },
            document,
            argo: self.baselines.facts(&subject.application, &subject.object),
            through: None,
            subject,
            path,
            schema,
        })
    }

    pub(super) fn inputs<'a>(&'a self, live: &'a Live) -> Inputs<'a> {
        if let (Some(reader), Some(through)) = (&self.argo_reader, &live.through) {
            let (scanner, cluster) = (&reader.fleet.scanner, &through.compared.cluster);
            let (schema, argo) = (Some(live.schema.as_ref()), live.argo.clone());
            return scanner.inputs(&live.subject, live.root(), schema, argo, cluster, self.now);
        }
        let facts = Facts::new(&self.installation, &self.rules.policies, self.now)
            .with_unread_policies(&self.rules.forbidden)
            .with_namespace_labels(self.rules.labels(&live.subject.policy_namespace))
            .with_schema(Some(&live.schema), &live.subject.object)
            .with_argo(live.argo.clone())
            .with_writers(live.writers.clone());
        Inputs::new(&live.subject, live.root(), facts)
    }

    pub(super) fn inspect(&self, live: &Live) -> Result<Inspection, NotJudged> {
        Ok(judge::inspect(&self.inputs(live))?)
    }
}

/// Copies an item out of a list. Items of built-in kinds lack `apiVersion` and `kind`, so those are added.
fn standalone(item: Json<'_>, object: &ObjectRef) -> Result<Document<'static>, NotJudged> {
    let text = match item.raw().strip_prefix('{') {
        Some(fields) if item.get("kind").is_none() => {
            let [version, kind] =
                [&object.api_version, &object.kind].map(|it| serde_json::Value::from(it.as_str()));
            format!(r#"{{"apiVersion":{version},"kind":{kind},{fields}"#)
        }
        _ => item.raw().to_owned(),
    };
    Ok(Document::parse(text)?)
}
