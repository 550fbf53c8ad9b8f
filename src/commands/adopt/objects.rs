//! Adopting whole objects, and telling when what is adopted refers to something that Git lacks.
//!
//! A whole object is an unmanaged one: Git has no manifest for it, so `driftlock adopt` adds one. `Class`
//! says where an object without Argo CD's tracking mark came from.

use std::collections::BTreeSet;

use serde_json::json;

use super::adopter::Adopter;
use super::choice::ChosenEdit;
use super::neighbours::Neighbours;
use super::search::RenderedApplication;
use super::{Adopted, ChosenEdits, Consent, NotAdopted};
use crate::argo::{AppName, Listed};
use crate::baselines::Inventory;
use crate::commands::inspector::NotJudged;
use crate::commands::scan::{Scan, Selection};
use crate::commands::{Inspector, listed};
use crate::compare::{Change, Finding, Visibility};
use crate::json::Json;
use crate::judge::Subject;
use crate::judge::unmanaged::{Cause, Class};
use crate::kinds::{Quirks, is_in_every_namespace, references};
use crate::object::{ObjectRef, Path};
use crate::rewrite::adopt::addition::Addition;
use crate::rewrite::adopt::credential;
use crate::rewrite::adopt::proof::RenderedObjects;
use crate::rewrite::written_manifest;

/// Adds to `chosen` the unmanaged objects that the user has named, and their replicas if a person
/// has scaled them.
pub async fn choose_objects(
    inspector: &Inspector,
    selection: &Selection,
    scan: &Scan,
    (wanted, left): &mut (Vec<ChosenEdits>, Vec<NotAdopted>),
) {
    for object in selection.named_objects() {
        let mut all = scan
            .unmanaged
            .iter()
            .chain(&scan.uncounted.excepted)
            .chain(&scan.uncounted.unknown_makers);
        let found = all.find(|it| it.object == object);
        let chosen = |application, finding| ChosenEdits {
            application,
            object: object.clone(),
            picks: vec![ChosenEdit { finding, is_named: true }],
        };
        if let Some(found) = found.filter(|it| it.cause == Cause::Scaled)
            && let Some((application, path)) = found.application.clone().zip(found.paths.first())
        {
            wanted.push(chosen(
                application,
                Finding::new(path.clone(), Change::Changed, Visibility::Hidden),
            ));
            continue;
        }
        // Such an object's Application was deleted. It may keep its tracking mark, and then has no class.
        let is_left_behind = found.is_some_and(|it| it.cause == Cause::LeftBehind);
        // An object that is managed, a program's or unreadable is skipped, and left to the scan's report.
        let class = match class_of(inspector, &object).await {
            Ok(Some(class)) => Some(class),
            _ if is_left_behind => None,
            _ => continue,
        };
        let needed_by = found.map_or(&[][..], |it| &it.needed_by);
        let application = match class {
            _ if Quirks::of(&object).is_confidential => {
                Err("nothing of a Secret is ever written to Git".to_owned())
            }
            Some(Class::Installed(_)) => {
                Err("its installer would write it again: move all of that install to Git"
                    .to_owned())
            }
            Some(Class::Unmanaged(it)) if it.cause == Cause::Recreated => {
                Err("Git declares it: sync the application, and then adopt what differs".to_owned())
            }
            _ => application_for(inspector, selection, &object, needed_by),
        };
        let whole = Finding::new(Path::default(), Change::Created, Visibility::Hidden);
        match application {
            Ok(application) => {
                wanted.push(chosen(application, Finding { unmanaged: true, ..whole }));
            }
            Err(reason) => left.push(
                chosen(AppName::new(AppName::UNKNOWN), whole).left(vec![Path::default()], &reason),
            ),
        }
    }
}

/// `None` for a managed object, and for a program's.
async fn class_of(inspector: &Inspector, object: &ObjectRef) -> Result<Option<Class>, NotJudged> {
    let document = inspector.read(object).await?;
    if inspector.subject(document.root(), inspector.kind_of(object)?).is_some() {
        return Ok(None);
    }
    Ok(inspector.classify(document.root(), object))
}

/// The Application to add `object` to: the one that `--app` names, or else the one whose objects refer to it,
/// or else the one of its namespace.
fn application_for(
    inspector: &Inspector,
    selection: &Selection,
    object: &ObjectRef,
    needed_by: &[ObjectRef],
) -> Result<AppName, String> {
    if let [only] = selection.scope.applications.as_slice() {
        return Ok(only.clone());
    }
    let mut all = inspector.survey.inventories();
    all.retain(|it| it.is_here && selection.scope.includes(&it.name));
    let namespace = if object.is_namespace() { &object.name } else { &object.namespace };
    let needs_it = |inventory: &Inventory| {
        let lists = |name: &ObjectRef| {
            inventory.resources.iter().any(|it| {
                name.is(&it.group, &it.kind)
                    && name.name == it.name
                    && name.namespace == it.namespace
            })
        };
        needed_by.iter().any(lists)
    };
    let tests: [&dyn Fn(&Inventory) -> bool; 3] =
        [&needs_it, &|it| it.destination.namespace == *namespace, &|it| {
            namespace.is_empty() || it.resources.iter().any(|it| it.namespace == *namespace)
        }];
    for test in tests {
        match Vec::from_iter(all.iter().filter(|it| test(it))).as_slice() {
            [] => {}
            [only] => return Ok(only.name.clone()),
            several => {
                let names = listed(several.iter().map(|it| it.name.as_str()));
                return Err(format!(
                    "several Applications could take it: pass --app with one of {names}"
                ));
            }
        }
    }
    Err("no Application deploys to its namespace: pass --app".to_owned())
}

impl ChosenEdits {
    pub(super) fn is_whole_object(&self) -> bool {
        self.picks.iter().any(|it| it.finding.unmanaged)
    }
}

impl<'a> Adopter<'a> {
    pub async fn whole_object(
        &mut self,
        target: &mut RenderedApplication<'a>,
        neighbours: &Neighbours<'a>,
        wanted: &ChosenEdits,
        consent: &impl Consent,
    ) {
        match self.add(target, neighbours, wanted, consent).await {
            Ok(adopted) => self.adopted.push(adopted),
            Err(left) => self.left.push(left),
        }
    }

    async fn add(
        &mut self,
        target: &mut RenderedApplication<'a>,
        neighbours: &Neighbours<'a>,
        wanted: &ChosenEdits,
        consent: &impl Consent,
    ) -> Result<Adopted, NotAdopted> {
        let (inspector, object) = (self.inspector, &wanted.object);
        let mut adopted = Adopted {
            application: wanted.application.clone(),
            object: object.clone(),
            paths: wanted.paths(),
            files: Vec::new(),
            follows: Vec::new(),
        };
        // The working copy declares it already, so there is nothing to write.
        if target.render.manifest(object).is_some() {
            return Ok(adopted);
        }
        let left = |reason: &dyn std::fmt::Display| wanted.left(wanted.paths(), reason);
        let subject = Subject::unmarked(object, wanted.application.clone());
        let live = async { inspector.live(inspector.read(object).await?, subject).await }.await;
        self.is_incomplete |= live.is_err();
        let live = live.map_err(|cause| left(&cause))?;
        let shape = live.shape().map_err(|cause| left(&cause))?;
        let mut manifest =
            written_manifest(live.root(), object, shape).map_err(|cause| left(&cause))?;
        // Argo CD fills in the destination's namespace, so the manifest leaves it out.
        if object.namespace == target.application.spec.destination.namespace {
            json_patch::merge(&mut manifest, &json!({"metadata": {"namespace": null}}));
        }
        if credential::is_at(&[], &manifest)
            && !consent.to_credential(object, &Path::default()).await
        {
            return Err(left(
                &"it seems to hold a credential: keep that in a Secret, or confirm it on a terminal",
            ));
        }

        let addition = Addition { object, manifest, shape };
        let before = (self.draft.clone(), target.render.clone());
        match target.add(&mut self.draft, neighbours, &addition).await {
            Ok((files, follows)) => (adopted.files, adopted.follows) = (files, follows),
            Err(refusal) => {
                return Err(NotAdopted { by_hand: Some(addition.manifest), ..left(&refusal) });
            }
        }
        let problems = match target.render.manifest(object) {
            Some(new) => self.validator.new_problems(object, None, new).await.0,
            None => Vec::new(),
        };
        if let Some(problem) = problems.first() {
            (self.draft, target.render) = before;
            return Err(left(&format!(
                "its manifest would be invalid: {}: {}",
                problem.field, problem.reason
            )));
        }
        Ok(adopted)
    }
}

/// A warning for each thing that one of `objects` has come to refer to, and that a rebuild would lack.
pub async fn lacking_references(
    inspector: &Inspector,
    objects: &[ObjectRef],
    [before, after]: [&RenderedObjects; 2],
) -> Vec<String> {
    let mut warnings = Vec::new();
    for object in BTreeSet::from_iter(objects) {
        let targets = |manifest: Option<Json<'_>>| {
            let all = manifest.into_iter().flat_map(|it| references(it, object));
            BTreeSet::from_iter(all.map(|it| (it.target, it.is_guess)))
        };
        for (target, is_guess) in
            targets(after.manifest(object)).difference(&targets(before.manifest(object)))
        {
            let is_in_git = after.manifest(target).is_some()
                || matches!(inspector.baselines.listing(target), Listed::By(..));
            if is_in_git || is_in_every_namespace(target) {
                continue;
            }
            let served = inspector.kinds.preferred(target.group(), &target.kind);
            let served = served
                .map_or_else(|| target.clone(), |it| it.object(&target.namespace, &target.name));
            let which = match class_of(inspector, &served).await {
                // A program or an installer makes it again.
                Ok(None | Some(Class::Installed(_) | Class::Bootstrap)) => continue,
                Ok(Some(Class::Unmanaged(_))) => "was made by hand and is not in Git",
                // The name may mean something else, such as a host outside the cluster.
                Err(_) if *is_guess => continue,
                Err(NotJudged::Absent) => "does not exist",
                Ok(Some(Class::UnknownMaker(_))) | Err(_) => "is not in Git",
            };
            warnings.push(format!("{object} refers to {target}, which {which}"));
        }
    }
    warnings
}
