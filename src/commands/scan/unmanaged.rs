//! The search for unmanaged objects, which goes along with the walk through the managed ones.
//!
//! An unmanaged object is one that a person made and that belongs to no Application. A mark is the
//! annotation or label by which Argo CD knows its objects. The graph records which objects refer to, own
//! or autoscale which.

mod deleted;
mod reach;
mod result;
mod seen;

use std::collections::HashSet;

use futures::{StreamExt, stream};
use http::StatusCode;
use parking_lot::Mutex;

use self::deleted::DeletedApplications;
use self::reach::Reach;
pub use self::result::{Installed, Uncounted};
use self::seen::Seen;
use super::{Scan, Selection};
use crate::argo::{Listed, TRACKING_ID, annotation};
use crate::cluster::api::{self, ApiError};
use crate::cluster::{ApiKind, Pages};
use crate::commands::inspector::{Live, NotJudged};
use crate::commands::{Extent, Gap, Inspector};
use crate::json::Json;
use crate::judge::unmanaged::{self, Cause, Class, Relations, Unmanaged};
use crate::judge::{Disposition, Subject};
use crate::kinds::has_references;
use crate::object::{GroupKind, ObjectRef};

const LISTS_AT_ONCE: usize = 12;

pub(super) struct UnmanagedSearch<'a> {
    inspector: &'a Inspector,
    selection: &'a Selection,
    deleted: DeletedApplications<'a>,
    /// The kinds that the Applications list, if each of them lists its objects.
    deployed_kinds: Option<HashSet<GroupKind>>,
    seen: Mutex<Seen>,
}

impl<'a> UnmanagedSearch<'a> {
    pub fn new(inspector: &'a Inspector, selection: &'a Selection) -> Self {
        let mut inventories = inspector.survey.inventories();
        inventories.retain(|it| it.is_here);
        let resources = inventories.iter().flat_map(|it| &it.resources);
        let kinds = resources.map(|it| GroupKind::new(&*it.group, &*it.kind)).collect();
        let are_known =
            !inventories.is_empty() && inventories.iter().all(|it| !it.resources.is_empty());
        Self {
            inspector,
            selection,
            deleted: DeletedApplications::new(inspector),
            deployed_kinds: are_known.then_some(kinds),
            seen: Mutex::default(),
        }
    }

    /// Whether the metadata of this kind's objects tells all, since no Application deploys any.
    pub fn needs_only_metadata(&self, kind: &ApiKind) -> bool {
        self.deployed_kinds.as_ref().is_some_and(|it| !it.contains(&kind.group_kind()))
            && !has_references(kind.group(), &kind.name)
    }

    /// Notes that every object of `kind` was listed, which a label selector rules out.
    pub fn note_listed(&self, kind: &ApiKind) {
        if self.selection.scope.labels.is_empty() {
            self.seen.lock().whole_kinds.insert(kind.group_kind());
        }
    }

    /// Notes an object that has a mark. Returns whether it is left from a deleted Application, and so has
    /// nothing to be compared with.
    pub async fn add_marked(&self, object: Json<'_>, subject: &Subject) -> bool {
        let scope = &self.selection.scope;
        let is_left = (scope.applications.is_empty() || self.selection.names(&subject.object))
            && self.deleted.has_left(object, Some(&subject.application)).await;
        let name = &subject.object;
        self.seen.lock().graph.add(object, name, !is_left);
        if is_left {
            self.keep(object, unmanaged::left_behind(object, name, &subject.application));
        } else if scope.includes(&subject.application) && !name.namespace.is_empty() {
            self.seen.lock().namespaces.insert(name.namespace.clone());
        }
        is_left
    }

    /// The objects that the scan did not judge for a known reason, though an Application may list them:
    /// those that were made again without their mark, and copies that carry another object's mark.
    pub fn explained(&self) -> Vec<ObjectRef> {
        let seen = self.seen.lock();
        let recreated = seen.found.iter().filter(|(it, _)| it.cause == Cause::Recreated);
        recreated.map(|(it, _)| &it.object).chain(&seen.listed_copies).cloned().collect()
    }

    /// Notes a managed workload that a person has scaled, where Git omits the replicas.
    pub fn add_scaling(&self, live: &Live) {
        self.keep(live.root(), unmanaged::scaled_by_hand(&self.inspector.inputs(live)));
    }

    /// Notes an object that has no mark. Returns whether it is anything that the result may name.
    pub async fn add_unmarked(&self, item: Json<'_>, kind: &ApiKind) -> Result<bool, NotJudged> {
        let name = kind.object_of(item);
        let mut class = self.inspector.classify(item, &name);
        let is_candidate = matches!(class, Some(Class::Unmanaged(_) | Class::UnknownMaker(_)));
        // The list may have had only metadata, which is not enough to classify these kinds.
        let depends_on_spec = name.is("", "Service") || kind.quirks().is_made_by_controllers;
        let whole = if is_candidate && depends_on_spec && item.get("spec").is_none() {
            Some(self.inspector.read(&name).await?)
        } else {
            None
        };
        let object = whole.as_ref().map_or(item, |it| it.root());
        if whole.is_some() {
            class = self.inspector.classify(object, &name);
        }
        self.seen.lock().graph.add(object, &name, false);
        let is_listed = || matches!(self.inspector.baselines.listing(&name), Listed::By(..));
        if annotation(object, TRACKING_ID).is_some() && is_listed() {
            self.seen.lock().listed_copies.push(name.clone());
        }
        if name.is_namespace() {
            self.keep(object, unmanaged::edited_by_hand(object, &name));
        }
        match class {
            None => return Ok(name.is_namespace()),
            Some(Class::Unmanaged(found)) => {
                if found.cause != Cause::LeftBehind
                    || self.deleted.has_left(object, found.application.as_ref()).await
                {
                    self.keep(object, Some(found));
                }
            }
            Some(Class::UnknownMaker(mut found)) => {
                if self.inspector.apply_policy(&mut found, object).is_some() {
                    self.seen.lock().unknown_makers.push(found);
                }
            }
            Some(Class::Installed(installer)) => {
                *self.seen.lock().installed.entry((installer, name.namespace)).or_default() += 1;
            }
            Some(Class::Bootstrap) => self.seen.lock().bootstrap.push(name),
        }
        Ok(true)
    }

    /// Keeps `found` unless the policy allows it, together with whether an exception covers it.
    fn keep(&self, object: Json<'_>, found: Option<Unmanaged>) {
        if let Some(mut found) = found
            && let Some(disposition) = self.inspector.apply_policy(&mut found, object)
        {
            self.seen.lock().found.push((found, disposition != Disposition::Open));
        }
    }

    /// A scan of one namespace lists no Namespace objects, so its own is checked for hand edits here.
    async fn add_own_namespace(&self) -> Option<()> {
        let (inspector, scope) = (self.inspector, &self.selection.scope);
        let kind = inspector.kinds.preferred("", "Namespace")?;
        let is_wanted = !scope.namespace.is_empty()
            && scope.targets.is_empty()
            && scope.labels.is_empty()
            && !scope.excludes(kind);
        if !is_wanted {
            return None;
        }
        let name = kind.object("", &scope.namespace);
        let namespace = inspector.read(&name).await.ok()?;
        if inspector.subject(namespace.root(), kind).is_none() {
            self.keep(namespace.root(), unmanaged::edited_by_hand(namespace.root(), &name));
        }
        Some(())
    }

    /// Reads what the selection left out, since that may need, own or autoscale what was found.
    /// Returns the kinds that stay unknown.
    async fn complete_graph(&self) -> Vec<GroupKind> {
        let inspector = self.inspector;
        let mut unread: Vec<_> = inspector.kinds.manageable().collect();
        unread.retain(|it| !self.seen.lock().whole_kinds.contains(&it.group_kind()));
        // A cluster-scoped object hardly ever has an owner in a namespace.
        unread.retain(|it| it.namespaced || has_references(it.group(), &it.name));
        let excluded =
            Vec::from_iter(unread.extract_if(.., |it| self.selection.scope.excludes(it)));
        let list = async |kind: &ApiKind| -> Result<(), ApiError> {
            let is_whole =
                has_references(kind.group(), &kind.name) && !kind.quirks().is_made_by_controllers;
            let accept = if is_whole { api::JSON } else { api::METADATA_LIST };
            let path = kind.collection(self.selection.reach());
            let add = |item: Json<'_>| {
                let is_managed = inspector.subject(item, kind).is_some();
                self.seen.lock().graph.add(item, &kind.object_of(item), is_managed);
            };
            Pages::new(&inspector.client, &path, &[], accept).collect(add).await.map(drop)
        };
        let lists = stream::iter(unread).map(async |kind| (kind, list(kind).await));
        let lists: Vec<_> = lists.buffer_unordered(LISTS_AT_ONCE).collect().await;
        let has_failed = |outcome: &Result<(), ApiError>| {
            outcome.as_ref().is_err_and(|error| !error.is(StatusCode::NOT_FOUND))
        };
        let failed = lists.iter().filter(|(kind, outcome)| kind.namespaced && has_failed(outcome));
        failed.map(|(kind, _)| *kind).chain(excluded).map(ApiKind::group_kind).collect()
    }

    /// Adds what was found to `scan`. `idle_gaps` are the kinds and APIs that could not be listed, and that
    /// no Application deploys.
    pub async fn finish(self, scan: &mut Scan, idle_gaps: Vec<Gap>) {
        self.add_own_namespace().await;
        let (inspector, scope) = (self.inspector, &self.selection.scope);
        let mut reach = Reach::new(inspector, self.selection);
        {
            let mut seen = self.seen.lock();
            reach.namespaces.extend(std::mem::take(&mut seen.namespaces));
            seen.found.retain(|(it, _)| reach.counts(it) && scope.has_user(it.user.as_deref()));
        }
        let has_found = !self.seen.lock().found.is_empty();
        let unread_kinds = if has_found { self.complete_graph().await } else { Vec::new() };
        let mut seen = self.seen.into_inner();
        let mut uncounted = Uncounted::default();
        (scan.unmanaged, uncounted.excepted) = seen.take_findings(&reach, &unread_kinds);
        if scope.users.is_empty() {
            seen.add_uncounted(&mut uncounted, &reach, inspector.installation());
        }
        for gap in idle_gaps {
            if is_unmanaged_gap(inspector, &gap, &reach, &scope.namespace).await {
                scan.not_scanned.push(gap);
            } else {
                uncounted.not_searched.push(gap);
            }
        }
        uncounted.not_searched.sort();
        scan.uncounted = uncounted;
        scan.relations = Some(Relations {
            graph: seen.graph,
            unread_kinds,
            namespaces: reach.namespaces,
            ..Relations::default()
        });
    }
}

/// Whether an unlisted kind that no Application deploys makes the scan incomplete. Unless the whole
/// cluster is scanned, it does so only if the user may create it, so that a tenant gets a full answer.
async fn is_unmanaged_gap(
    inspector: &Inspector,
    gap: &Gap,
    reach: &Reach<'_>,
    namespace: &str,
) -> bool {
    let Extent::Kind { api_version, kind } = &gap.extent else {
        return false;
    };
    let Some(kind) = inspector.kinds.exactly(api_version, kind) else {
        return false;
    };
    if reach.is_whole_cluster {
        return true;
    }
    let right = serde_json::json!({"spec": {"resourceAttributes": {
        "verb": "create", "group": kind.group(), "resource": kind.plural, "namespace": namespace,
    }}});
    let reviews = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
    let review = api::write(&inspector.client, api::Verb::Create, reviews, &right).await;
    review
        .ok()
        .is_none_or(|it| it.root().at(&["status", "allowed"]).and_then(Json::as_bool) == Some(true))
}
