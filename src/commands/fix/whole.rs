//! Deleting an unmanaged object, and creating it again from a backup.
//!
//! An unmanaged object is one that belongs to no Application and has no owner. `driftlock fix --unmanaged`
//! deletes it, unless the scan's relations, such as what refers to it, give a reason to keep it.

use std::collections::{BTreeSet, HashSet};

use futures::{StreamExt, stream};
use http::StatusCode;
use serde_json::json;

use super::repair::ATTEMPTS;
use super::{Choice, DRY_RUNS_AT_ONCE, Failure};
use crate::cluster::Pages;
use crate::cluster::api::{self, Verb};
use crate::commands::Inspector;
use crate::commands::inspector::NotJudged;
use crate::commands::scan::Scan;
use crate::json::{Document, Json};
use crate::judge::author::FIX_MANAGER;
use crate::judge::unmanaged::{Cause, Kept, Unmanaged};
use crate::judge::{Disposition, Unreadable};
use crate::kinds::{may_refer_to, references};
use crate::object::ObjectRef;
use crate::rewrite::{Conflict, Deleted, saved_manifest};

/// What is to become of one whole object.
pub struct WholeStep<'a> {
    pub object: ObjectRef,
    /// `None` in a restore.
    pub found: Option<&'a Unmanaged>,
    pub plan: WholePlan,
}

pub enum WholePlan {
    /// To delete it, or in a restore to create it.
    Write(Deleted),
    /// With the reason.
    Leave(String),
    Fail(Failure),
}

impl<'a> WholeStep<'a> {
    pub async fn to_delete(inspector: &Inspector, scan: &'a Scan, choice: &Choice) -> Vec<Self> {
        let Some(relations) = &scan.relations else {
            return Vec::new();
        };
        let read = async |found: &Unmanaged| {
            if found.may_be_deleted() { Some(inspector.read(&found.object).await) } else { None }
        };
        let reads = stream::iter(&scan.unmanaged).map(read).buffered(DRY_RUNS_AT_ONCE);
        let documents: Vec<_> = reads.collect().await;
        let roots = documents.iter().map(|it| Some(it.as_ref()?.as_ref().ok()?.root()));
        let candidates = Vec::from_iter(scan.unmanaged.iter().zip(roots));
        let reasons = relations.reasons_to_keep(&candidates, choice.include_unknown);

        let step = async |((found, document), reason): ((&'a Unmanaged, _), Option<Kept>)| {
            let plan = match (reason, document) {
                (Some(reason), _) => WholePlan::Leave(Choice::explain(&reason, reason.is_final())),
                (None, Some(Ok(document))) => try_deletion(inspector, found, &document)
                    .await
                    .map_or_else(WholePlan::Fail, WholePlan::Write),
                (None, Some(Err(cause))) => WholePlan::Fail(Failure::NotJudged(cause)),
                (None, None) => WholePlan::Fail(Failure::Outdated),
            };
            Self { object: found.object.clone(), found: Some(found), plan }
        };
        let all = scan.unmanaged.iter().zip(documents).zip(reasons);
        stream::iter(all).map(step).buffered(DRY_RUNS_AT_ONCE).collect().await
    }

    /// Those that are back already get no step.
    pub async fn to_restore(inspector: &Inspector, all: Vec<Deleted>) -> Vec<Self> {
        let names: HashSet<_> = all.iter().map(|it| it.object.clone()).collect();
        let (mut first, mut later) = (Vec::new(), Vec::new());
        for deleted in all {
            let manifest = Document::from_value(&deleted.manifest).ok();
            let targets = manifest.iter().flat_map(|it| references(it.root(), &deleted.object));
            // The API server refuses a Pod without its account, and may refuse a binding without its role. So
            // an object that refers to another of the backup comes later, and gets no dry run.
            let awaits_other = targets.into_iter().any(|it| names.contains(&it.target));
            let object = deleted.object.clone();
            let plan = match try_restore(inspector, &deleted, awaits_other).await {
                Ok(false) => continue,
                Ok(true) => WholePlan::Write(deleted),
                Err(cause) => WholePlan::Fail(cause),
            };
            if awaits_other { &mut later } else { &mut first }.push(Self {
                object,
                found: None,
                plan,
            });
        }
        later.sort_by_key(|it| it.object.is("", "Pod"));
        first.into_iter().chain(later).collect()
    }

    pub fn write(&self) -> Option<&Deleted> {
        match &self.plan {
            WholePlan::Write(deleted) => Some(deleted),
            WholePlan::Leave(_) | WholePlan::Fail(_) => None,
        }
    }

    pub async fn perform(&self, inspector: &Inspector, deleted: &Deleted) -> Result<(), Failure> {
        let Some(found) = self.found else {
            return create(inspector, deleted, "").await;
        };
        let mut attempts = 1..ATTEMPTS;
        loop {
            let document = inspector.read(&self.object).await?;
            let live = document.root();
            // Since the plan was made, a sync may have taken it over, or an exception may have come to cover
            // it.
            let is_as_planned = saved_manifest(live, &self.object) == deleted.manifest
                && inspector.apply_policy(&mut found.clone(), live) == Some(Disposition::Open);
            if !is_as_planned {
                return Err(Failure::Outdated);
            }
            match delete(inspector, found, live, &[]).await {
                Err(Failure::Api(it))
                    if it.is(StatusCode::CONFLICT) && attempts.next().is_some() => {}
                outcome => return outcome,
            }
        }
    }
}

/// Adds what only a deletion needs to know: who the user is, so that their own rights are kept, and what Pods
/// refer to. A scan reads only the metadata of Pods, and an operator's Pod has no template to read.
pub async fn complete_relations(inspector: &Inspector, scan: &mut Scan) {
    let (Some(relations), Some(pods)) = (&mut scan.relations, inspector.kinds.preferred("", "Pod"))
    else {
        return;
    };
    let reviews = "/apis/authentication.k8s.io/v1/selfsubjectreviews";
    if let Ok(review) = api::write(&inspector.client, Verb::Create, reviews, &json!({})).await
        && let Some(user) = review.root().at(&["status", "userInfo"])
    {
        let names = user.items_of("groups").chain(user.get("username"));
        relations.own_names = names.filter_map(Json::as_str).map(String::from).collect();
    }
    let at_stake = scan
        .unmanaged
        .iter()
        .filter(|it| it.may_be_deleted() && may_refer_to("", "Pod", &it.object));
    let mut namespaces: BTreeSet<_> = at_stake.map(|it| it.object.namespace.as_str()).collect();
    // Pods of any namespace may refer to a cluster-scoped object, so all are listed.
    if namespaces.contains("") {
        namespaces = [""].into();
    }
    for namespace in namespaces {
        let pages = Pages::new(&inspector.client, &pods.collection(namespace), &[], api::JSON);
        if pages.collect(|pod| relations.graph.add(pod, &pods.object_of(pod), false)).await.is_err()
        {
            relations.unread_kinds.push(pods.group_kind());
        }
    }
}

async fn try_deletion(
    inspector: &Inspector,
    found: &Unmanaged,
    document: &Document<'_>,
) -> Result<Deleted, Failure> {
    let (live, object) = (document.root(), found.object.clone());
    if live.is_too_deep() {
        return Err(NotJudged::Unreadable(Unreadable::TooDeep).into());
    }
    // With Argo CD's tracking mark or an owner, it is no longer unmanaged.
    let has_gained_mark = found.cause == Cause::Created
        && inspector.subject(live, inspector.kind_of(&object)?).is_some();
    if has_gained_mark || live.at(&["metadata", "ownerReferences"]).is_some_and(|it| !it.is_empty())
    {
        return Err(Failure::Outdated);
    }
    match delete(inspector, found, live, &["All"]).await {
        // A controller has written its status. The real delete reads it again.
        Err(Failure::Api(error)) if error.is(StatusCode::CONFLICT) => {}
        outcome => outcome?,
    }
    let namespace_uid = namespace_uid(inspector, &object).await;
    Ok(Deleted { manifest: saved_manifest(live, &object), object, namespace_uid })
}

async fn delete(
    inspector: &Inspector,
    found: &Unmanaged,
    live: Json<'_>,
    dry_run: &[&str],
) -> Result<(), Failure> {
    let object = &found.object;
    if live.str_at(&["metadata", "uid"]).as_deref() != Some(&found.uid) {
        return Err(Failure::Outdated);
    }
    let options = json!({
        "preconditions": {"uid": found.uid, "resourceVersion": live.str_at(&["metadata", "resourceVersion"])},
        // A Job would otherwise leave its Pods running.
        "propagationPolicy": "Background",
        "dryRun": dry_run,
    });
    let path = inspector.kind_of(object)?.path(&object.namespace, &object.name);
    api::write(&inspector.client, Verb::Delete, &path, &options).await?;
    Ok(())
}

/// Returns whether there is anything to create.
async fn try_restore(
    inspector: &Inspector,
    deleted: &Deleted,
    awaits_other: bool,
) -> Result<bool, Failure> {
    let here = namespace_uid(inspector, &deleted.object).await;
    if here.zip(deleted.namespace_uid.as_ref()).is_some_and(|(here, saved)| here != *saved) {
        return Err(Conflict::OtherCluster.into());
    }
    match inspector.read(&deleted.object).await {
        Ok(live) if deleted.is_back_as(live.root()) => Ok(false),
        Ok(_) => Err(Conflict::Namesake.into()),
        Err(NotJudged::Absent) if awaits_other => Ok(true),
        Err(NotJudged::Absent) => create(inspector, deleted, "&dryRun=All").await.map(|()| true),
        Err(cause) => Err(cause.into()),
    }
}

async fn create(inspector: &Inspector, deleted: &Deleted, more: &str) -> Result<(), Failure> {
    let collection = inspector.kind_of(&deleted.object)?.collection(&deleted.object.namespace);
    let path = format!("{collection}?fieldManager={FIX_MANAGER}{more}");
    api::write(&inspector.client, Verb::Create, &path, &deleted.manifest).await?;
    Ok(())
}

/// The uid of the object's namespace, or else of kube-system. It keeps a backup from being restored to
/// another cluster.
async fn namespace_uid(inspector: &Inspector, object: &ObjectRef) -> Option<String> {
    let name = if object.namespace.is_empty() { "kube-system" } else { &object.namespace };
    let path = api::member("/api/v1/namespaces", name);
    let namespace = api::get(&inspector.client, &path, api::METADATA).await.ok()?;
    Some(namespace.root().str_at(&["metadata", "uid"])?.into_owned())
}
