//! What the history, the guard's stored list of recent edits, knows of one live object. Unlike managedFields,
//! it names users.
//!
//! It keeps checksums in place of values. An atomic value is a list or map that managedFields give whole to
//! its last writer, so only the checksums of its parts tell who wrote which.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Decision;
use super::author::{Author, Manager};
use crate::argo::is_argo_manager;
use crate::object::{Owner, Path, Segment, before_index};

pub type Checksum = u16;
pub type Checksums = BTreeSet<Checksum>;

/// The most checksums that are stored for one path.
pub const MAX_CHECKSUMS: usize = 64;

/// The fields of one object that other writers have taken from one field manager.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Takeover {
    pub manager: String,
    /// For Git's fields, the time of Argo CD's entry in managedFields. A later sync outdates them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub synced_at: Option<Timestamp>,
    /// Each with the checksum of Git's value, or with those of the parts of an atomic value.
    pub fields: BTreeMap<Path, Checksums>,
}

impl Takeover {
    pub fn is_from_git(&self) -> bool {
        is_argo_manager(&self.manager)
    }
}

/// An edit that the guard saw, and has not seen undone.
#[derive(Clone, Debug)]
pub struct PastEdit {
    pub path: Path,
    pub time: Timestamp,
    pub user: String,
    pub author: Option<Author>,
    pub manager: Option<String>,
    pub decision: Decision,
    /// The name of the exception that let it pass.
    pub exception: Option<String>,
    /// Those of the values that it wrote. Without them, only `manager_times` tell whether it still stands.
    pub checksums: Option<Checksums>,
    pub manager_times: ManagerTimes,
}

/// The time of a manager's entry in managedFields, before and after one write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ManagerTimes {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub before: Option<Timestamp>,
    pub after: Timestamp,
}

impl PastEdit {
    pub fn second(&self) -> Timestamp {
        whole_second(self.time)
    }

    fn wrote(&self, checksum: Option<Checksum>) -> bool {
        self.checksums.as_ref().zip(checksum).is_some_and(|(all, it)| all.contains(&it))
    }

    /// Its manager, unless a person made it.
    pub fn other_writer(&self) -> Option<&str> {
        let is_persons = self.author.is_none_or(|it| it == Author::Person);
        if is_persons { None } else { Some(self.manager.as_deref().unwrap_or(&self.user)) }
    }
}

/// `time` without its fraction, which serves to order requests and is of no use to a reader.
pub fn whole_second(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}

#[derive(Clone, Default)]
pub struct PastEdits {
    /// The oldest first.
    edits: Vec<PastEdit>,
    /// Positions in `edits`. An item of an atomic list is filed under its list, since it may move.
    by_path: HashMap<Path, Vec<usize>>,
    takeovers: Vec<Takeover>,
    /// Where writers other than people have had fields, in edits that no longer stand.
    former_writers: HashMap<Path, String>,
}

impl PastEdits {
    pub fn new(mut edits: Vec<PastEdit>, takeovers: Vec<Takeover>) -> Self {
        edits.sort_by_key(|it| it.time);
        let mut by_path = HashMap::<Path, Vec<_>>::new();
        for (position, edit) in edits.iter().enumerate() {
            by_path.entry(before_index(&edit.path).into()).or_default().push(position);
        }
        Self { edits, by_path, takeovers, former_writers: HashMap::new() }
    }

    pub fn with_former_writers(self, former_writers: HashMap<Path, String>) -> Self {
        Self { former_writers, ..self }
    }

    /// A writer other than a person that once had the field at `path`, or one around it.
    pub fn former_writer(&self, path: &[Segment]) -> Option<&str> {
        let mut prefixes = (1..=path.len()).filter_map(|length| path.get(..length));
        prefixes.find_map(|it| self.former_writers.get(it)).map(String::as_str)
    }

    pub fn takeovers(&self) -> &[Takeover] {
        &self.takeovers
    }

    /// The edits at or above `path`, the latest first.
    pub fn around(&self, path: &[Segment]) -> Vec<&PastEdit> {
        let path = before_index(path);
        let prefixes = (1..=path.len()).filter_map(|length| path.get(..length));
        let positions = prefixes.filter_map(|it| self.by_path.get(it)).flatten();
        let mut edits: Vec<_> = positions.filter_map(|&it| self.edits.get(it)).collect();
        edits.sort_by_key(|it| Reverse(it.time));
        edits
    }

    /// The latest edits that left the field at `path` as it is now. `owners` own it.
    pub fn edits_that_stand(
        &self,
        path: &[Segment],
        checksum: Option<Checksum>,
        owners: &[&Owner<'_>],
    ) -> Vec<&PastEdit> {
        let stands = |edit: &&PastEdit| match edit.checksums {
            Some(_) => edit.wrote(checksum),
            None => self.saw_every_write_since(edit, owners),
        };
        self.around(path).into_iter().take_while(stands).collect()
    }

    /// Whether the guard saw every write of the edit's manager since the edit, and no other editor owns the
    /// field. Many people share one manager, so a write that it missed may be anybody's, and of any field.
    fn saw_every_write_since(&self, edit: &PastEdit, owners: &[&Owner<'_>]) -> bool {
        let Some(manager) = &edit.manager else {
            return false;
        };
        let mut seen_until = edit.manager_times.after;
        for later in self.edits.iter().filter(|it| it.manager == edit.manager) {
            // A write that starts from a later time than the last one seen shows that one was missed.
            if later.manager_times.before.is_none_or(|before| before <= seen_until) {
                seen_until = seen_until.max(later.manager_times.after);
            }
        }
        let mut editors = owners.iter().filter(|it| Manager::of(&it.manager).is_editor());
        editors.all(|it| it.manager == *manager && it.time().is_some_and(|at| at <= seen_until))
    }

    /// The first edit that wrote this part of an atomic value. Later ones have only copied it.
    pub fn first_edit_of(&self, path: &[Segment], checksum: Option<Checksum>) -> Option<&PastEdit> {
        self.around(path).into_iter().rfind(|edit| edit.wrote(checksum))
    }

    /// Who owned the atomic value at `path` when the guard first saw this part of it, and how many
    /// parts it first saw then.
    pub fn former_owner(
        &self,
        path: &[Segment],
        checksum: Option<Checksum>,
    ) -> Option<(&str, usize)> {
        let checksum = checksum?;
        self.takeovers.iter().filter(|it| !it.is_from_git()).find_map(|takeover| {
            let parts = takeover.fields.get(path)?;
            parts.contains(&checksum).then_some((takeover.manager.as_str(), parts.len()))
        })
    }

    /// A writer other than a person that the plain field at `path` came from.
    pub fn other_writer(&self, path: &[Segment]) -> Option<&str> {
        let edits = self.around(path);
        // Restoring a backup writes again what somebody else had written.
        let is_copy = |edit: &PastEdit| {
            let mut written = edit.checksums.iter().flatten().copied();
            written
                .any(|it| self.first_edit_of(path, Some(it)).is_some_and(|it| it.time < edit.time))
        };
        let by_edit = edits.into_iter().filter(|it| !is_copy(it)).find_map(PastEdit::other_writer);
        by_edit.or_else(|| {
            let taken = self.taken_from_programs().find(|it| it.fields.contains_key(path))?;
            Some(&taken.manager)
        })
    }

    /// The same for the atomic value at `path`, if a part that this writer put there `is_missing`.
    pub fn other_writer_in(
        &self,
        path: &[Segment],
        is_missing: impl Fn(Checksum) -> bool,
    ) -> Option<&str> {
        let lost_a_part = |parts: Option<&Checksums>| {
            parts.is_some_and(|parts| parts.iter().any(|it| is_missing(*it)))
        };
        let inside = self.edits.iter().filter(|edit| edit.path.starts_with(path));
        let mut lost = inside.filter(|edit| lost_a_part(edit.checksums.as_ref()));
        lost.find_map(PastEdit::other_writer).or_else(|| {
            let taken = self.taken_from_programs().find(|it| lost_a_part(it.fields.get(path)))?;
            Some(&taken.manager)
        })
    }

    fn taken_from_programs(&self) -> impl Iterator<Item = &Takeover> {
        let is_program = |name| !matches!(Manager::of(name), Manager::Argo | Manager::Tool);
        self.takeovers.iter().filter(move |it| is_program(&it.manager))
    }

    /// Whether the guard has seen a controller write this object as `manager`.
    pub fn has_controller(&self, manager: &str) -> bool {
        let is_it = |edit: &PastEdit| edit.manager.as_deref() == Some(manager);
        self.edits.iter().any(|edit| edit.author == Some(Author::Controller) && is_it(edit))
    }
}
