//! The comparison of lists, where most of Argo CD's blind spots are.
//!
//! The items of a keyed list have a key, as those of `env` have a `name`. An atomic list, such as `args`, has
//! none and is replaced as a whole. A `Position` holds one place in the old object, the new one and Git. The
//! last argument of `emit` says whether Argo CD sees the difference.

use super::Position;
use crate::compare::{Change, LeafKind, Pass, Visibility, Walk};
use crate::json::Json;
use crate::object::{Implied, Item, Items, ListKind, Segment, Shape, equal};

fn length(list: Option<Json<'_>>) -> usize {
    list.map_or(0, |list| list.items().count())
}

impl Walk<'_> {
    pub(super) fn list(&mut self, mut place: Position<'_>) {
        match place.shape.list_kind() {
            ListKind::Keyed { .. } | ListKind::Set => {
                if place.git.is_none() && place.new.is_some() && self.is_default_list(place) {
                    place.kind = LeafKind::Default;
                }
                self.items(place);
            }
            ListKind::Atomic | ListKind::Unordered => self.atomic_list(place),
        }
    }

    fn items(&mut self, list: Position<'_>) {
        let versions = Items::of_changes([list.old, list.new, list.git], list.shape);
        let ambiguous = Items::ambiguous(&versions, list.shape);
        let [old, new, git] = &versions;
        let removed = old.iter().filter(|item| new.get(&item.segment, item.repeat).is_none());
        for Item { segment, repeat, .. } in new.iter().chain(removed) {
            let mut place = Position {
                old: old.get(segment, *repeat),
                new: new.get(segment, *repeat),
                git: git.get(segment, *repeat),
                default: None,
                shape: list.shape.item(),
                ..list
            };
            if place.needs_no_look() {
                continue;
            }
            // Argo CD's patch cannot tell such items apart, as with port 53 for both TCP and UDP.
            if ambiguous.contains(segment) {
                place.visibility = place.visibility.or(Some(Visibility::Hidden));
            }
            if place.git.is_none() && git.get(segment, 0).is_some() {
                place.kind = LeafKind::Repeat;
            }
            self.enter(segment.clone(), place);
        }
        self.order(list, [old, new, git]);
    }

    /// Reports a new order. Argo CD sees it if the items that Git declares have moved, and misses it if only
    /// others have. A move back to Git's order is not reported.
    fn order(&mut self, list: Position<'_>, [old, new, git]: [&Items<'_>; 3]) {
        let position =
            |items: &Items<'_>, item: &Item<'_>| items.position(&item.segment, item.repeat);
        if new.iter().filter_map(|item| position(old, item)).is_sorted() {
            return;
        }
        let declared = new.iter().filter_map(|item| position(old, item).zip(position(git, item)));
        if declared.clone().is_sorted_by_key(|(in_old, _)| in_old) {
            if self.order_matters(list) {
                self.emit(list, Change::Reordered, false);
            }
        } else if !declared.is_sorted_by_key(|(_, in_git)| in_git) {
            self.emit(list, Change::Reordered, true);
        }
    }

    /// Init containers run in turn, and a variable can refer only to earlier ones.
    fn order_matters(&self, list: Position<'_>) -> bool {
        match self.path.last().and_then(Segment::name) {
            Some("initContainers") => true,
            Some("env") => list.new.is_some_and(|env| env.raw().contains("$(")),
            _ => false,
        }
    }

    fn atomic_list(&mut self, mut place: Position<'_>) {
        let Position { old, new, git, shape, .. } = place;
        place.default = place.default.filter(|default| !default.is_empty());
        let overrides_default = git.is_none() && place.default.is_some();
        if equal(old, new, shape) || (equal(new, git, shape) && !overrides_default) {
            return;
        }
        let first = new.or(old).and_then(|list| list.items().next());
        // A list of scalars, such as `args`, is reported as one finding.
        if place.reported.is_none() && first.is_some_and(|item| !item.is_object()) {
            place.reported = Some((self.path.len(), place.change()));
        }
        if length(git) == 0 {
            return self.undeclared_list(place);
        }
        if self.is_compared_whole(shape) || length(new) != length(git) {
            place.visibility = place.visibility.or(Some(Visibility::Visible));
        } else if length(old) != length(git) {
            // Argo CD saw the old list by its wrong length. The new one has Git's length, so all in it that
            // differs from Git counts as this edit's.
            place.old = git;
        }
        if self.pass == Pass::Manifests
            && new.is_none()
            && self.is_default_list(Position { new: old, ..place })
        {
            place.kind = LeafKind::Default;
        }
        self.items(place);
    }

    /// Argo CD has Go types for the kinds of the API server proper. Of any other kind's list items
    /// it compares only the fields that Git declares.
    fn is_compared_whole(&self, shape: Shape<'_>) -> bool {
        let group = self.object.group();
        shape.is_builtin()
            && (!group.contains('.') || group.ends_with(".k8s.io"))
            && !matches!(group, "apiextensions.k8s.io" | "apiregistration.k8s.io")
    }

    /// For an atomic list that Git omits or leaves empty. Taking items out of it usually leads toward Git.
    fn undeclared_list(&mut self, mut place: Position<'_>) {
        // A custom resource's list that Argo CD no longer owns may be on its way to Git's length.
        let may_be_gits = self.is_baseline_partial
            && !self.is_compared_whole(place.shape)
            && length(place.new) > 0;
        let has_default =
            place.default.is_some() || matches!(place.shape.implied(), Some(Implied::Computed(_)));
        let only_shrinks = !may_be_gits
            && !has_default
            && place.old.is_some()
            && is_subsequence(place.new, place.old, place.shape);
        if place.new.is_none() || only_shrinks {
            return;
        }
        if self.is_default_list(place) {
            place.kind = LeafKind::Default;
            self.emit(place, place.change(), false);
        } else if !self.finds_any(|walk| walk.items(place)) {
            // The items only lost fields, which can still widen their effect: a toleration without its key
            // tolerates everything.
            self.emit(place, place.change(), false);
        }
    }

    /// Whether the new list is its default, whose items may have defaults of their own.
    fn is_default_list(&mut self, place: Position<'_>) -> bool {
        let (default, before) = (place.default, self.leaves.len());
        let against_default = Position { old: default, git: default, ..place };
        let is_default = default.is_some() && !self.finds_any(|walk| walk.items(against_default));
        self.leaves.truncate(before);
        is_default
    }
}

fn is_subsequence(part: Option<Json<'_>>, whole: Option<Json<'_>>, list: Shape<'_>) -> bool {
    let mut rest = whole.into_iter().flat_map(Json::items);
    let mut wanted = part.into_iter().flat_map(Json::items);
    wanted.all(|item| rest.any(|other| equal(Some(item), Some(other), list.item())))
}
