//! Finds what changed from an old object to a new one, unless it changed toward Git, and whether Argo CD
//! would see it.
//!
//! Each smallest difference is a `Leaf`. A `Shape` is the schema at one place: its list keys and defaults.
//! Subtrees with equal text are passed over unread, so the cost follows the edit, not the object.

mod list;

use std::borrow::Cow;

use super::{Change, Leaf, LeafKind, Visibility};
use crate::argo::{EXPOSED, INSTALLATION_ID, LAST_APPLIED, TRACKING_ID};
use crate::json::{Document, Json};
use crate::kinds::{Quirks, is_masked, severity};
use crate::object::{Fields, Implied, ObjectRef, Segment, Shape, alias_of, equal, is_in_template};

/// The annotations in which Argo CD and the guard keep their records. The walk skips them, since a change to
/// them is judged separately, as tampering.
pub const BOOKKEEPING: [&str; 4] = [TRACKING_ID, INSTALLATION_ID, LAST_APPLIED, EXPOSED];

/// The most segments that the paths of all leaves may add up to. Each leaf copies its path, so a
/// segment with a long name counts as several.
const MAX_SEGMENTS: usize = 500_000;
const BYTES_A_SEGMENT: usize = 64;

/// What the two objects of a walk are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pass {
    /// Two stored versions, both with their defaults.
    Edit,
    /// Git's manifest and a stored object.
    Live,
    /// Two manifests.
    Manifests,
}

#[derive(Debug, thiserror::Error)]
#[error("it differs from Git in too many places")]
pub struct TooManyDifferences;

pub struct Walk<'a> {
    object: &'a ObjectRef,
    /// The special cases of the object's kind.
    quirks: &'static Quirks,
    root: Shape<'a>,
    pass: Pass,
    is_baseline_partial: bool,
    path: Vec<Segment>,
    leaves: Vec<Leaf>,
    /// The size of the leaves so far, to be held against `MAX_SEGMENTS`.
    segments: usize,
    /// How many values were passed over as the server's own work.
    generated: usize,
}

/// One place in the three objects.
#[derive(Clone, Copy)]
struct Position<'a> {
    old: Option<Json<'a>>,
    new: Option<Json<'a>>,
    git: Option<Json<'a>>,
    /// What the server puts here when Git omits it.
    default: Option<Json<'a>>,
    shape: Shape<'a>,
    new_root: Json<'a>,
    /// Set where a list around this place decides for all that it holds.
    visibility: Option<Visibility>,
    /// Set inside a subtree that is reported as one finding: the length of its path, and what happened to it.
    reported: Option<(usize, Change)>,
    /// How many segments of the path Git has.
    declared_depth: usize,
    kind: LeafKind,
}

impl Position<'_> {
    fn change(&self) -> Change {
        match (self.old, self.new) {
            (_, None) => Change::Removed,
            (None, _) => Change::Added,
            _ => Change::Changed,
        }
    }

    fn needs_no_look(&self) -> bool {
        let [old, new, git] = [self.old, self.new, self.git].map(|value| value.map(Json::raw));
        new == old || new == git
    }
}

impl<'w> Walk<'w> {
    pub fn new(object: &'w ObjectRef, root: Shape<'w>, pass: Pass) -> Self {
        Self {
            object,
            quirks: Quirks::of(object),
            root,
            pass,
            is_baseline_partial: false,
            path: Vec::with_capacity(8),
            leaves: Vec::new(),
            segments: 0,
            generated: 0,
        }
    }

    /// Says that Git may declare more than the `git` given to `run` has, so that an absence there proves
    /// nothing.
    pub fn with_partial_baseline(mut self, is_partial: bool) -> Self {
        self.is_baseline_partial = is_partial;
        self
    }

    pub fn run(
        mut self,
        old: Json<'_>,
        new: Json<'_>,
        git: Json<'_>,
    ) -> Result<Vec<Leaf>, TooManyDifferences> {
        self.fields(Position {
            old: Some(old),
            new: Some(new),
            git: Some(git),
            default: None,
            shape: self.root,
            new_root: new,
            visibility: None,
            reported: None,
            declared_depth: 0,
            kind: LeafKind::Plain,
        });
        if self.segments > MAX_SEGMENTS {
            return Err(TooManyDifferences);
        }
        for finding in self.leaves.chunk_by_mut(|a, b| a.reported_path() == b.reported_path()) {
            let worst = finding.iter().map(|it| it.severity).max().unwrap_or_default();
            for leaf in finding {
                leaf.severity = worst;
            }
        }
        Ok(self.leaves)
    }

    fn enter(&mut self, segment: Segment, mut place: Position<'_>) {
        if self.segments > MAX_SEGMENTS {
            return;
        }
        self.path.push(segment);
        if place.git.is_some() {
            place.declared_depth = self.path.len();
        }
        let is_new_entry = place.old.is_none() && place.git.is_none() && place.shape.is_element();
        if place.reported.is_none() && (place.new.is_none() || is_new_entry) {
            place.reported = Some((self.path.len(), place.change()));
        }
        // While it had another type, Argo CD saw the value as a whole. Now it compares inside again.
        let form = |value: Json<'_>| (value.is_object(), value.is_array());
        if let [Some(old), Some(new), Some(git)] =
            [place.old, place.new, place.git].map(|it| it.map(form))
            && old != new
            && new == git
        {
            place.old = place.git;
        }
        let versions = || [place.old, place.new].into_iter().flatten();
        if versions().all(Json::is_object) {
            self.object(place);
        } else if versions().all(Json::is_array) {
            self.list(place);
        } else {
            self.scalar(place);
        }
        self.path.pop();
    }

    /// Adds a leaf at the current path. Argo CD sees it if Git declares it.
    fn emit(&mut self, place: Position<'_>, change: Change, is_declared: bool) {
        if place.kind == LeafKind::Default && self.pass != Pass::Manifests {
            return;
        }
        let own_visibility = if is_declared { Visibility::Visible } else { Visibility::Hidden };
        let (reported_depth, change) = place.reported.unwrap_or((self.path.len(), change));
        let is_map_entry =
            place.shape.is_element() && self.path.last().and_then(Segment::name).is_some();
        let added = if change == Change::Added { self.path.get(..reported_depth) } else { None };
        let weight = |segment: &Segment| 1 + segment.text_len() / BYTES_A_SEGMENT;
        self.segments += self.path.iter().map(weight).sum::<usize>();
        self.leaves.push(Leaf {
            path: self.path.as_slice().into(),
            change,
            visibility: place.visibility.unwrap_or(own_visibility),
            severity: severity(self.object, &self.path, added),
            reported_depth,
            declared_depth: place.declared_depth,
            may_be_injected: place.old.is_none_or(|old| old.is_str("")) || is_map_entry,
            kind: place.kind,
            advisory: None,
        });
    }

    /// Whether `look` finds anything but defaults.
    fn finds_any(&mut self, look: impl FnOnce(&mut Self)) -> bool {
        let before = self.leaves.len();
        look(self);
        self.leaves.iter().skip(before).any(|leaf| leaf.kind != LeafKind::Default)
    }

    fn object(&mut self, mut place: Position<'_>) {
        let generated = self.generated;
        let is_explained = self.finds_any(|walk| walk.fields(place)) || self.generated > generated;
        let exists = place.new.is_some();
        let came_or_went = exists != place.old.is_some() && exists != place.git.is_some();
        // A struct with nothing inside to report can still mean something, as `namespaceSelector: {}` does.
        if came_or_went && !is_explained && place.shape.presence_matters() {
            if place.default.is_some() {
                place.kind = LeafKind::Default;
            }
            self.emit(place, place.change(), !exists);
        }
    }

    fn fields(&mut self, parent: Position<'_>) {
        let [old, new, git] = [parent.old, parent.new, parent.git].map(Fields::of);
        // Both versions mostly have the same fields in the same order, which spares the search.
        let mut unmatched = parent.old.into_iter().flat_map(Json::entries).peekable();
        for (name, value) in parent.new.into_iter().flat_map(Json::entries) {
            let in_step = unmatched.next_if(|(other, _)| *other == name);
            let earlier = in_step.map(|(_, value)| value).or_else(|| old.get_or_null(&name));
            if earlier.map(Json::raw) != Some(value.raw()) {
                self.field(parent, &name, [earlier, Some(value)], &git);
            }
        }
        for (name, value) in unmatched {
            if new.get_or_null(&name).is_none() {
                self.field(parent, &name, [Some(value), None], &git);
            }
        }
    }

    fn field(
        &mut self,
        parent: Position<'_>,
        name: &str,
        [old, new]: [Option<Json<'_>>; 2],
        git: &Fields<'_>,
    ) {
        let (declared, shape) = (git.get(name), parent.shape.field(name));
        // A sync may store Git's null or drop it, and does not remove a value in its place.
        let is_gits_null =
            |new: &Json<'_>| new.is_null() && git.get_or_null(name).is_some_and(Json::is_null);
        let new = shape.present(new).filter(|it| !is_gits_null(it));
        let mut place = Position {
            old: shape.present(old),
            new,
            shape,
            git: declared.or_else(|| git.get(alias_of(parent.shape, name)?)),
            ..parent
        };
        if place.needs_no_look() || !self.is_content(name) {
            return;
        }
        // Git has only the field's deprecated alias, such as `serviceAccount`. A sync writes just that, and
        // the API server prefers any value in this field, so the sync would not undo the edit.
        if declared.is_none() && place.git.is_some() && new.is_some() {
            place.visibility = place.visibility.or(Some(Visibility::Hidden));
        }
        match place.shape.implied() {
            Some(Implied::Mirror) => return,
            Some(Implied::Assigned)
                if place.kind == LeafKind::Plain && !is_in_template(&self.path) =>
            {
                place.kind = LeafKind::Assigned;
            }
            _ => {}
        }
        // A CRD's default for a struct counts only while the whole struct is omitted.
        let inherits = parent.git.is_none() || parent.shape.is_builtin();
        let inherited =
            if inherits { parent.default.and_then(|default| default.get(name)) } else { None };
        let default_within = |parent| place.shape.implied()?.within(parent);
        // A default can depend on sibling fields, which a partial baseline may lack. It then counts only if
        // the new object's fields give the same default.
        let is_certain = |default: &Cow<'_, Document<'_>>| {
            !self.is_baseline_partial
                || default_within(parent.new)
                    .is_some_and(|it| it.root().raw() == default.root().raw())
        };
        let own = default_within(parent.git.or(parent.new)).filter(is_certain);
        place.default = inherited.or(own.as_ref().map(|default| default.root()));
        self.enter(Segment::field(name), place);
    }

    fn is_content(&self, name: &str) -> bool {
        let is = |segment: &Segment, name| segment.name() == Some(name);
        match self.path.as_slice() {
            [] => !matches!(name, "apiVersion" | "kind" | "status"),
            [first] if is(first, "metadata") => {
                matches!(name, "annotations" | "finalizers" | "labels" | "ownerReferences")
            }
            [first, second] if is(first, "metadata") && is(second, "annotations") => {
                !BOOKKEEPING.contains(&name)
            }
            [first, second] if is(first, "metadata") && is(second, "labels") => name != EXPOSED,
            _ => true,
        }
    }

    fn scalar(&mut self, mut place: Position<'_>) {
        let Position { old, new, git, default, shape, .. } = place;
        let is_unknown =
            |value: Option<Json<'_>>| self.quirks.is_confidential && value.is_some_and(is_masked);
        // A manifest may have masks in place of a Secret's values.
        let cannot_compare = self.pass != Pass::Edit
            && old.and(new).is_some()
            && (is_unknown(git) || is_unknown(new));
        if cannot_compare || equal(old, new, shape) || equal(new, git, shape) {
            return;
        }
        let is_declared = self.is_declared(place);
        let is_default = |value| default.is_some() && equal(value, default, shape);
        let Some(value) = new else {
            if git.is_some_and(|git| !shape.may_drop(git)) {
                if self.pass == Pass::Manifests && is_default(old) {
                    place.kind = LeafKind::Default;
                }
                self.emit(place, Change::Removed, true);
            }
            return;
        };
        if (self.quirks.is_generated)(place.new_root, &self.path, value) {
            self.generated += 1;
            return;
        }
        if !is_declared && is_default(new) {
            place.kind = LeafKind::Default;
        }
        let replaces_default = self.pass == Pass::Live && default.is_some();
        let change = if replaces_default { Change::Changed } else { place.change() };
        self.emit(place, change, is_declared);
    }

    /// Whether Argo CD's diff compares Git's value here. Go's types lose a `false` or `0` unless the field is
    /// a pointer, and Argo CD's server-side modes then miss a change to it. An old object that holds the zero
    /// shows that the field is a pointer.
    fn is_declared(&self, place: Position<'_>) -> bool {
        let Some(git) = place.git else {
            return false;
        };
        if equal(Some(git), None, place.shape) {
            return git.is_zero() && !place.shape.is_builtin();
        }
        let is_kept = self.pass == Pass::Edit && place.old.is_some_and(Json::is_zero);
        is_kept || !(place.shape.is_builtin() && place.shape.may_drop(git))
    }
}
