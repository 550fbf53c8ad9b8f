//! An Application's manifests at each revision that a comparison needs.

use std::collections::BTreeMap;
use std::rc::Rc;

use serde::Serialize;

use super::children::ChildApplication;
use crate::argo::{Application, Snapshot};
use crate::baselines::At;
use crate::commands::{Error, Inspector};
use crate::object::{GroupKind, ObjectRef};
use crate::render::{Manifest, Manifests};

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

/// An object in any version.
type ObjectKey = (String, GroupKind, String);

#[derive(Default)]
struct Revision {
    snapshot: Snapshot,
    objects: BTreeMap<ObjectKey, Manifest>,
    hooks: BTreeMap<ObjectKey, Manifest>,
}

#[derive(Default)]
pub struct Revisions {
    pub compared: ComparedRevisions,
    pub warnings: Vec<String>,
    /// There was a sync, and its manifests cannot be had.
    pub lacks_last_sync: bool,
    synced: Option<Rc<Revision>>,
    head: Rc<Revision>,
    base: Option<Rc<Revision>>,
    proposed: Option<Rc<Revision>>,
    /// The base with its hooks, which Argo CD's API leaves out. Without it, hooks are not compared.
    base_hooks: Option<Rc<Revision>>,
}

/// One object's manifest at each revision that has it.
#[derive(Clone, Copy)]
pub struct Versions<'a> {
    /// In the version of the oldest, which is the nearest to the live object.
    pub object: &'a ObjectRef,
    pub synced: Option<&'a Manifest>,
    pub head: Option<&'a Manifest>,
    pub base: Option<&'a Manifest>,
    pub proposed: Option<&'a Manifest>,
    pub is_hook: bool,
}

/// Renders each snapshot once: a chart with random values would otherwise differ from itself.
struct RevisionReader<'a> {
    inspector: &'a Inspector,
    application: &'a Application,
    done: Vec<Rc<Revision>>,
}

impl RevisionReader<'_> {
    fn held(&self, snapshot: &Snapshot) -> Option<Rc<Revision>> {
        self.done.iter().find(|done| done.snapshot == *snapshot).cloned()
    }

    async fn render(&mut self, at: At<'_>) -> Result<Option<Rc<Revision>>, Error> {
        let known = match at {
            At::Snapshot(snapshot) => self.held(snapshot),
            At::LastSynced => self.application.last_synced().and_then(|synced| self.held(&synced)),
            _ => None,
        };
        if known.is_some() {
            return Ok(known);
        }
        let manifests = self.inspector.sources.manifests(self.application, at).await?;
        Ok(manifests.map(|manifests| {
            self.held(&manifests.snapshot).unwrap_or_else(|| self.keep(manifests))
        }))
    }

    /// What Argo CD last compared, which takes no access to the repository.
    async fn compared(&mut self) -> Result<Option<Rc<Revision>>, Error> {
        self.render(At::Snapshot(&self.application.compared())).await
    }

    async fn head(&mut self, warnings: &mut Vec<String>) -> Result<Rc<Revision>, Error> {
        let head = match self.render(At::Head).await {
            Err(cause) if self.inspector.asks_argocd() => {
                warnings.push(format!(
                    "the branch's head cannot be rendered here, so Argo CD's last comparison stands for it: {cause}"
                ));
                self.compared().await
            }
            head => head,
        };
        Ok(head?.ok_or(crate::render::Error::Unresolved)?)
    }

    /// `None` if there was no sync, or if only a render that is not possible here could tell.
    async fn last_synced(&mut self) -> Result<Option<Rc<Revision>>, Error> {
        match self.render(At::LastSynced).await {
            Err(_) if self.inspector.asks_argocd() && self.application.is_synced() => {
                self.compared().await
            }
            Err(_) if self.inspector.asks_argocd() => Ok(None),
            synced => synced,
        }
    }

    fn keep(&mut self, manifests: Manifests) -> Rc<Revision> {
        Rc::clone(self.done.push_mut(Revision::new(self.inspector, manifests)))
    }
}

impl Revision {
    fn new(inspector: &Inspector, Manifests { snapshot, objects, hooks }: Manifests) -> Rc<Self> {
        let keyed = |mut manifest: Manifest| {
            let object = &mut manifest.object;
            if inspector
                .kinds
                .preferred(object.group(), &object.kind)
                .is_some_and(|kind| !kind.namespaced)
            {
                object.namespace.clear();
            }
            ((object.namespace.clone(), object.group_kind(), object.name.clone()), manifest)
        };
        let [objects, hooks] = [objects, hooks].map(|all| all.into_iter().map(keyed).collect());
        Rc::new(Self { snapshot, objects, hooks })
    }
}

impl Revisions {
    pub async fn read(
        inspector: &Inspector,
        application: &Application,
        proposal: Option<At<'_>>,
    ) -> Result<Self, Error> {
        let mut renderer = RevisionReader { inspector, application, done: Vec::new() };
        let (mut base, mut proposed, mut warnings) = (None, None, Vec::new());
        let head = renderer.head(&mut warnings).await?;
        let synced = renderer.last_synced().await?;
        if let Some(at) = proposal {
            proposed = renderer.render(at).await.map_err(|cause| match cause {
                Error::Source(cause) if inspector.asks_argocd() => Error::LocalRender(cause),
                other => other,
            })?;
        }
        if let Some(proposed) = &proposed {
            let local =
                if let Some(At::Local(directory)) = proposal { Some(directory) } else { None };
            let fork = inspector
                .sources
                .fork_point(application, &proposed.snapshot, &head.snapshot, local)
                .await;
            let fork = fork.unwrap_or_else(|cause| {
                warnings.push(format!(
                    "where this change left the branch is not known, so it is compared with the branch's head: {cause}"
                ));
                head.snapshot.clone()
            });
            if fork == proposed.snapshot {
                warnings.push("the proposed revision is part of the branch already".to_owned());
            }
            base = renderer.render(At::Snapshot(&fork)).await?;
        }
        let mut base_hooks = base.clone();
        if let Some(base) = base.as_ref()
            && inspector.asks_argocd()
        {
            let own = inspector.sources.declared(application, base.snapshot.clone()).await;
            let own =
                own.map_err(|cause| warnings.push(format!("hooks are not compared: {cause}")));
            base_hooks = own.ok().map(|it| Revision::new(inspector, it));
        }
        let commits =
            |rendered: &Option<Rc<Revision>>| rendered.as_ref().map(|it| it.snapshot.revisions());
        let last_synced = application.last_synced().as_ref().map(Snapshot::revisions);
        Ok(Self {
            lacks_last_sync: synced.is_none() && last_synced.is_some(),
            compared: ComparedRevisions {
                head_is_comparable: head.snapshot.is_pinned() && application.dry_source().is_none(),
                proposed: commits(&proposed),
                base: commits(&base),
                head: head.snapshot.revisions(),
                target: Some(application.target())
                    .filter(Snapshot::is_pinned)
                    .as_ref()
                    .map(Snapshot::revisions),
                last_synced,
            },
            warnings,
            synced,
            head,
            base,
            proposed,
            base_hooks,
        })
    }

    /// `application` is the child as Argo CD has it, if it does.
    pub async fn of_child(
        inspector: &Inspector,
        application: Option<&Application>,
        child: &ChildApplication<'_>,
    ) -> Result<Self, Error> {
        let mut revisions = match application {
            Some(application) => Self::read(inspector, application, None).await?,
            None => Self::default(),
        };
        let [base, proposed] = child.manifests(&inspector.sources).await?;
        let commits = |it: &Option<Manifests>| it.as_ref().map(|it| it.snapshot.revisions());
        revisions.compared.base = commits(&base);
        revisions.compared.proposed = Some(commits(&proposed).unwrap_or_default());
        revisions.base = base.map(|it| Revision::new(inspector, it));
        revisions.base_hooks = Some(revisions.base.clone().unwrap_or_default());
        revisions.proposed = proposed.map(|it| Revision::new(inspector, it));
        Ok(revisions)
    }

    /// The sources before and with the proposed change.
    pub fn proposal(&self) -> Option<[&Snapshot; 2]> {
        Some([&self.base.as_ref()?.snapshot, &self.proposed.as_ref()?.snapshot])
    }

    fn oldest_first(&self) -> [Option<&Revision>; 4] {
        [self.synced.as_deref(), Some(&self.head), self.base.as_deref(), self.proposed.as_deref()]
    }

    /// Every object that any revision has, and then the hooks before and with the proposal.
    pub fn objects(&self) -> impl Iterator<Item = Versions<'_>> {
        let mut objects = BTreeMap::new();
        for (key, manifest) in self.oldest_first().into_iter().flatten().flat_map(|it| &it.objects)
        {
            objects.entry(key).or_insert(&manifest.object);
        }
        let sides = match self.base_hooks.as_deref() {
            Some(base) => [Some(base), self.proposed.as_deref()],
            None => [None, None],
        };
        let hooks: BTreeMap<_, _> = sides.into_iter().flatten().flat_map(|it| &it.hooks).collect();
        let hooks = hooks.into_iter().map(move |(key, Manifest { object, .. })| {
            let [base, proposed] = sides.map(|rendered| rendered?.hooks.get(key));
            Versions { object, synced: None, head: None, base, proposed, is_hook: true }
        });
        let objects = objects.into_iter().map(|(key, object)| {
            let [synced, head, base, proposed] =
                self.oldest_first().map(|rendered| rendered?.objects.get(key));
            Versions { object, synced, head, base, proposed, is_hook: false }
        });
        objects.chain(hooks)
    }
}
