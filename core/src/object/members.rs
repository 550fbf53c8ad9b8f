//! Finds the fields of objects and the items of lists, with an index where there are many look-ups.
//!
//! A path names an item of a keyed list by its keys, as in `env[name=DEBUG]`, an item of a set by its value,
//! and any other by its position. The list's `Shape`, which is its schema, says which. Client-side apply goes
//! by only one of the keys, the merge key. Items that differ only in the other keys are twins.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use super::defaults::Implied;
use super::path::KeyPair;
use super::{ListKind, Path, Segment, Shape};
use crate::json::Json;

/// The key under which a path names an item of a set: `verbs[value=get]`.
pub const SET_KEY: &str = "value";

/// The fields of an object, ready for many look-ups.
pub enum Fields<'a> {
    Few(Option<Json<'a>>),
    Many(HashMap<Cow<'a, str>, Json<'a>>),
}

impl<'a> Fields<'a> {
    /// Up to this many fields, a linear search is cheaper than building a hash map.
    const FEW: usize = 32;

    pub fn of(object: Option<Json<'a>>) -> Self {
        match object {
            Some(object) if object.has_more_fields_than(Self::FEW) => {
                Self::Many(object.entries().collect())
            }
            object => Self::Few(object),
        }
    }

    /// Null counts as absent.
    pub fn get(&self, name: &str) -> Option<Json<'a>> {
        self.get_or_null(name).filter(|value| !value.is_null())
    }

    pub fn get_or_null(&self, name: &str) -> Option<Json<'a>> {
        match self {
            Self::Few(object) => (*object)?.get_or_null(name),
            Self::Many(fields) => fields.get(name).copied(),
        }
    }
}

/// One item of a list.
pub struct Item<'a> {
    pub segment: Segment,
    /// How many earlier items have the same keys. Kubernetes lets some lists repeat one.
    pub repeat: usize,
    pub value: Json<'a>,
}

impl<'a> Item<'a> {
    /// The fields that name this item, where it has them.
    pub fn keys(&self) -> impl Iterator<Item = (&str, Json<'a>)> {
        let keys = match &self.segment {
            Segment::Item(keys) => keys.as_slice(),
            Segment::Field(_) | Segment::Index(_) => &[],
        };
        (keys.iter()).filter_map(|(name, _)| Some((name.as_str(), self.value.get(name)?)))
    }
}

/// The items of a list under the names that paths give them.
pub struct Items<'a> {
    in_order: Vec<Item<'a>>,
    /// Positions in `in_order`, sorted by segment and repeat.
    sorted: Vec<usize>,
}

impl<'a> Items<'a> {
    pub fn of(list: Option<Json<'a>>, shape: Shape<'_>) -> Self {
        Self::among(list, shape, |_| true)
    }

    /// The items of the old, the new and a third version of a list, without those whose keys play no part in
    /// how the first two differ. Building an item's `Segment` costs far more than skipping the item.
    pub fn of_changes(lists: [Option<Json<'a>>; 3], shape: Shape<'_>) -> [Self; 3] {
        let ListKind::Keyed { keys, merge_key } = shape.list_kind() else {
            return lists.map(|list| Self::of(list, shape));
        };
        let key = merge_key.as_ref().or(keys.first()).map_or("", |key| key);
        let key_of = |item: Json<'a>| item.get(key)?.as_text().filter(|text| !text.is_empty());
        let [old, new] =
            [lists[0], lists[1]].map(|list| Vec::from_iter(list.into_iter().flat_map(Json::items)));
        let is_same = |(old, new): &(&Json<'_>, &Json<'_>)| old.raw() == new.raw();
        let head = old.iter().zip(&new).take_while(is_same).count();
        let [old, new] = [&old, &new].map(|items| items.get(head..).unwrap_or_default());
        let tail = old.iter().rev().zip(new.iter().rev()).take_while(is_same).count();
        let changed = [old, new].into_iter().flat_map(|items| items.iter().rev().skip(tail));
        // An item that omits its key gets a default, which may be any other item's key. So it is always kept,
        // and if it has changed, all items are.
        let changed: Option<BTreeSet<_>> = changed.map(|item| key_of(*item)).collect();
        let matters = |item| {
            (changed.as_ref().zip(key_of(item))).is_none_or(|(keys, key)| keys.contains(&key))
        };
        lists.map(|list| Self::among(list, shape, matters))
    }

    fn among(
        list: Option<Json<'a>>,
        shape: Shape<'_>,
        is_wanted: impl Fn(Json<'a>) -> bool,
    ) -> Self {
        let naming = Naming::of(shape);
        let values = list
            .into_iter()
            .flat_map(Json::items)
            .enumerate()
            .filter(|(_, value)| is_wanted(*value));
        let mut in_order: Vec<_> = values
            .map(|(position, value)| Item {
                segment: naming.segment(position, value),
                repeat: 0,
                value,
            })
            .collect();
        let mut sorted: Vec<_> = (0..in_order.len()).collect();
        sorted.sort_by_key(|&position| in_order.get(position).map(|item| &item.segment));
        for (&earlier, &later) in sorted.iter().zip(sorted.iter().skip(1)) {
            if let Ok([earlier, later]) = in_order.get_disjoint_mut([earlier, later])
                && earlier.segment == later.segment
            {
                later.repeat = earlier.repeat + 1;
            }
        }
        Self { in_order, sorted }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Item<'a>> + Clone {
        self.in_order.iter()
    }

    /// Where the item with this name stands in the list.
    pub fn position(&self, segment: &Segment, repeat: usize) -> Option<usize> {
        let name = |&position: &usize| self.in_order.get(position).map(|i| (&i.segment, i.repeat));
        let found = self.sorted.binary_search_by_key(&Some((segment, repeat)), name);
        self.sorted.get(found.ok()?).copied()
    }

    /// The items that client-side apply cannot tell from another one in any of these versions of a
    /// list: those with a repeated key, and twins such as 53/TCP and 53/UDP.
    pub fn ambiguous<'s>(versions: &'s [Self], list: Shape<'_>) -> HashSet<&'s Segment> {
        let items = || versions.iter().flat_map(Self::iter);
        let mut by_merge_key = HashMap::<_, HashSet<_>>::new();
        if let ListKind::Keyed { keys, merge_key: Some(merge_key) } = list.list_kind()
            && keys.len() > 1
        {
            for item in items() {
                let value = item.value.get(merge_key).map(Json::raw);
                by_merge_key.entry(value).or_default().insert(&item.segment);
            }
        }
        let twins = by_merge_key.into_values().filter(|items| items.len() > 1).flatten();
        let repeated = items().filter(|item| item.repeat > 0);
        twins.chain(repeated.map(|item| &item.segment)).collect()
    }

    pub fn get(&self, segment: &Segment, repeat: usize) -> Option<Json<'a>> {
        Some(self.in_order.get(self.position(segment, repeat)?)?.value)
    }
}

/// The fields or the items of a value, whichever it has.
pub enum Members<'a> {
    Fields(Fields<'a>),
    Items(Items<'a>),
}

impl<'a> Members<'a> {
    pub fn of(value: Option<Json<'a>>, shape: Shape<'_>) -> Self {
        if value.is_some_and(Json::is_array) {
            Self::Items(Items::of(value, shape))
        } else {
            Self::Fields(Fields::of(value))
        }
    }

    /// Of items with the same keys, the first.
    pub fn get(&self, segment: &Segment) -> Option<Json<'a>> {
        match self {
            Self::Fields(fields) => fields.get(segment.name()?),
            Self::Items(items) => items.get(segment, 0),
        }
    }

    pub fn is_repeated(&self, segment: &Segment) -> bool {
        matches!(self, Self::Items(items) if items.position(segment, 1).is_some())
    }
}

/// How the items of one list are named.
enum Naming<'s> {
    Position,
    Value,
    /// Each key, with its default.
    Keys(Vec<(&'s str, Option<Json<'s>>)>),
}

impl<'s> Naming<'s> {
    fn of(list: Shape<'s>) -> Self {
        let default = |key| match list.item().field(key).implied()? {
            Implied::Value(default) => Some(default.root()),
            _ => None,
        };
        match list.list_kind() {
            ListKind::Atomic | ListKind::Unordered => Self::Position,
            ListKind::Set => Self::Value,
            ListKind::Keyed { keys, .. } => {
                Self::Keys(keys.iter().map(|key| (&**key, default(key))).collect())
            }
        }
    }

    fn segment(&self, position: usize, item: Json<'_>) -> Segment {
        let keys: Vec<_> = match self {
            Self::Position => Vec::new(),
            Self::Value => vec![key_pair(SET_KEY, item)],
            Self::Keys(keys) => (keys.iter())
                .filter_map(|&(key, default)| {
                    let given =
                        item.get(key).filter(|value| default.is_none() || !value.is_str(""));
                    Some(key_pair(key, given.or(default)?))
                })
                .collect(),
        };
        if keys.is_empty() { Segment::Index(position) } else { Segment::Item(keys) }
    }
}

/// A key and its value as they stand in a [`Segment::Item`].
pub fn key_pair(key: &str, value: Json<'_>) -> KeyPair {
    let text = value.as_text().unwrap_or(Cow::Borrowed(value.raw()));
    (key.into(), text.into())
}

/// Whether an item of a keyed list lacks all its keys, as `imagePullSecrets: [{}]` does. The API
/// server then cannot work out managedFields: older versions clear them, and newer ones keep them
/// as they were.
pub fn has_keyless_item(value: Json<'_>, shape: Shape<'_>) -> bool {
    let naming =
        value.is_array().then(|| Naming::of(shape)).filter(|it| matches!(it, Naming::Keys(_)));
    let is_keyless =
        |item| naming.as_ref().is_some_and(|it| matches!(it.segment(0, item), Segment::Index(_)));
    value.items().any(|item| is_keyless(item) || has_keyless_item(item, shape.item()))
        || value.entries().any(|(name, field)| has_keyless_item(field, shape.field(&name)))
}

/// The value at `path` in `root`, whose shape is `shape`.
pub fn resolve<'a>(root: Json<'a>, shape: Shape<'_>, path: &[Segment]) -> Option<Json<'a>> {
    let step = |(value, shape): (Json<'a>, _), segment: &Segment| {
        let child = match segment.name() {
            Some(name) => value.get(name),
            None => Items::of(Some(value), shape).get(segment, 0),
        };
        Some((child?, Shape::child(shape, segment)))
    };
    Some(path.iter().try_fold((root, shape), step)?.0)
}

/// [`resolve`] for many paths in one object: each value on the way is indexed once.
pub struct Lookup<'a, 's> {
    root: Json<'a>,
    pub shape: Shape<'s>,
    /// By the address of the value's text.
    indexed: RefCell<HashMap<*const u8, Rc<Members<'a>>>>,
}

impl<'a, 's> Lookup<'a, 's> {
    pub fn new(root: Json<'a>, shape: Shape<'s>) -> Self {
        Self { root, shape, indexed: RefCell::default() }
    }

    pub fn get(&self, path: &[Segment]) -> Option<Json<'a>> {
        let step = |(value, shape): (Json<'a>, Shape<'s>), segment| {
            Some((self.index(value, shape).get(segment)?, shape.child(segment)))
        };
        Some(path.iter().try_fold((self.root, self.shape), step)?.0)
    }

    /// The fields or items of the value at `path`.
    pub fn members(&self, path: &[Segment]) -> Option<Rc<Members<'a>>> {
        Some(self.index(self.get(path)?, self.shape.at(path)))
    }

    fn index(&self, value: Json<'a>, shape: Shape<'_>) -> Rc<Members<'a>> {
        let mut indexed = self.indexed.borrow_mut();
        let members = indexed.entry(value.raw().as_ptr());
        Rc::clone(members.or_insert_with(|| Rc::new(Members::of(Some(value), shape))))
    }
}

/// The paths of all [ambiguous](Items::ambiguous) items in each list of `roots` where one of `paths`
/// leads through such an item.
pub fn twins_on<'p>(
    roots: &[Json<'_>],
    shape: Shape<'_>,
    paths: impl IntoIterator<Item = &'p Path>,
) -> Vec<Path> {
    let mut passed = HashMap::<_, Vec<_>>::new();
    for path in paths {
        let items = path.iter().enumerate().filter(|(_, it)| matches!(it, Segment::Item(_)));
        for (depth, item) in items {
            passed.entry(path.prefix(depth)).or_default().push(item);
        }
    }
    let roots: Vec<_> = roots.iter().map(|root| Lookup::new(*root, shape)).collect();
    let mut twins = Vec::new();
    for (list, items) in passed {
        let shape = shape.at(list);
        let versions: Vec<_> = roots.iter().map(|it| Items::of(it.get(list), shape)).collect();
        let ambiguous = Items::ambiguous(&versions, shape);
        if items.iter().any(|item| ambiguous.contains(item)) {
            let path = |item| list.iter().chain([item]).cloned().collect::<Path>();
            twins.extend(ambiguous.into_iter().map(path));
        }
    }
    twins
}

/// The field or item `segment` of `parent`, without a schema. An item that omits a key is taken to
/// have it by default, if no item spells it out.
pub fn child_of<'a>(parent: Json<'a>, segment: &Segment) -> Option<Json<'a>> {
    match segment {
        Segment::Field(name) => parent.get(name),
        Segment::Index(index) => parent.items().nth(*index),
        Segment::Item(keys) => {
            let find =
                |when_omitted| parent.items().find(|item| has_keys(*item, keys, when_omitted));
            find(false).or_else(|| find(true))
        }
    }
}

fn has_keys(item: Json<'_>, keys: &[KeyPair], when_omitted: bool) -> bool {
    keys.iter().all(|(key, expected)| {
        let value = if item.is_object() { item.get(key) } else { Some(item) };
        value.map_or(when_omitted, |value| key_pair(key, value).1 == *expected)
    })
}
