//! Adopts an Application's edits: checks each one, and looks for a change to the files that makes it.
//!
//! A unit is the paths that are adopted together or not at all, such as the fields of one new list item. A
//! group is the units that are tried in one change. Accepted changes collect in the draft, which is the
//! working copy in memory. The other edits go into `left`, each with the reason.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::Value;

use super::draft::Draft;
use super::error::AdoptError;
use super::neighbours::Neighbours;
use super::search::{RenderedApplication, RenderedChange};
use super::{Adopted, ChosenEdits, Consent, NotAdopted, together};
use crate::commands::Inspector;
use crate::commands::inspector::Live;
use crate::commands::validation::{Validator, Violation};
use crate::compare::Change;
use crate::object::{Lookup, ObjectRef, Path, Segment, as_written, before_index};
use crate::rewrite::adopt::proof::{ObjectField, RenderDifferences, differences};
use crate::rewrite::adopt::{ManifestEdit, credential, unit};

/// An object with more edits was hardly edited by hand, and each edit costs a search of the files.
const MOST_EDITS: usize = 500;
/// Entries of one map or list that fail together are tried in halves, up to so many times.
const MOST_RETRIES: usize = 64;

/// The paths of one unit.
type PathGroup = Vec<Path>;

pub struct Adopter<'a> {
    pub inspector: &'a Inspector,
    pub validator: Validator<'a>,
    pub draft: Draft<'a>,
    pub adopted: Vec<Adopted>,
    pub left: Vec<NotAdopted>,
    pub is_incomplete: bool,
}

/// One object's edits that are fit to be written.
struct PreparedObject<'w> {
    wanted: &'w ChosenEdits,
    live: Live,
    /// The new entries of one map or list are tried together.
    groups: Vec<Vec<PathGroup>>,
}

impl PreparedObject<'_> {
    fn edit(&self, target: &RenderedApplication<'_>, paths: Vec<Path>) -> Option<ManifestEdit<'_>> {
        let manifest = target.render.manifest(&self.wanted.object)?;
        ManifestEdit::new(manifest, self.live.root(), self.live.shape().ok()?, paths).ok()
    }

    fn adopted(&self, paths: Vec<Path>, files: Vec<PathBuf>, follows: Vec<ObjectField>) -> Adopted {
        let (application, object) = (self.wanted.application.clone(), self.wanted.object.clone());
        Adopted { application, object, paths, files, follows }
    }
}

impl<'a> Adopter<'a> {
    /// Adopts the edits of one Application's objects.
    pub async fn application(
        &mut self,
        target: &mut RenderedApplication<'a>,
        neighbours: &Neighbours<'a>,
        wanted: &[ChosenEdits],
        consent: &impl Consent,
    ) {
        let mut all = Vec::new();
        for it in wanted {
            all.extend(self.prepare(target, it, consent).await);
        }
        let whole =
            Vec::from_iter(all.iter().map(|it| it.edit(target, it.groups.concat().concat())));
        let edits = all
            .iter()
            .zip(&whole)
            .filter_map(|(it, edit)| Some((&it.wanted.object, edit.as_ref()?)));
        let edits = Vec::from_iter(edits.filter(|(_, edit)| changes_something(edit)));
        // One render for many objects is faster. Those that it does not adopt are then tried one by one.
        let mut done = together::adopt(target, &mut self.draft, neighbours, &edits).await;
        for object in &all {
            match done.remove(&object.wanted.object) {
                Some((files, follows)) => self.adopted.push(object.adopted(
                    object.groups.concat().concat(),
                    files,
                    follows,
                )),
                None => self.object(target, neighbours, object, consent).await,
            }
        }
    }

    async fn prepare<'w>(
        &mut self,
        target: &RenderedApplication<'a>,
        wanted: &'w ChosenEdits,
        consent: &impl Consent,
    ) -> Option<PreparedObject<'w>> {
        if wanted.picks.len() > MOST_EDITS {
            let reason =
                format!("the object has more than {MOST_EDITS} edits: choose some with --path");
            self.left.push(wanted.left(wanted.paths(), &reason));
            return None;
        }
        let live = match self.inspector.fetch(&wanted.object).await {
            Ok(live) => live,
            Err(cause) => {
                self.is_incomplete = true;
                self.left.push(wanted.left(wanted.paths(), &cause));
                return None;
            }
        };
        let groups = self.groups(target, wanted, &live, consent).await;
        let mut object = PreparedObject { wanted, live, groups: Vec::new() };
        object.groups = self.keep_valid(target, &object, groups).await;
        Some(object)
    }

    /// Leaves out the edits with which the manifest would be invalid.
    async fn keep_valid(
        &mut self,
        target: &RenderedApplication<'a>,
        object: &PreparedObject<'_>,
        mut groups: Vec<Vec<PathGroup>>,
    ) -> Vec<Vec<PathGroup>> {
        let validator = &self.validator;
        let problem_with = async |paths: Vec<Path>| {
            let edit = object.edit(target, paths)?;
            let (before, after) = (edit.before.root(), edit.after.root());
            validator
                .new_problems(&object.wanted.object, Some(before), after)
                .await
                .0
                .into_iter()
                .next()
        };
        if groups.is_empty() || problem_with(groups.concat().concat()).await.is_none() {
            return groups;
        }
        // One edit may need another that comes later, so those that fail get a second turn.
        let (mut valid, mut open) = (Vec::new(), groups.concat());
        for is_last_turn in [false, true] {
            for unit in std::mem::take(&mut open) {
                match problem_with([valid.as_slice(), &unit].concat()).await {
                    None => valid.extend(unit),
                    Some(Violation { field, reason }) if is_last_turn => {
                        let reason = format!(
                            "the manifest would be invalid without another edit: {field}: {reason}"
                        );
                        self.left.push(object.wanted.left(unit, &reason));
                    }
                    Some(_) => open.push(unit),
                }
            }
        }
        retain_paths(&mut groups, &valid);
        groups
    }

    /// Adopts one object's groups. If the adopted part is invalid without a refused one, it starts again with
    /// fewer edits.
    async fn object(
        &mut self,
        target: &mut RenderedApplication<'a>,
        neighbours: &Neighbours<'a>,
        object: &PreparedObject<'_>,
        consent: &impl Consent,
    ) {
        let mut groups = object.groups.clone();
        // Only an object with several edits can end up with a part of them.
        let start =
            (groups.concat().len() > 1).then(|| (self.draft.clone(), target.render.clone()));
        loop {
            let (count, refused) = (self.adopted.len(), self.left.len());
            for units in &groups {
                self.group(target, neighbours, object, units, consent).await;
            }
            let (Some((draft, render)), true) = (&start, self.left.len() > refused) else { return };
            // What was adopted may need what was not.
            let paths =
                Vec::from_iter(self.adopted[count..].iter().flat_map(|it| it.paths.clone()));
            retain_paths(&mut groups, &paths);
            let new_render = std::mem::replace(&mut target.render, render.clone());
            let valid = self.keep_valid(target, object, groups.clone()).await;
            if valid == groups {
                target.render = new_render;
                return;
            }
            self.adopted.truncate(count);
            (self.draft, groups) = (draft.clone(), valid);
        }
    }

    /// Adopts `units` in one change, or else in halves. The user is asked to accept side effects only when no
    /// further split is possible.
    async fn group(
        &mut self,
        target: &mut RenderedApplication<'a>,
        neighbours: &Neighbours<'a>,
        object: &PreparedObject<'_>,
        units: &[PathGroup],
        consent: &impl Consent,
    ) {
        let (wanted, mut waiting, mut retries) = (object.wanted, vec![units], 0);
        while let Some(units) = waiting.pop() {
            let Some(edit) = object.edit(target, units.concat()) else {
                self.left.push(wanted.left(units.concat(), &"its manifest cannot be read"));
                continue;
            };
            if !changes_something(&edit) {
                self.adopted.push(object.adopted(edit.paths, Vec::new(), Vec::new()));
                continue;
            }
            let may_split = units.len() > 1 && retries < MOST_RETRIES;
            let error = match target.find(&self.draft, neighbours, (&wanted.object, &edit)).await {
                Ok(RenderedChange { draft, files, render, differences }) => {
                    let RenderDifferences { follows, side_effects, .. } = differences;
                    if side_effects.is_empty()
                        || (!may_split
                            && consent.to_side_effects(&wanted.object, &side_effects).await)
                    {
                        (self.draft, target.render) = (draft, render);
                        self.adopted.push(object.adopted(
                            edit.paths,
                            files,
                            [follows, side_effects].concat(),
                        ));
                        continue;
                    }
                    AdoptError::Also(side_effects)
                }
                Err(error) => error,
            };
            if may_split {
                let (first, second) = units.split_at(units.len() / 2);
                waiting.extend([second, first]);
                retries += 2;
            } else {
                let by_hand = Some(
                    edit.patch(&ObjectRef { namespace: String::new(), ..wanted.object.clone() }),
                );
                self.left.push(NotAdopted { by_hand, ..wanted.left(edit.paths, &error) });
            }
        }
    }

    /// The units to adopt. The new entries of one map or list are a group.
    async fn groups(
        &mut self,
        target: &RenderedApplication<'a>,
        wanted: &ChosenEdits,
        live: &Live,
        consent: &impl Consent,
    ) -> Vec<Vec<PathGroup>> {
        let (Some(manifest), Ok(shape)) = (target.render.manifest(&wanted.object), live.shape())
        else {
            self.left.push(
                wanted.left(wanted.paths(), &"the working copy does not declare this object"),
            );
            return Vec::new();
        };
        let [declared, stored] = [manifest, live.root()].map(|it| Lookup::new(it, shape));
        let mut units = BTreeMap::<_, Vec<_>>::new();
        for pick in &wanted.picks {
            let path = &pick.finding.path;
            let [old, new] = [&declared, &stored]
                .map(|it| it.get(path).map(|it| as_written(it, shape.at(path))));
            // The user has not named this addition, so it must not overwrite a value in the working copy.
            let is_new = pick.finding.change == Change::Added && !pick.is_named;
            // In a list of arguments, the item before may say that this one is a password.
            let list = before_index(path);
            let is_credential = |new: &Value| {
                credential::is_at(path, new)
                    || stored.get(list).is_some_and(|it| credential::is_at(list, &it.to_value()))
            };
            let reason = match (old, &new) {
                (old, _) if old == new => None,
                (Some(old), _) if is_new && !is_blank(&old) => {
                    Some("the working copy declares another value: --path overwrites it")
                }
                (_, Some(new))
                    if is_credential(new) && !consent.to_credential(&wanted.object, path).await =>
                {
                    Some(
                        "it looks like a credential: keep it in a Secret, or confirm it on a terminal",
                    )
                }
                _ => None,
            };
            match reason {
                Some(reason) => self.left.push(wanted.left(vec![path.clone()], &reason)),
                None => units.entry(unit(&declared, path)).or_default().push(path.clone()),
            }
        }
        // Each new list item needs those before it, so units are sorted by their place in the live JSON text.
        let mut units = Vec::from_iter(units);
        units.sort_by_key(|(place, _)| stored.get(place).map(|it| it.raw().as_ptr()));
        let collection = |place: &[Segment]| {
            let (_, parent) = place.split_last()?;
            (shape.at(parent).is_collection() && declared.get(place).is_none())
                .then(|| Path::from(parent))
        };
        let groups =
            units.chunk_by(|a, b| collection(a.0).is_some_and(|it| Some(it) == collection(b.0)));
        groups.map(|group| group.iter().map(|(_, unit)| unit.clone()).collect()).collect()
    }
}

fn changes_something(edit: &ManifestEdit<'_>) -> bool {
    !differences(edit.before.root(), edit.after.root(), Some(edit.shape)).is_empty()
}

fn retain_paths(groups: &mut Vec<Vec<PathGroup>>, paths: &[Path]) {
    for units in groups.iter_mut() {
        units.retain(|unit| unit.iter().all(|it| paths.contains(it)));
    }
    groups.retain(|units| !units.is_empty());
}

/// Charts often render these for what is not set.
fn is_blank(value: &Value) -> bool {
    value == ""
        || value.as_object().is_some_and(serde_json::Map::is_empty)
        || value.as_array().is_some_and(Vec::is_empty)
}
