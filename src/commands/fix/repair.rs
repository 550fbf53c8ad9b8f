//! Changing a live object: tried as a dry run first, and written only as it was tried.
//!
//! `driftlock fix` works out each write again from the object as it is by then, and gives up if that differs
//! from the plan. A `Saved` lists what a write changes, and goes into the backup.

use std::collections::{BTreeSet, HashMap};
use std::sync::OnceLock;

use http::StatusCode;
use serde_json::Value;

use super::through_argocd;
use crate::argo::AppName;
use crate::cluster::api::{self, ApiError, Verb};
use crate::commands::Inspector;
use crate::commands::inspector::{Live, NotJudged};
use crate::compare::Finding;
use crate::json::Document;
use crate::judge::author::FIX_MANAGER;
use crate::judge::{Disposition, Obstacle, Subject, Unsure};
use crate::kinds::Quirks;
use crate::object::{ObjectRef, Path, starts_with_fields};
use crate::rewrite::{self, Conflict, Saved};

/// A write that conflicts is tried again, since the cause may be only a controller's update of `status`.
pub(super) const ATTEMPTS: usize = 5;

/// A finding, with the reasons to be unsure of it that the user has overruled.
pub type Planned = (Finding, BTreeSet<Unsure>);

/// What to do to one object.
pub enum Task {
    Remove(Vec<Planned>),
    /// Make Argo CD's diff show these, so that its next sync removes them. The text is the user's name.
    Expose(Vec<Planned>, String),
    Restore(Saved),
}

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    NotJudged(#[from] NotJudged),
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error(transparent)]
    Conflict(#[from] Conflict),
    #[error("it cannot be handed to Argo CD: {0}")]
    NotExposable(#[from] Obstacle),
    #[error("it has changed since the plan was made")]
    Outdated,
    #[error("the API server puts it back as it was")]
    NoEffect,
    #[error(
        "someone else wrote it halfway through, so Argo CD may not see the drift: check its diff"
    )]
    Unsettled,
}

/// A task that the API server has accepted in a dry run.
pub struct Repair {
    task: Task,
    /// What the task changes in the object that is sent.
    intended: Saved,
    /// What it changes in the object that is stored, defaults included.
    pub saved: Saved,
    /// The same after the write, where there was no dry run to learn the defaults from.
    stored: OnceLock<Saved>,
}

impl Repair {
    pub async fn dry_run(
        inspector: &Inspector,
        object: &ObjectRef,
        task: Task,
    ) -> Result<Self, Failure> {
        let mut attempts = 1..ATTEMPTS;
        loop {
            let live = task.target(inspector, object).await?;
            let (wanted, intended) = task.outcome(inspector, &live)?;
            let stored = match put(inspector, &live, &wanted, "&dryRun=All").await {
                Err(error) if error.is(StatusCode::CONFLICT) && attempts.next().is_some() => {
                    continue;
                }
                stored => stored?,
            };
            let mut saved =
                Saved::between(live.root(), stored.root(), object.clone(), live.shape()?);
            saved.mark_incidental(&intended);
            if saved.changes.is_empty() && matches!(task, Task::Remove(_)) {
                return Err(Failure::NoEffect);
            }
            return Ok(Self { task, intended, saved, stored: OnceLock::new() });
        }
    }

    /// Each write carries the `resourceVersion` of the object that it was worked out from.
    pub async fn perform(&self, inspector: &Inspector) -> Result<(), Failure> {
        let mut attempts = 1..ATTEMPTS;
        loop {
            let live = self.task.target(inspector, &self.saved.object).await?;
            let (wanted, intended) = self.task.outcome(inspector, &live)?;
            if intended != self.intended {
                return Err(Failure::Outdated);
            }
            let stored = match put(inspector, &live, &wanted, "").await {
                Err(error) if error.is(StatusCode::CONFLICT) && attempts.next().is_some() => {
                    continue;
                }
                stored => stored?,
            };
            // The write went through Argo CD, which has no dry run, so its real effect shows only now.
            if live.through.is_some() {
                let object = self.saved.object.clone();
                let mut saved = Saved::between(live.root(), stored.root(), object, live.shape()?);
                saved.mark_incidental(&intended);
                if self.stored.get_or_init(|| saved).changes.is_empty() {
                    return Err(Failure::NoEffect);
                }
            }
            if matches!(self.task, Task::Expose(..)) {
                settle_ownership(inspector, &live, &wanted, stored).await?;
            }
            return Ok(());
        }
    }

    /// What the write has changed or, until then, will.
    pub fn written(&self) -> &Saved {
        self.stored.get().unwrap_or(&self.saved)
    }

    /// Tells whether a default or another webhook undoes what this is to change at a path.
    pub fn is_put_back(&self) -> impl Fn(&Path) -> bool {
        let (is_intended, is_changed) = (self.intended.touches(), self.saved.touches());
        move |path| is_intended(path) && !is_changed(path)
    }

    pub fn restarts_pods(&self) -> bool {
        let mut paths = self.saved.changes.iter().map(|change| change.path.segments());
        Quirks::of(&self.saved.object).restarts_pods
            && paths.any(|path| starts_with_fields(path, &["spec", "template"]))
    }
}

impl Task {
    async fn target(&self, inspector: &Inspector, object: &ObjectRef) -> Result<Live, NotJudged> {
        if !matches!(self, Self::Restore(_)) {
            return inspector.fetch(object).await;
        }
        // A backup knows its object by the uid, so it is read whether or not Argo CD tracks it.
        let subject = Subject::unmarked(object, AppName::new(""));
        inspector.live(inspector.read(object).await?, subject).await
    }

    /// The object to write, and how it differs from `live`.
    fn outcome(&self, inspector: &Inspector, live: &Live) -> Result<(Value, Saved), Failure> {
        let (root, subject, shape) = (live.root(), &live.subject, live.shape()?);
        if let Self::Remove(planned) | Self::Expose(planned, _) = self {
            let drift = inspector.inspect(live)?.drift;
            // Open drift is neither exposed, nor under an exception, nor a controller's.
            let open = drift.iter().filter(|it| it.disposition == Disposition::Open);
            let unsure: HashMap<_, _> = open.map(|it| (&it.finding, &it.unsure)).collect();
            // Another writer may have taken a field over since.
            let still_holds = |(finding, known): &Planned| {
                unsure.get(finding).is_some_and(|now| now.is_subset(known))
            };
            if !planned.iter().all(still_holds) {
                return Err(Failure::Outdated);
            }
        }
        let findings = |planned: &[Planned]| Vec::from_iter(planned.iter().map(|it| it.0.clone()));
        let wanted = match self {
            Self::Remove(planned) => rewrite::repaired(&findings(planned), &inspector.inputs(live))
                .map_err(NotJudged::from)?,
            Self::Expose(planned, user) => {
                rewrite::exposed(&findings(planned), user, &inspector.inputs(live))?
            }
            Self::Restore(saved) => saved.restored(root, shape)?,
        };
        let after = Document::from_value(&wanted).map_err(NotJudged::from)?;
        let difference = Saved::between(root, after.root(), subject.object.clone(), shape);
        Ok((wanted, difference))
    }
}

/// `more` is added to the query. It is empty except in a dry run.
async fn put(
    inspector: &Inspector,
    live: &Live,
    object: &Value,
    more: &str,
) -> Result<Document<'static>, ApiError> {
    if let (Some(reader), Some(through)) = (&inspector.argo_reader, &live.through) {
        return through_argocd::write(reader, (live, through), object, !more.is_empty()).await;
    }
    let path = format!("{}?fieldManager={FIX_MANAGER}{more}", live.path);
    (api::write(&inspector.client, Verb::Replace, &path, object).await).map_err(|error| match error
    {
        // Validation quotes the values that it refuses.
        ApiError::Refused { code: code @ StatusCode::UNPROCESSABLE_ENTITY, .. }
            if Quirks::of(&live.subject.object).is_confidential =>
        {
            ApiError::Refused {
                code,
                message: "the Secret would be invalid, or is immutable".to_owned(),
            }
        }
        error => error,
    })
}

/// Writes the managedFields of `wanted` in a second request. The API server gives whatever a write changes to
/// the writer, and stores managedFields as they were sent only if nothing else changes.
async fn settle_ownership(
    inspector: &Inspector,
    live: &Live,
    wanted: &Value,
    stored: Document<'_>,
) -> Result<(), Failure> {
    const OWNERS: &str = "/metadata/managedFields";
    // Those of the object itself, and those of `status` and other subresources.
    let entries = |object: &Value| -> (Vec<_>, Vec<_>) {
        let all = object.pointer(OWNERS).and_then(Value::as_array);
        (all.into_iter().flatten().cloned()).partition(|it| it.get("subresource").is_none())
    };
    let mut object = stored.root().to_value();
    let (written, mut attempts) = (entries(&object).0, 1..ATTEMPTS);
    loop {
        let (own, others) = entries(&object);
        if own != written {
            return Err(Failure::Unsettled);
        }
        if let Some(owners) = object.pointer_mut(OWNERS) {
            *owners = [entries(wanted).0, others].concat().into();
        }
        match put(inspector, live, &object, "").await {
            Err(error) if error.is(StatusCode::CONFLICT) && attempts.next().is_some() => {
                object = inspector.read(&live.subject.object).await?.root().to_value();
            }
            outcome => return Ok(outcome.map(drop)?),
        }
    }
}
