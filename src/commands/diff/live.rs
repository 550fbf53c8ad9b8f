//! The cluster's part in a comparison: its drift, and what no sync will take away.
//!
//! This is for one object in `driftlock diff`. Its manifest has the versions `synced` (at the last sync),
//! `head` (on the branch now) and `proposed`. The mark is the annotation or label by which Argo CD tracks it.

use super::difference::{Difference, Explanation, ObjectDifferences};
use super::revisions::Versions;
use crate::app_scan::changed_lines;
use crate::argo::{
    AppName, Application, Desired, Fact, LAST_APPLIED, Provenance, Source, annotation,
    is_argo_manager, read_manifest,
};
use crate::commands::Inspector;
use crate::commands::inspector::{Live, NotJudged};
use crate::commands::scan::shown;
use crate::commands::sync_options::{SyncMode, SyncOptions};
use crate::compare::{Change, Finding, Visibility, compare};
use crate::json::{Document, Json};
use crate::judge::{Disposition, Inspection, Subject};
use crate::kinds::Quirks;
use crate::object::{ListKind, Lookup, Owners, Path, Segment, Shape, alias_of, resolve};
use crate::render::Manifest;

pub struct LiveComparison<'a> {
    pub inspector: &'a Inspector,
    pub application: &'a Application,
    pub name: &'a AppName,
    pub versions: Versions<'a>,
}

impl LiveComparison<'_> {
    /// Adds to `parts`, which holds the object's changes in Git.
    pub async fn run(&self, parts: &mut ObjectDifferences) -> Result<(), NotJudged> {
        let Versions { synced, head, proposed, .. } = self.versions;
        let mut live = match self.read().await {
            Err(NotJudged::Absent) if synced.is_some() && head.is_some() => {
                parts.live_drift.push(Difference {
                    visibility: Some(Visibility::Visible),
                    ..Difference::new(Path::default(), Change::Deleted)
                });
                return Ok(());
            }
            // It is yet to be synced.
            Err(NotJudged::Absent | NotJudged::Unmanaged) => return Ok(()),
            Err(NotJudged::Version(_)) if synced.is_none() => return Ok(()),
            live => live?,
        };
        parts.is_disabled = self.inspector.is_disabled(&live.subject, live.root());
        let git = Document::parse(synced.map_or("{}", |it| it.text.as_str()))?;
        let mut inspection = self.inspector.inspect(&live)?;
        parts.is_undecided = self.inspector.take_undecided(&live, &mut inspection);
        parts.live_drift = Self::drift(&live, inspection, git.root(), &parts.not_yet_synced)?;

        // A second inspection, against the proposed manifest, shows which drift the change resolves.
        if proposed.is_some() && !parts.live_drift.is_empty() && !parts.this_change.is_empty() {
            live.argo.git = Fact::Known(desired(proposed, None));
            let after = self.inspector.inspect(&live)?;
            let remaining = after
                .drift
                .into_iter()
                .map(|it| it.finding)
                .chain(after.visible)
                .chain(after.pending);
            mark_resolved(parts, &remaining.collect::<Vec<_>>());
        }
        let options = self.sync_options();
        let mode = options.mode();
        // Nothing stays behind in an object that a sync replaces or deletes.
        let is_going = |part: &[Difference]| part.iter().any(|item| item.change == Change::Deleted);
        if mode != SyncMode::Replace
            && !is_going(&parts.this_change)
            && !is_going(&parts.not_yet_synced)
        {
            parts.left_behind = left_behind(parts, &live, git.root(), &options)?;
        }
        // These defaults are listed to explain an OutOfSync status. With no status, the sync mode decides.
        let status = self.application.sync_status(&live.subject.object);
        if synced.is_some() && status.map_or(mode == SyncMode::ServerSide, |it| it == "OutOfSync") {
            parts.only_defaults = defaults_in_atomic_lists(&live, git.root())?;
        }
        Ok(())
    }

    async fn read(&self) -> Result<Live, NotJudged> {
        let Versions { object, synced, head, .. } = self.versions;
        let (document, marked) = self.inspector.read_of(self.name, object).await?;
        let subject = match marked.filter(|subject| subject.application == *self.name) {
            Some(subject) => subject,
            None if synced.is_none() => return Err(NotJudged::Unmanaged),
            // It was synced, so its mark has been removed since.
            None => Subject::unmarked(object, self.name.clone()),
        };
        // Without the last sync's manifest, only the object itself knows what it was given.
        let git = Fact::or_absent(synced.map(|_| desired(head, synced)));
        let mut live = self.inspector.live(document, subject).await?;
        live.argo.git = git;
        self.inspector.find_controllers(&mut live).await?;
        Ok(live)
    }

    fn drift(
        live: &Live,
        mut inspection: Inspection,
        git: Json<'_>,
        merged: &[Difference],
    ) -> Result<Vec<Difference>, NotJudged> {
        let shape = live.shape()?;
        // A pending finding is one that seems only to await a sync. managedFields keep no trace of a removal
        // or an order, so those seem pending too, and are drift unless a merged commit explains them. A value
        // that Argo CD wrote itself and no commit explains is a chart's random one.
        let is_by_hand = |finding: &Finding| {
            matches!(finding.change, Change::Removed | Change::Reordered)
                && !merged.iter().any(|change| change.path.overlaps(&finding.path))
        };
        inspection.visible.extend(inspection.pending.into_iter().filter(is_by_hand));
        let [declared, stored] = [git, live.root()].map(|root| Lookup::new(root, shape));
        let item = |finding: Finding, visibility| Difference {
            from: shown(&live.subject.object, &declared, &finding.path),
            to: shown(&live.subject.object, &stored, &finding.path),
            lines: changed_lines(&live.subject.object, Some(&declared), &stored, &finding.path),
            visibility: Some(visibility),
            ..Difference::new(finding.path.clone(), finding.change)
        };
        let hidden = inspection.drift.into_iter().filter_map(|drift| {
            let (visibility, exception) = match drift.disposition {
                // A controller wrote it, so it is no drift.
                Disposition::Trusted => return None,
                Disposition::Open => (Visibility::Hidden, None),
                Disposition::Exposed => (Visibility::Visible, None),
                Disposition::Excepted(grant) => (Visibility::Hidden, Some(grant)),
            };
            Some(Difference {
                manager: drift.manager,
                exception,
                ..item(drift.finding, visibility)
            })
        });
        Ok(hidden
            .chain(inspection.visible.into_iter().map(|finding| item(finding, Visibility::Visible)))
            .collect())
    }

    fn sync_options(&self) -> SyncOptions {
        let Versions { synced, head, proposed, .. } = self.versions;
        let newest =
            proposed.or(head).or(synced).and_then(|it| Document::parse(it.text.as_str()).ok());
        SyncOptions::of(self.application, newest.as_ref().map(Document::root))
    }
}

/// A comparison names its revisions itself, so this provenance is never shown.
fn desired(target: Option<&Manifest>, synced: Option<&Manifest>) -> Desired {
    let [target, synced] = [target, synced].map(|manifest| manifest.map(|it| it.text.clone()));
    Desired {
        provenance: Provenance::unversioned(Source::Git),
        synced: synced.filter(|it| Some(it) != target.as_ref()),
        target,
    }
}

/// Pairs up the drift that the proposed manifest no longer has with the changes that adopt it.
fn mark_resolved(parts: &mut ObjectDifferences, remaining: &[Finding]) {
    for drift in &mut parts.live_drift {
        // `kubectl set env` and a patch put a new item in different places, so a list's other order does not
        // keep the item from counting as resolved.
        let is_about_it = |finding: &Finding| {
            drift.path.overlaps(&finding.path)
                && (finding.change != Change::Reordered || finding.path == drift.path)
        };
        if remaining.iter().any(is_about_it) {
            continue;
        }
        for change in
            parts.this_change.iter_mut().filter(|change| change.path.overlaps(&drift.path))
        {
            change.remark = Some(Explanation::ResolvesDrift);
            drift.remark = Some(Explanation::ResolvedByThisChange);
        }
    }
}

/// What would outlast the next sync: hidden edits, and fields that Git drops and Kubernetes keeps.
fn left_behind(
    parts: &ObjectDifferences,
    live: &Live,
    git: Json<'_>,
    options: &SyncOptions,
) -> Result<Vec<Difference>, NotJudged> {
    let (shape, mode) = (live.shape()?, options.mode());
    // A field that a `kubectl apply` by hand has put into last-applied passes for Git's own, so a sync
    // removes it. Before a server-side apply, Argo CD takes over kubectl's fields to the same effect.
    let last_applied = annotation(live.root(), LAST_APPLIED).and_then(|it| read_manifest(it).ok());
    let owners = Owners::of(Some(live.root()));
    let is_taken_for_gits = |path: &Path| {
        if mode == SyncMode::ClientSide {
            return last_applied
                .as_ref()
                .is_some_and(|it| resolve(it.root(), shape, path).is_some());
        }
        let managers = Vec::from_iter(owners.of_path(path, shape).map(|it| &*it.manager));
        managers == ["kubectl-client-side-apply"] && !options.has("ClientSideApplyMigration=false")
    };
    let changes = || parts.not_yet_synced.iter().chain(&parts.this_change);
    let is_overwritten = |drift: &Difference| {
        let sets_it =
            |change: &Difference| drift.path.segments().starts_with(change.path.segments());
        changes().any(|change| change.change != Change::Reordered && sets_it(change))
    };
    let hidden = parts
        .live_drift
        .iter()
        .filter(|it| it.visibility == Some(Visibility::Hidden) && it.remark.is_none());
    let mut staying: Vec<_> = (hidden.filter(|drift| {
        !is_overwritten(drift)
            && !is_taken_for_gits(&drift.path)
            && !is_replaced(drift.path.segments(), git, shape, mode)
    }))
    .map(|drift| Difference {
        from: None,
        lines: Vec::new(),
        remark: Some(Explanation::NotArgos),
        ..drift.clone()
    })
    .collect();

    let stored = Lookup::new(live.root(), shape);
    for removal in changes().filter(|it| it.change == Change::Removed && it.remark.is_none()) {
        let path = removal.path.segments();
        let comes_back = parts
            .this_change
            .iter()
            .any(|it| it.change == Change::Added && it.path == removal.path);
        if comes_back || stored.get(path).is_none() {
            continue;
        }
        if let Some(remark) = survival(path, live, git, shape, mode) {
            let to = shown(&live.subject.object, &stored, path);
            staying.push(Difference {
                to,
                remark: Some(remark),
                ..Difference::new(removal.path.clone(), Change::Leftover)
            });
        }
    }
    Ok(staying)
}

/// Whether `path` lies in a list or map that Git declares and a sync writes as a whole.
fn is_replaced(path: &[Segment], git: Json<'_>, root: Shape<'_>, mode: SyncMode) -> bool {
    (1..path.len()).any(|length| {
        let (around, shape) = (path.split_at(length).0, root.at(path.split_at(length).0));
        resolve(git, root, around).filter(|value| !value.is_empty()).is_some_and(
            |value| match shape.list_kind() {
                _ if !value.is_array() => mode == SyncMode::ServerSide && shape.is_atomic(),
                ListKind::Atomic | ListKind::Unordered => true,
                // Client-side, a custom resource gets a JSON merge patch, which knows no keys.
                ListKind::Keyed { .. } | ListKind::Set => {
                    mode == SyncMode::ClientSide && !shape.is_builtin()
                }
            },
        )
    })
}

/// Why the field at `path` would outlive the sync that drops it, if it would.
fn survival(
    path: &[Segment],
    live: &Live,
    git: Json<'_>,
    shape: Shape<'_>,
    mode: SyncMode,
) -> Option<Explanation> {
    let (last, parents) = path.split_last()?;
    let name = last.name().unwrap_or_default();
    if Quirks::of(&live.subject.object).has_string_data
        && path.len() == 2
        && git.at(&["stringData", name]).is_some()
    {
        return Some(Explanation::StringData);
    }
    if alias_of(shape.at(parents), name).is_some() {
        return Some(Explanation::Alias);
    }

    if is_replaced(path, git, shape, mode) {
        return None;
    }
    if mode == SyncMode::ClientSide {
        return annotation(live.root(), LAST_APPLIED)
            .is_none()
            .then_some(Explanation::NoLastApplied);
    }
    let owners = Owners::of(Some(live.root()));
    let is_shared =
        owners.of_path(path, shape).any(|owner| owner.is_apply && !is_argo_manager(&owner.manager));
    is_shared.then_some(Explanation::CoOwned)
}

/// The API server's defaults inside lists without keys. Argo CD compares such a list as a whole, and only the
/// live side has the defaults.
fn defaults_in_atomic_lists(live: &Live, git: Json<'_>) -> Result<Vec<Difference>, NotJudged> {
    let stored = Lookup::new(live.root(), live.shape()?);
    let mut differences = compare(git, live.root(), live.shape()?);
    differences.retain(|(it, is_default)| {
        *is_default && it.path.segments().iter().any(|segment| matches!(segment, Segment::Index(_)))
    });
    let items = differences.into_iter().map(|(it, _)| Difference {
        to: shown(&live.subject.object, &stored, &it.path),
        remark: Some(Explanation::OnlyDefault),
        ..Difference::new(it.path, it.change)
    });
    Ok(items.collect())
}
