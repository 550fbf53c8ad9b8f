//! The inspector's reads, where they go through Argo CD and there is no API server to ask.
//!
//! Objects come from Argo CD's last comparison of their Application, unless they are read afresh. A subject
//! names a managed object with its Application.

use std::sync::Arc;

use super::{Inspector, Live, NotJudged, Setup};
use crate::app_scan::Unknown;
use crate::argo::{AppName, Application};
use crate::argocd::ArgocdConfig;
use crate::baselines::SourceConfig;
use crate::cluster::Discovery;
use crate::cluster::connection::Connection;
use crate::commands::Error;
use crate::commands::fleet::{ArgoReader, ComparedObject};
use crate::json::Document;
use crate::judge::{Disposition, Drift, Inspection, Structure, Subject, Writers};
use crate::object::{Inferred, ObjectRef, Schema};
use crate::render;

/// What a [`Live`] object has besides, if it was read through Argo CD.
pub struct ReadThrough {
    pub compared: Arc<ComparedObject>,
    /// A schema that is guessed from the object, for a kind whose CRD no Application deploys.
    pub inferred: Option<Inferred>,
}

impl Inspector {
    pub async fn through_argocd(
        reader: ArgoReader,
        login: ArgocdConfig,
        mut setup: Setup,
    ) -> Result<Self, Error> {
        (setup.config.source, setup.config.has_no_cluster) = (SourceConfig::Argocd(login), true);
        let client = Connection::without_cluster().client;
        let inspector = Self::open(client, Discovery::default(), setup, "").await?;
        inspector.survey.applications.clone()?;
        Ok(Self { argo_reader: Some(reader), ..inspector })
    }

    pub fn reads_through_argocd(&self) -> bool {
        self.argo_reader.is_some()
    }

    /// Whether the live objects of `application` can be read.
    pub(in crate::commands) fn reaches(&self, application: &Application) -> bool {
        self.reads_through_argocd() || self.baselines.deploys_here(application)
    }

    /// Takes out the drift that programs wrote, and returns whether there was any. Only its rights would
    /// show whether a program is a controller, whose fields are no drift, and Argo CD does not tell them.
    pub(in crate::commands) fn take_undecided(
        &self,
        live: &Live,
        inspection: &mut Inspection,
    ) -> bool {
        let count = inspection.drift.len();
        if live.through.is_some() && self.inputs(live).policy.may_trust_controllers() {
            let is_open = |it: &Drift| it.disposition == Disposition::Open;
            inspection.drift.retain(|it| !(is_open(it) && it.author.is_program()));
        }
        inspection.drift.len() < count
    }

    /// One of `application`'s objects, with its subject if it has a mark. Through Argo CD, it is as
    /// the last comparison saw it.
    pub(in crate::commands) async fn read_of(
        &self,
        application: &AppName,
        object: &ObjectRef,
    ) -> Result<(Document<'static>, Option<Subject>), NotJudged> {
        if let Some(reader) = &self.argo_reader {
            let compared = reader.compared(application, object).await?.ok_or(NotJudged::Absent)?;
            return Ok((compared.live.clone(), compared.subject.clone()));
        }
        let document = self.read(object).await?;
        let subject = self.subject(document.root(), self.kind_of(object)?);
        Ok((document, subject))
    }
}

async fn compared(
    reader: &ArgoReader,
    application: Option<&AppName>,
    object: &ObjectRef,
) -> Result<Arc<ComparedObject>, NotJudged> {
    let application = reader.owners.get(object).or(application).ok_or(NotJudged::Unmanaged)?;
    reader.compared(application, object).await?.ok_or(NotJudged::Absent)
}

/// Reads `object` afresh: for this call Argo CD asks the cluster, and not its cache.
pub(super) async fn read(
    reader: &ArgoReader,
    object: &ObjectRef,
) -> Result<Document<'static>, NotJudged> {
    let compared = compared(reader, None, object).await?;
    match reader.fleet.argocd.resource(&compared.application, object).await {
        Err(render::Error::Refused { status: 404, .. }) => Err(NotJudged::Absent),
        answer => answer.map_err(|error| NotJudged::Argocd(error.into())),
    }
}

pub(super) async fn fetch(reader: &ArgoReader, object: &ObjectRef) -> Result<Live, NotJudged> {
    let document = read(reader, object).await?;
    let subject = compared(reader, None, object).await?.subject.clone();
    let subject = subject.ok_or(NotJudged::Unmanaged)?;
    // Another uid means that the object was made again, and Argo CD has not compared the new one yet.
    if document.root().str_at(&["metadata", "uid"]).unwrap_or_default() != subject.uid {
        return Err(NotJudged::Absent);
    }
    live(reader, document, subject).await
}

pub(super) async fn live(
    reader: &ArgoReader,
    document: Document<'static>,
    subject: Subject,
) -> Result<Live, NotJudged> {
    let compared = compared(reader, Some(&subject.application), &subject.object).await?;
    let schema = Arc::clone(compared.schema.as_ref().unwrap_or(Schema::builtin()));
    let known = schema.kind(&subject.object.api_version, &subject.object.kind);
    let inferred = match Structure::new(known, &subject.object, &[Some(document.root())]) {
        Structure::Known(_) => None,
        Structure::Inferred(inferred) => Some(inferred),
    };
    Ok(Live {
        argo: compared.argo.clone(),
        path: String::new(),
        writers: Writers::default(),
        through: Some(ReadThrough { compared, inferred }),
        document,
        subject,
        schema,
    })
}

pub(super) fn caveats() -> Vec<String> {
    vec![format!("Argo CD does not tell of {}", Unknown::Policies)]
}
