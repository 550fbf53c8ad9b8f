//! `driftlock adopt`: writes live edits into a working copy, each proved by a render.

mod candidates;
mod choice;
mod draft;
mod neighbours;
mod patches;
mod search;

use std::collections::BTreeMap;
use std::path::{Path as FilePath, PathBuf};

use serde::Serialize;
use serde_json::Value;

use super::inspector::Live;
use super::validation::Validator;
use super::{Error, Inspector};
use crate::argo::AppName;
use crate::baselines::{OneShot, Revisions};
use crate::compare::Change;
use crate::object::{Lookup, ObjectRef, Path, as_written};
use crate::render::{Files, WorkingCopy};
use crate::rewrite::adopt::proof::{Spot, differences};
use crate::rewrite::adopt::{Edit, credential, unit};
pub use choice::{Wanted, choose, idle_patterns};
use draft::Draft;
use neighbours::Neighbours;
pub use patches::{Patch, Patches};
use search::{Refusal, Target};

/// What would be written, and what not.
pub struct Adoption {
    pub adopted: Vec<Adopted>,
    pub left: Vec<Left>,
    /// Whether something was left for lack of an answer from the cluster or a render.
    pub is_incomplete: bool,
    copy: WorkingCopy,
    files: Files,
}

#[derive(Serialize)]
pub struct Adopted {
    pub application: AppName,
    pub object: ObjectRef,
    pub paths: Vec<Path>,
    /// Empty if the working copy has it already.
    pub files: Vec<PathBuf>,
    /// What else changes in the render because of it.
    pub follows: Vec<Spot>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Left {
    pub application: AppName,
    pub object: ObjectRef,
    pub paths: Vec<Path>,
    pub reason: String,
    /// What the manifest should gain, as a patch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by_hand: Option<Value>,
}

/// Asks whether to write the value at a path, which looks like a credential.
pub trait Consent: AsyncFn(&ObjectRef, &Path) -> bool {}
impl<F: AsyncFn(&ObjectRef, &Path) -> bool> Consent for F {}

impl Adoption {
    pub async fn plan(
        inspector: &Inspector,
        directory: &FilePath,
        (wanted, left): (Vec<Wanted>, Vec<Left>),
        consent: impl Consent,
    ) -> Result<Self, Error> {
        let copy = Revisions(&inspector.baselines).working_copy(directory).await?;
        let mut by_application = BTreeMap::<_, Vec<_>>::new();
        for it in wanted {
            by_application.entry(it.application.clone()).or_default().push(it);
        }
        let neighbours = Neighbours::new(inspector, &copy);
        let mut work = Work {
            inspector,
            validator: Validator::new(inspector, true, Vec::new()),
            draft: Draft::new(&copy),
            adopted: Vec::new(),
            left,
            is_incomplete: false,
        };
        for (name, wanted) in by_application {
            let objects = Vec::from_iter(wanted.iter().map(|it| it.object.clone()));
            let target = async {
                let application = OneShot(&inspector.baselines).application(&name).await?;
                Target::open(inspector, &work.draft, application, &objects).await
            };
            match target.await {
                Ok(mut target) => {
                    for it in &wanted {
                        work.object(&mut target, &neighbours, it, &consent).await;
                    }
                }
                Err(cause) => {
                    work.is_incomplete |= matches!(cause, Refusal::Render(_));
                    work.left.extend(wanted.iter().map(|it| it.left(it.paths(), &cause)));
                }
            }
        }
        let Work { adopted, left, is_incomplete, draft: Draft { files, .. }, .. } = work;
        Ok(Self { adopted, left, is_incomplete, copy, files })
    }

    /// Each file that changes, with what it holds now and what it will.
    pub fn changes(&self) -> impl Iterator<Item = (&FilePath, Option<Vec<u8>>, &[u8])> {
        (self.files.iter()).map(|(file, new)| {
            (file.as_path(), self.copy.read(file).ok().flatten(), new.as_slice())
        })
    }

    pub fn has_changes(&self) -> bool {
        !self.files.is_empty()
    }

    pub fn save(&self) -> Result<(), Error> {
        Ok(self.copy.save(&self.files)?)
    }
}

struct Work<'a> {
    inspector: &'a Inspector,
    validator: Validator<'a>,
    draft: Draft<'a>,
    adopted: Vec<Adopted>,
    left: Vec<Left>,
    is_incomplete: bool,
}

impl<'a> Work<'a> {
    /// Adopts one object's edits, unless its manifest would then be invalid.
    async fn object(
        &mut self,
        target: &mut Target<'a>,
        neighbours: &Neighbours<'a>,
        wanted: &Wanted,
        consent: &impl Consent,
    ) {
        let object = &wanted.object;
        let live = match self.inspector.fetch(object).await {
            Ok(live) => live,
            Err(cause) => {
                self.is_incomplete = true;
                return self.left.push(wanted.left(wanted.paths(), &cause));
            }
        };
        let (draft, render, count) =
            (self.draft.clone(), target.render.clone(), self.adopted.len());
        for paths in self.units(target, wanted, &live, consent).await {
            self.unit(target, neighbours, (wanted, &live), paths).await;
        }
        let Some(new) = target.render.manifest(object).filter(|_| self.adopted.len() > count)
        else {
            return;
        };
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

    /// The paths to adopt, in the groups that belong together.
    async fn units(
        &mut self,
        target: &Target<'a>,
        wanted: &Wanted,
        live: &Live,
        consent: &impl Consent,
    ) -> Vec<Vec<Path>> {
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
        units.into_iter().map(|(_, paths)| paths).collect()
    }

    async fn unit(
        &mut self,
        target: &mut Target<'a>,
        neighbours: &Neighbours<'a>,
        (wanted, live): (&Wanted, &Live),
        paths: Vec<Path>,
    ) {
        let object = &wanted.object;
        let edit = (target.render.manifest(object).zip(live.shape().ok())).and_then(
            |(manifest, shape)| Edit::new(manifest, live.root(), shape, paths.clone()).ok(),
        );
        let Some(edit) = edit else {
            return self.left.push(wanted.left(paths, &"its manifest cannot be read"));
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
                    return self
                        .left
                        .push(Left { by_hand, ..wanted.left(adopted.paths, &refusal) });
                }
            }
        }
        self.adopted.push(adopted);
    }
}

/// Charts often render these for what is not set.
fn is_blank(value: &Value) -> bool {
    value == ""
        || value.as_object().is_some_and(serde_json::Map::is_empty)
        || value.as_array().is_some_and(Vec::is_empty)
}
