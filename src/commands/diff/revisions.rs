//! An Application's manifests at each revision that a comparison needs.
//!
//! For `driftlock diff` those are the last sync, the branch's head, and the proposed change with its base. A
//! snapshot is the Application's sources, each at one revision.

use std::collections::BTreeMap;
use std::rc::Rc;

use serde::Serialize;

use super::manifests::{ComparedSide, LocalFiles, Revision};
use super::proposal::ProposedManifests;
use crate::argo::{Application, Snapshot};
use crate::baselines::At;
use crate::commands::Inspector;
use crate::object::ObjectRef;
use crate::render::{Error, Manifest};

/// The revisions behind a comparison, each with one entry for each source of the Application.
#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ComparedRevisions {
    pub proposed: Option<Vec<String>>,
    /// Where the proposed revision left the branch.
    pub base: Option<Vec<String>>,
    /// Where the Application's branch stands now.
    pub head: Vec<String>,
    /// What Argo CD compares with. `None` until it has resolved a revision.
    pub target: Option<Vec<String>>,
    pub last_synced: Option<Vec<String>>,
    /// Whether `head` and `target` are commits of one branch. Only Git can resolve a branch's
    /// name, and the source hydrator syncs another branch than people edit.
    #[serde(skip)]
    pub head_is_comparable: bool,
}

#[derive(Default)]
pub struct Revisions {
    pub compared: ComparedRevisions,
    pub warnings: Vec<String>,
    /// There was a sync, and its manifests cannot be had.
    pub lacks_last_sync: bool,
    pub change: ProposedManifests,
    synced: Option<Rc<Revision>>,
    head: Rc<Revision>,
    /// The last sync and the head once more, rendered alike, if they are different revisions.
    merged: Option<[Revision; 2]>,
}

/// One object's manifest at each revision that has it.
#[derive(Clone, Copy)]
pub struct Versions<'a> {
    /// With the API version of the oldest revision that has it, which is the nearest to the live object.
    pub object: &'a ObjectRef,
    pub synced: Option<&'a Manifest>,
    pub head: Option<&'a Manifest>,
    /// The two to compare for what is merged and not yet synced.
    pub merged: [Option<&'a Manifest>; 2],
    pub base: Option<&'a Manifest>,
    pub proposed: Option<&'a Manifest>,
    pub is_hook: bool,
}

/// Reads each snapshot once: a chart with random values would otherwise differ from itself.
struct RevisionReader<'a> {
    inspector: &'a Inspector,
    application: &'a Application,
    done: Vec<Rc<Revision>>,
}

impl RevisionReader<'_> {
    fn held(&self, snapshot: &Snapshot) -> Option<Rc<Revision>> {
        self.done.iter().find(|done| done.snapshot == *snapshot).cloned()
    }

    async fn read(&mut self, at: At<'_>) -> Result<Option<Rc<Revision>>, Error> {
        let known = match at {
            At::Snapshot(snapshot) => self.held(snapshot),
            At::LastSynced => self.application.last_synced().and_then(|synced| self.held(&synced)),
            At::Head => None,
        };
        if known.is_some() {
            return Ok(known);
        }
        let Some(manifests) = self.inspector.sources.manifests(self.application, at).await? else {
            return Ok(None);
        };
        let held = self.held(&manifests.snapshot);
        let revision = held.unwrap_or_else(|| Rc::new(Revision::new(self.inspector, manifests)));
        self.done.push(Rc::clone(&revision));
        Ok(Some(revision))
    }

    /// What Argo CD last compared, which takes no access to the repository.
    async fn compared(&mut self) -> Result<Option<Rc<Revision>>, Error> {
        self.read(At::Snapshot(&self.application.compared())).await
    }

    async fn head(&mut self, warnings: &mut Vec<String>) -> Result<Rc<Revision>, Error> {
        let head = match self.read(At::Head).await {
            Err(cause) if self.inspector.asks_argocd() => {
                warnings.push(format!(
                    "the branch's head cannot be rendered here, so Argo CD's last comparison stands for it: {cause}"
                ));
                self.compared().await
            }
            head => head,
        };
        head?.ok_or(Error::Unresolved)
    }

    /// `None` if there was no sync, or if only a render that is not possible here could tell.
    async fn last_synced(&mut self) -> Result<Option<Rc<Revision>>, Error> {
        match self.read(At::LastSynced).await {
            Err(_) if self.inspector.asks_argocd() && self.application.is_synced() => {
                self.compared().await
            }
            Err(_) if self.inspector.asks_argocd() => Ok(None),
            synced => synced,
        }
    }

    /// Renders both again locally and without random changes, since either may have come from Argo CD, which
    /// renders differently. `None` if one of the two cannot be rendered here.
    async fn alike(&self, revisions: [&Revision; 2]) -> Option<[Revision; 2]> {
        let (inspector, application) = (self.inspector, self.application);
        let [old_side, new_side] = revisions.map(|it| ComparedSide {
            application,
            snapshot: it.snapshot.clone(),
            local: LocalFiles::None,
        });
        let old = old_side.render(inspector).await.ok()?;
        let new = new_side.render(inspector).await.ok()?;
        let new = new.without_random_changes(inspector, &old, [&old_side, &new_side]).await.ok()?;
        Some([old, new])
    }
}

impl Revisions {
    /// `application` is `None` if Argo CD does not have it yet.
    pub async fn read(
        inspector: &Inspector,
        application: Option<&Application>,
        change: Option<ProposedManifests>,
    ) -> Result<Self, Error> {
        let mut all = match application {
            Some(application) => Self::deployed(inspector, application, change.is_some()).await?,
            None => Self::default(),
        };
        if let Some(mut change) = change {
            let commits = |it: &Option<Revision>| it.as_ref().map(|it| it.snapshot.revisions());
            all.compared.base = commits(&change.base);
            all.compared.proposed = Some(commits(&change.proposed).unwrap_or_default());
            all.warnings.append(&mut change.warnings);
            all.change = change;
        }
        Ok(all)
    }

    async fn deployed(
        inspector: &Inspector,
        application: &Application,
        has_proposal: bool,
    ) -> Result<Self, Error> {
        let mut reader = RevisionReader { inspector, application, done: Vec::new() };
        let mut warnings = Vec::new();
        let head = reader.head(&mut warnings).await;
        let (head, synced) = match head {
            // The proposal may be what mends it.
            Err(cause) if has_proposal && cause.is_fault_of_sources() => {
                warnings.push(
                    "the branch's head does not build, so the last sync stands for it".to_owned(),
                );
                let synced = reader.last_synced().await?;
                (synced.clone().unwrap_or_default(), synced)
            }
            head => (head?, reader.last_synced().await?),
        };
        let merged = match &synced {
            Some(synced) if synced.snapshot != head.snapshot => reader.alike([synced, &head]).await,
            _ => None,
        };
        let last_synced = application.last_synced().as_ref().map(Snapshot::revisions);
        let target = application.target();
        Ok(Self {
            lacks_last_sync: synced.is_none() && last_synced.is_some(),
            compared: ComparedRevisions {
                head_is_comparable: head.snapshot.is_pinned() && application.dry_source().is_none(),
                proposed: None,
                base: None,
                head: head.snapshot.revisions(),
                target: target.is_pinned().then(|| target.revisions()),
                last_synced,
            },
            change: ProposedManifests::default(),
            warnings,
            synced,
            head,
            merged,
        })
    }

    /// Every object that any revision has, and then the hooks before and with the proposal.
    pub fn objects(&self) -> impl Iterator<Item = Versions<'_>> {
        let (synced, head) = (self.synced.as_deref(), Some(&*self.head));
        let [merged_from, merged_to] = match &self.merged {
            Some([from, to]) => [Some(from), Some(to)],
            None => [synced, head],
        };
        let sides = [self.change.base.as_ref(), self.change.proposed.as_ref()];
        let oldest_first = [synced, merged_from, head, merged_to, sides[0], sides[1]];
        let mut objects = BTreeMap::new();
        for (key, manifest) in oldest_first.into_iter().flatten().flat_map(|it| &it.objects) {
            objects.entry(key).or_insert(&manifest.object);
        }
        let objects = objects.into_iter().map(move |(key, object)| {
            let [synced, from, head, to, base, proposed] =
                oldest_first.map(|revision| revision?.objects.get(key));
            Versions { object, synced, head, merged: [from, to], base, proposed, is_hook: false }
        });
        let hooks: BTreeMap<_, _> = sides.into_iter().flatten().flat_map(|it| &it.hooks).collect();
        let hooks = hooks.into_iter().map(move |(key, Manifest { object, .. })| {
            let [base, proposed] = sides.map(|revision| revision?.hooks.get(key));
            Versions {
                object,
                synced: None,
                head: None,
                merged: [None; 2],
                base,
                proposed,
                is_hook: true,
            }
        });
        objects.chain(hooks)
    }
}
