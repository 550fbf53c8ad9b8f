//! Moves exposed edits to Argo CD's entry in managedFields, which is what server-side apply and diff go by.
//!
//! Argo CD then takes them for fields that it applied and that Git has dropped, so a sync removes them. A
//! copy would not do: any other owner keeps a field alive. Deferred fields, which the guard takes out of the
//! sync itself, go to the guard's own manager, `EXPOSED_MANAGER`.

use serde_json::{Value, json};

use super::ExposePatch;
use super::deferred::Deferred;
use crate::argo::{
    EXPOSED, EXPOSED_MANAGER, Exposure, LAST_APPLIED, SYNC_MANAGER, is_argo_manager,
};
use crate::compare::BOOKKEEPING;
use crate::json::Json;
use crate::object::{FieldSet, Owner, Owners, Path, Segment};

/// An entry of managedFields that is being edited.
struct Entry<'o> {
    manager: &'o str,
    /// `None` for an Apply entry that is new.
    owner: Option<&'o Owner<'o>>,
    fields: FieldSet,
}

impl<'o> Entry<'o> {
    fn of(owner: &'o Owner<'o>, fields: FieldSet) -> Self {
        Self { manager: &owner.manager, owner: Some(owner), fields }
    }

    /// An editor also gives up the parents that it made for the field. Argo CD keeps its own.
    fn give_up(&mut self, path: &[Segment]) -> FieldSet {
        let keep_parents = if is_argo_manager(self.manager) { usize::MAX } else { 0 };
        self.fields.take(path, keep_parents)
    }
}

/// Adds `fields` to the Apply entry of `manager`.
fn give<'o>(entries: &mut Vec<Entry<'o>>, manager: &'o str, fields: FieldSet) {
    let is_it =
        |it: &&mut Entry<'_>| it.manager == manager && it.owner.is_none_or(|it| it.is_apply);
    match entries.iter_mut().find(is_it) {
        Some(entry) => entry.fields.add(&fields),
        None => entries.push(Entry { manager, owner: None, fields }),
    }
}

impl ExposePatch<'_> {
    pub(super) fn managed_fields(
        &self,
        exposure: &Exposure,
        deferred: &Deferred<'_>,
    ) -> Vec<Value> {
        let (before, after) = (Owners::of(self.old), Owners::of(Some(self.new)));
        // An object without managedFields gets them at its next server-side apply, all at once.
        if after.is_empty() {
            return Vec::new();
        }
        let mut entries: Vec<_> =
            after.iter().map(|it| Entry::of(it, it.fields().clone())).collect();
        if self.old.is_some() {
            self.restore_marks(&mut entries, &before);
        }
        self.take_back_earlier(&mut entries);
        // The annotations that the guard writes go to Argo CD too, so that the sync removes them.
        let notes = [Some(EXPOSED), self.hands_over_last_applied().then_some(LAST_APPLIED)];
        let notes = notes.into_iter().flatten();
        let fields = exposure.additions().flat_map(|path| self.with_alias(path));
        for path in fields.chain(notes.clone().map(Path::of_annotation)) {
            for entry in &mut entries {
                entry.give_up(self.case.shape().ownable(&path));
            }
        }
        let mut handed = self.fields_at(exposure.additions().filter(|it| !deferred.contains(it)));
        if !exposure.is_empty() {
            for key in notes {
                handed.add(&FieldSet::of_fields(&["metadata", "annotations", key]));
            }
        }
        give(&mut entries, SYNC_MANAGER, handed);
        give(&mut entries, EXPOSED_MANAGER, self.fields_at(deferred.iter().copied()));
        entries.iter().filter_map(|entry| self.write(entry)).collect()
    }

    fn with_alias(&self, path: &Path) -> impl Iterator<Item = Path> + use<> {
        [Some(path.clone()), self.case.alias_of(path)].into_iter().flatten()
    }

    /// What an apply of the new object's values at `paths` would own.
    fn fields_at<'p>(&self, paths: impl Iterator<Item = &'p Path>) -> FieldSet {
        let paths: Vec<_> = paths.flat_map(|path| self.with_alias(path)).collect();
        let paths: Vec<_> = paths.iter().map(Path::segments).collect();
        FieldSet::of_value(self.new, self.case.shape(), &paths)
    }

    /// Moves earlier exposed fields from Argo CD to the guard's manager. One that is no longer exposed still
    /// needs an owner, since a scan takes a field without one for another webhook's.
    fn take_back_earlier(&self, entries: &mut Vec<Entry<'_>>) {
        let earlier = self.old.map(Exposure::of).unwrap_or_default();
        let mut taken = FieldSet::default();
        for path in earlier.additions().flat_map(|path| self.with_alias(path)) {
            for entry in entries.iter_mut().filter(|it| is_argo_manager(it.manager)) {
                taken.add(&entry.give_up(&path));
            }
        }
        let gone = taken.without(&self.fields_at(earlier.additions()));
        give(entries, EXPOSED_MANAGER, taken.without(&gone));
    }

    /// Gives the tracking marks and last-applied back to those of Argo CD's entries that had them. A
    /// `kubectl apply` by hand takes them away.
    fn restore_marks<'o>(&self, entries: &mut Vec<Entry<'o>>, before: &'o Owners<'o>) {
        let annotations = BOOKKEEPING
            .into_iter()
            .filter(|key| *key != EXPOSED)
            .map(|key| ["metadata", "annotations", key]);
        let label = self.tracking_label().map(|key| ["metadata", "labels", key]);
        for names in annotations.chain(label) {
            let path = Path::of_fields(&names);
            for entry in entries.iter_mut() {
                entry.give_up(&path);
            }
            for owner in before
                .iter()
                .filter(|it| is_argo_manager(&it.manager) && it.fields().at(&path).is_some())
            {
                let fields = FieldSet::of_fields(&names);
                match entries
                    .iter_mut()
                    .find(|entry| entry.owner.is_some_and(|it| it.is_same_entry(owner)))
                {
                    Some(entry) => entry.fields.add(&fields),
                    None => entries.push(Entry::of(owner, fields)),
                }
            }
        }
    }

    /// An entry that has not changed stays as it was sent, which keeps the patch small.
    fn write(&self, entry: &Entry<'_>) -> Option<Value> {
        let mut written = match entry.owner {
            Some(owner) if *owner.fields() == entry.fields => return Some(owner.entry.to_value()),
            _ if entry.fields.is_empty() => return None,
            Some(owner) => owner.entry.to_value(),
            None => json!({
                "manager": entry.manager,
                "operation": "Apply",
                "apiVersion": self.case.object.api_version,
                "time": format!("{:.0}", self.case.inputs.now),
                "fieldsType": "FieldsV1",
            }),
        };
        written.as_object_mut()?.insert("fieldsV1".to_owned(), entry.fields.to_value());
        Some(written)
    }
}

/// The managedFields of `object` once a sync has ended its exposure: nobody owns the annotation,
/// and the guard holds none of `paths` any longer.
pub fn release_holder(object: Json<'_>, paths: &[Path]) -> Vec<Value> {
    let release = |owner: &Owner<'_>| {
        let mut fields = owner.fields().clone();
        fields.take(&Path::of_annotation(EXPOSED), 0);
        if owner.manager == EXPOSED_MANAGER {
            for path in paths {
                fields.take(path, 0);
            }
        }
        let mut entry = owner.entry.to_value();
        if fields != *owner.fields() {
            entry.as_object_mut()?.insert("fieldsV1".to_owned(), fields.to_value());
        }
        (!fields.is_empty()).then_some(entry)
    };
    Owners::of(Some(object)).iter().filter_map(release).collect()
}

/// Whether two objects have the same owners. Who owns the guard's two annotations is left out: the
/// API server gives them to the writer of `driftlock fix --expose`, whatever that asks for.
pub(super) fn is_same(left: Json<'_>, right: Json<'_>) -> bool {
    let owned = |object: Json<'_>| {
        let owners = Owners::of(Some(object));
        let entries = owners.iter().filter_map(|owner| {
            let mut fields = owner.fields().clone();
            for key in [EXPOSED, LAST_APPLIED] {
                fields.take(&Path::of_annotation(key), 0);
            }
            (!fields.is_empty()).then(|| (owner.manager.to_string(), owner.is_apply, fields))
        });
        entries.collect::<Vec<_>>()
    };
    let (left, right) = (owned(left), owned(right));
    left.len() == right.len() && left.iter().all(|entry| right.contains(entry))
}
