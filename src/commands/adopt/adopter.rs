//! Takes one object's edits through the checks, in groups that a single change can make.

use std::collections::BTreeMap;

use serde_json::Value;

use super::draft::Draft;
use super::neighbours::Neighbours;
use super::search::RenderedApplication;
use super::{Adopted, ChosenEdits, Consent, NotAdopted};
use crate::commands::Inspector;
use crate::commands::inspector::Live;
use crate::commands::validation::Validator;
use crate::compare::Change;
use crate::object::{Lookup, ObjectRef, Path, Segment, as_written};
use crate::rewrite::adopt::proof::differences;
use crate::rewrite::adopt::{ManifestEdit, credential, unit};

/// More are no edits by hand, and editing a file takes a search for each.
const MOST_EDITS: usize = 500;
/// Up to so many entries of one map or list are tried one by one, if they fail together.
const MOST_RETRIES: usize = 10;

/// Paths that are adopted together or not at all.
type PathGroup = Vec<Path>;

pub struct Adopter<'a> {
    pub inspector: &'a Inspector,
    pub validator: Validator<'a>,
    pub draft: Draft<'a>,
    pub adopted: Vec<Adopted>,
    pub left: Vec<NotAdopted>,
    pub is_incomplete: bool,
}

impl<'a> Adopter<'a> {
    /// Adopts one object's edits, unless its manifest would then be invalid.
    pub async fn object(
        &mut self,
        target: &mut RenderedApplication<'a>,
        neighbours: &Neighbours<'a>,
        wanted: &ChosenEdits,
        consent: &impl Consent,
    ) {
        let object = &wanted.object;
        if wanted.picks.len() > MOST_EDITS {
            let reason =
                format!("the object has more than {MOST_EDITS} edits: choose some with --path");
            return self.left.push(wanted.left(wanted.paths(), &reason));
        }
        let live = match self.inspector.fetch(object).await {
            Ok(live) => live,
            Err(cause) => {
                self.is_incomplete = true;
                return self.left.push(wanted.left(wanted.paths(), &cause));
            }
        };
        let (draft, render, count) =
            (self.draft.clone(), target.render.clone(), self.adopted.len());
        for units in self.groups(target, wanted, &live, consent).await {
            let about = (wanted, &live);
            match self.adopt(target, neighbours, about, units.concat()).await {
                Err(_) if (2..=MOST_RETRIES).contains(&units.len()) => {
                    for unit in units {
                        let refused = self.adopt(target, neighbours, about, unit).await.err();
                        self.left.extend(refused);
                    }
                }
                outcome => self.left.extend(outcome.err()),
            }
        }
        if self.adopted.len() == count {
            return;
        }
        let Some(new) = target.render.manifest(object) else { return };
        let (problems, _) = self.validator.new_problems(object, render.manifest(object), new).await;
        if let Some(problem) = problems.first() {
            let paths = self.adopted.drain(count..).flat_map(|it| it.paths).collect();
            let (field, reason) = (&problem.field, &problem.reason);
            let reason =
                format!("the manifest would be invalid without another edit: {field}: {reason}");
            self.left.push(wanted.left(paths, &reason));
            (self.draft, target.render) = (draft, render);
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
            let is_new = pick.finding.change == Change::Added && !pick.is_named;
            let reason = match (old, &new) {
                (old, _) if old == new => None,
                (Some(old), _) if is_new && !is_blank(&old) => {
                    Some("the working copy declares another value: --path overwrites it")
                }
                (_, Some(new))
                    if credential::is_at(path, new) && !consent(&wanted.object, path).await =>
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
        // In the order of the live object, so that each new list item finds those before it.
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

    async fn adopt(
        &mut self,
        target: &mut RenderedApplication<'a>,
        neighbours: &Neighbours<'a>,
        (wanted, live): (&ChosenEdits, &Live),
        paths: Vec<Path>,
    ) -> Result<(), NotAdopted> {
        let object = &wanted.object;
        let edit = (target.render.manifest(object).zip(live.shape().ok())).and_then(
            |(manifest, shape)| ManifestEdit::new(manifest, live.root(), shape, paths.clone()).ok(),
        );
        let Some(edit) = edit else {
            return Err(wanted.left(paths, &"its manifest cannot be read"));
        };
        let (application, object) = (wanted.application.clone(), object.clone());
        let mut adopted =
            Adopted { application, object, paths, files: Vec::new(), follows: Vec::new() };
        if !differences(edit.before.root(), edit.after.root(), Some(edit.shape)).is_empty() {
            match target.adopt(&mut self.draft, neighbours, &wanted.object, &edit).await {
                Ok((files, follows)) => (adopted.files, adopted.follows) = (files, follows),
                Err(refusal) => {
                    let named = ObjectRef { namespace: String::new(), ..wanted.object.clone() };
                    let by_hand = Some(edit.patch(&named));
                    return Err(NotAdopted { by_hand, ..wanted.left(adopted.paths, &refusal) });
                }
            }
        }
        self.adopted.push(adopted);
        Ok(())
    }
}

/// Charts often render these for what is not set.
fn is_blank(value: &Value) -> bool {
    value == ""
        || value.as_object().is_some_and(serde_json::Map::is_empty)
        || value.as_array().is_some_and(Vec::is_empty)
}
