//! managedFields with the exposed fields moved to Argo CD, which is what server-side apply and diff
//! go by. A copy would not do: any other owner keeps a field alive.

use serde_json::{Value, json};

use super::Handover;
use crate::argo::{EXPOSED, Exposure, LAST_APPLIED, SYNC_MANAGER, is_argo_manager, is_secret};
use crate::judge::delta::BOOKKEEPING;
use crate::object::{FieldSet, Json, Owner, Owners, Path, Segment};

/// An entry being edited.
struct Entry<'o> {
    /// `None` for the Apply entry that is made where Argo CD has none.
    owner: Option<&'o Owner<'o>>,
    fields: FieldSet,
}

impl Entry<'_> {
    fn is_argos(&self) -> bool {
        self.owner
            .is_none_or(|owner| is_argo_manager(&owner.manager))
    }

    fn is_argos_apply(&self) -> bool {
        self.owner
            .is_none_or(|owner| owner.is_apply && owner.manager == SYNC_MANAGER)
    }

    /// An editor also gives up the parents that it made for the field. Argo CD keeps its own.
    fn give_up(&mut self, path: &[Segment]) {
        let keep_parents = if self.is_argos() { usize::MAX } else { 0 };
        self.fields.take(path, keep_parents);
    }
}

impl Handover<'_> {
    pub(super) fn managed_fields(&self, exposure: &Exposure) -> Vec<Value> {
        let (before, after) = (Owners::of(self.old), Owners::of(Some(self.new)));
        // An object without managedFields gets them at its next server-side apply, all at once.
        if after.is_empty() {
            return Vec::new();
        }
        let edit = |owner| Entry {
            owner: Some(owner),
            fields: Owner::fields(owner).clone(),
        };
        let mut entries: Vec<_> = after.iter().map(edit).collect();
        if self.old.is_some() {
            self.restore_marks(&mut entries, &before);
        }
        let handed = self.release(&mut entries, exposure);
        match entries.iter_mut().find(|entry| entry.is_argos_apply()) {
            Some(entry) => entry.fields.add(&handed),
            None => entries.push(Entry {
                owner: None,
                fields: handed,
            }),
        }
        entries
            .iter()
            .filter_map(|entry| self.write(entry))
            .collect()
    }

    /// Gives the marks back to those of Argo CD's entries that had them.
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
                    None => entries.push(Entry {
                        owner: Some(owner),
                        fields,
                    }),
                }
            }
        }
    }

    /// Takes what was exposed from Argo CD, and what is exposed now from everyone. Returns the latter.
    fn release(&self, entries: &mut [Entry<'_>], exposure: &Exposure) -> FieldSet {
        let (object, shape) = (self.case.object, self.case.shape());
        let with_alias = |path: &Path| {
            [Some(path.clone()), self.case.alias_of(path)]
                .into_iter()
                .flatten()
        };
        let earlier = self.old.map(Exposure::of).unwrap_or_default();
        for path in earlier.additions().flat_map(with_alias) {
            entries
                .iter_mut()
                .filter(|entry| entry.is_argos())
                .for_each(|entry| entry.give_up(&path));
        }
        let mut handed = FieldSet::default();
        let notes = [
            Some(EXPOSED),
            self.hands_over_last_applied().then_some(LAST_APPLIED),
        ];
        let notes = notes.into_iter().flatten();
        for key in notes.clone().filter(|_| !exposure.is_empty()) {
            handed.add(&FieldSet::of_fields(&["metadata", "annotations", key]));
        }
        for path in exposure
            .additions()
            .flat_map(with_alias)
            .chain(notes.map(Path::of_annotation))
        {
            for entry in entries.iter_mut() {
                entry.give_up(shape.ownable(&path));
            }
        }
        for path in exposure.additions() {
            let alias = self.case.alias_of(path).filter(|_| !is_secret(object));
            for path in alias.iter().chain([path]) {
                handed.add(&FieldSet::of_value(self.new, shape, path));
            }
        }
        handed
    }

    /// An entry that has not changed stays as it was sent, which keeps the patch small.
    fn write(&self, entry: &Entry<'_>) -> Option<Value> {
        let mut written = match entry.owner {
            Some(owner) if *owner.fields() == entry.fields => return Some(owner.entry.to_value()),
            _ if entry.fields.is_empty() => return None,
            Some(owner) => owner.entry.to_value(),
            None => json!({
                "manager": SYNC_MANAGER,
                "operation": "Apply",
                "apiVersion": self.case.object.api_version,
                "time": format!("{:.0}", self.case.context.now),
                "fieldsType": "FieldsV1",
            }),
        };
        written
            .as_object_mut()?
            .insert("fieldsV1".to_owned(), entry.fields.to_value());
        Some(written)
    }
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
