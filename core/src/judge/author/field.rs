//! Who wrote a field of a live object. A leaf is one field in which the object differs from Git.
//!
//! managedFields name only the manager that wrote last, and give it all of an atomic list or map, which is
//! one that is replaced as a whole. The history, the guard's stored list of recent edits, knows more. But it
//! counts only where the field is still as the guard saw it, which a checksum tells.

use std::collections::{HashMap, HashSet};

use super::{Author, FIX_MANAGER, Manager};
use crate::argo::EXPOSED_MANAGER;
use crate::compare::Leaf;
use crate::judge::case::Case;
use crate::judge::checksum::{Checksum, checksum};
use crate::judge::{PastEdit, PastEdits, Unsure};
use crate::object::{Lookup, Owner, Owners, Segment};
use crate::policy::Who;

/// The author of one leaf.
pub struct FieldAuthor<'a> {
    pub author: Author,
    /// The managers that wrote it, the latest first. They may not be those that own it now.
    pub managers: Vec<&'a str>,
    /// The edit in the history that put it there.
    pub edit: Option<&'a PastEdit>,
    /// Why it may be somebody else's after all.
    pub unsure: Vec<Unsure>,
}

/// Answers for the leaves of one object.
pub struct Authors<'a> {
    case: &'a Case<'a>,
    owners: &'a Owners<'a>,
    values: Lookup<'a, 'a>,
    past: &'a PastEdits,
    /// The hidden leaves in each atomic list or map.
    by_atomic_value: HashMap<&'a [Segment], AtomicValue<'a>>,
}

#[derive(Default)]
struct AtomicValue<'a> {
    checksums: HashSet<Checksum>,
    /// The findings of which the history knows nothing.
    unexplained: HashSet<&'a [Segment]>,
}

impl<'a> Authors<'a> {
    /// `leaves` are all that the object differs from Git in.
    pub fn new(case: &'a Case<'a>, owners: &'a Owners<'a>, leaves: &'a [Leaf]) -> Self {
        let mut authors = Self {
            case,
            owners,
            values: Lookup::new(case.inputs.object, case.shape()),
            past: case.inputs.writers.past(),
            by_atomic_value: HashMap::new(),
        };
        for leaf in leaves.iter().filter(|it| it.is_hidden()) {
            let Some(path) = authors.atomic_value_around(leaf) else {
                continue;
            };
            let checksum = checksum(case, &authors.values, leaf);
            let is_explained = authors.past.first_edit_of(&leaf.path, checksum).is_some()
                || authors.past.former_owner(path, checksum).is_some();
            let value = authors.by_atomic_value.entry(path).or_default();
            value.checksums.extend(checksum);
            if !is_explained {
                value.unexplained.insert(leaf.reported_path());
            }
        }
        authors
    }

    pub fn of(&self, leaf: &Leaf) -> FieldAuthor<'a> {
        let owners = self.case.owners_of(self.owners, &leaf.path);
        let checksum = checksum(self.case, &self.values, leaf);
        let mut found = FieldAuthor {
            author: Author::Unknown,
            managers: owners.iter().map(|it| &*it.manager).collect(),
            edit: None,
            unsure: Vec::new(),
        };
        match self.atomic_value_around(leaf) {
            Some(path) => self.in_atomic_value(leaf, path, checksum, &mut found),
            None => self.in_plain_field(leaf, &owners, checksum, &mut found),
        }
        let former = self.past.former_writer(&leaf.path);
        found.unsure.extend(former.map(|it| Unsure::OnceWrittenBy(it.to_owned())));

        let by_name = self.by_name(leaf, &found.managers);
        found.author = match found.edit.and_then(|edit| edit.author) {
            // A program's first write may come before it has written the status.
            Some(Author::Program) if by_name == Author::Controller => Author::Controller,
            Some(author) => author,
            None => by_name,
        };
        // The doubts so far only question whether a person's field is that person's alone.
        if found.author != Author::Person {
            found.unsure.clear();
        }
        // Even if the history names a person, `fix` is unsure of a manager that is no known tool.
        for name in &found.managers {
            if matches!(Manager::of(name), Manager::Program | Manager::Library) {
                found.unsure.push(Unsure::NoTool((*name).to_owned()));
            }
        }
        found
    }

    /// The atomic list or map that the leaf is a part of.
    fn atomic_value_around<'l>(&self, leaf: &'l Leaf) -> Option<&'l [Segment]> {
        let owned = self.case.shape().ownable(&leaf.path);
        (owned.len() < leaf.path.len()).then_some(owned)
    }

    fn in_plain_field(
        &self,
        leaf: &Leaf,
        owners: &[&Owner<'_>],
        checksum: Option<Checksum>,
        found: &mut FieldAuthor<'a>,
    ) {
        // These managers only stand in for the writer. Mode `expose` moves a field to Argo CD or the guard,
        // and the API server merges old entries under a name of its own.
        let names_no_writer = |name: &&str| {
            matches!(Manager::of(name), Manager::Argo | Manager::Anonymous)
                || *name == EXPOSED_MANAGER
        };
        let is_unnamed = found.managers.iter().all(names_no_writer);
        let is_owner = |edit: &&PastEdit| {
            is_unnamed || edit.manager.as_deref().is_some_and(|it| found.managers.contains(&it))
        };
        let edits = self.past.edits_that_stand(&leaf.path, checksum, owners);
        // Restoring a backup gives a person's field a new owner. The person stays its author.
        let by_person = edits.iter().copied().find(|it| it.author == Some(Author::Person));
        found.edit = by_person.or(edits.iter().copied().find(is_owner));
        if let Some(manager) = found.edit.and_then(|it| it.manager.as_deref())
            && found.managers.iter().any(|it| Manager::of(it) == Manager::Anonymous)
        {
            found.managers = vec![manager];
        }

        let adder = self.past.other_writer(&leaf.path).or_else(|| self.maker_of_emptied_map(leaf));
        found.unsure.extend(adder.map(|it| Unsure::AddedByOther(it.to_owned())));
    }

    /// A program that owns the map around the leaf and none of its keys. It has lost a key to another writer,
    /// so it may have added this one.
    fn maker_of_emptied_map(&self, leaf: &Leaf) -> Option<&'a str> {
        let (_, map) = leaf.path.split_last()?;
        if !self.case.shape().at(&leaf.path).is_element() {
            return None;
        }
        let has_lost_its_keys = |owner: &&Owner<'_>| {
            matches!(Manager::of(&owner.manager), Manager::Program | Manager::Library)
                && owner.fields().at(map).is_some_and(|it| it.is_member() && it.is_leaf())
        };
        self.owners.iter().find(has_lost_its_keys).map(|it| &*it.manager)
    }

    fn in_atomic_value(
        &self,
        leaf: &Leaf,
        path: &[Segment],
        checksum: Option<Checksum>,
        found: &mut FieldAuthor<'a>,
    ) {
        let value = self.by_atomic_value.get(path);
        found.edit = self.past.first_edit_of(&leaf.path, checksum);
        let is_one_writers = if let Some(edit) = found.edit {
            if let Some(manager) = &edit.manager {
                found.managers = vec![manager];
            }
            true
        } else if let Some((manager, parts)) = self.past.former_owner(path, checksum) {
            found.managers = vec![manager];
            parts == 1
        } else {
            // The owner wrote some part of the value. That is surely this one only if no other is
            // unexplained.
            value.is_none_or(|it| it.unexplained.len() <= 1)
        };
        // `fix` owns a list after it has removed an item, so its name says nothing about the other items.
        if !is_one_writers || (found.edit.is_none() && found.managers.contains(&FIX_MANAGER)) {
            found.unsure.push(Unsure::SharedValue);
        }
        // A program's part that is missing may be this very part, changed.
        let is_missing = |checksum| value.is_some_and(|it| !it.checksums.contains(&checksum));
        let adder = self.past.other_writer_in(path, is_missing);
        found.unsure.extend(adder.map(|it| Unsure::AddedByOther(it.to_owned())));
    }

    /// What the names of a leaf's `managers` say by themselves.
    fn by_name(&self, leaf: &Leaf, managers: &[&str]) -> Author {
        let inputs = self.case.inputs;
        let author_of = |name: &&str| {
            let is_controller = inputs.writers.controllers.contains(*name)
                || inputs.policy.catalog_names(&leaf.path, Who::Managers(&[name]));
            match Manager::of(name) {
                Manager::Argo => Author::Sync,
                Manager::Kubernetes => Author::Kubernetes,
                Manager::Tool => Author::Person,
                Manager::Anonymous => Author::Unknown,
                _ if is_controller => Author::Controller,
                Manager::Program if self.past.has_controller(name) => Author::Controller,
                Manager::Program => Author::Program,
                Manager::Library => Author::Unknown,
            }
        };
        let authors: Vec<_> = managers.iter().map(author_of).collect();
        // Of several authors, one that a scan counts wins. The others' names still make `fix` unsure.
        let order = [
            Author::Person,
            Author::Unknown,
            Author::Program,
            Author::Controller,
            Author::Kubernetes,
            Author::Sync,
        ];
        order.into_iter().find(|it| authors.contains(it)).unwrap_or(Author::Unknown)
    }
}
