//! Finds the few policies and exceptions, among thousands, whose selectors may select an object.
//!
//! A selector's requirements must all hold, so it is filed under one only: the one that it shares
//! with the fewest others. A look-up then costs a few hash probes, however many there are.

use std::collections::HashMap;

use super::selector::{Key, Selector, Target, Wildcard};
use super::spec::LabelOperator;

/// Positions of items, by a name or by the start of one.
#[derive(Debug, Default)]
pub(super) struct Names {
    whole: HashMap<String, Vec<usize>>,
    prefixes: HashMap<String, Vec<usize>>,
    prefix_lengths: Vec<usize>,
}

impl Names {
    pub fn insert(&mut self, key: Key, position: usize) {
        let (map, text) = match key {
            Key::Whole(name) => (&mut self.whole, name),
            Key::Prefix(prefix) => {
                if !self.prefix_lengths.contains(&prefix.len()) {
                    self.prefix_lengths.push(prefix.len());
                }
                (&mut self.prefixes, prefix)
            }
        };
        map.entry(text.to_owned()).or_default().push(position);
    }

    pub fn find(&self, name: &str) -> impl Iterator<Item = &usize> {
        let starts = self.prefix_lengths.iter().filter_map(|&length| name.get(..length));
        let by_prefix = starts.filter_map(|start| self.prefixes.get(start));
        self.whole.get(name).into_iter().chain(by_prefix).flatten()
    }
}

/// What a requirement of a selector is about. A label is one of the object's namespace.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Facet<'a> {
    Application,
    Kind,
    Name,
    Label(&'a str),
}

/// The requirements of `selector` that can be looked up. A selected object matches one of the keys of each.
fn requirements(selector: &Selector) -> impl Iterator<Item = (Facet<'_>, Vec<Key<'_>>)> {
    let lists: [(Facet, Vec<Key>); 3] = [
        (Facet::Application, selector.applications.iter().map(Wildcard::key).collect()),
        (Facet::Name, selector.names.iter().map(Wildcard::key).collect()),
        (Facet::Kind, selector.kinds.iter().map(|it| it.kind.key()).collect()),
    ];
    let labels = selector.labels.iter().filter_map(|label| {
        let keys = match label.operator {
            LabelOperator::In => label.values().iter().map(|value| Key::Whole(value)).collect(),
            LabelOperator::Exists => vec![Key::Prefix("")],
            LabelOperator::NotIn | LabelOperator::DoesNotExist => return None,
        };
        Some((Facet::Label(&label.key), keys))
    });
    let narrows = |(_, keys): &(_, Vec<Key>)| !keys.is_empty() && !keys.contains(&Key::Prefix(""));
    lists.into_iter().filter(narrows).chain(labels)
}

/// Something that applies to the objects that a selector picks.
pub(super) trait Selective {
    fn selector(&self) -> &Selector;
}

/// Items, to be found by the objects that they select.
#[derive(Debug)]
pub(super) struct Index<T> {
    items: Vec<T>,
    /// The items with no requirement that can be looked up. They are checked for every object.
    unfiled: Vec<usize>,
    applications: Names,
    kinds: Names,
    names: Names,
    labels: HashMap<String, Names>,
}

impl<T: Selective> Index<T> {
    pub fn new(items: Vec<T>) -> Self {
        // How many selectors have each key, so that each can be filed under its rarest requirement.
        let mut crowds = HashMap::<(Facet, Key), usize>::new();
        for (facet, keys) in items.iter().flat_map(|item| requirements(item.selector())) {
            for key in keys {
                *crowds.entry((facet, key)).or_default() += 1;
            }
        }
        let mut index = Self {
            items: Vec::new(),
            unfiled: Vec::new(),
            applications: Names::default(),
            kinds: Names::default(),
            names: Names::default(),
            labels: HashMap::new(),
        };
        for (position, item) in items.iter().enumerate() {
            let rarest = requirements(item.selector()).min_by_key(|(facet, keys)| {
                keys.iter().filter_map(|key| crowds.get(&(*facet, *key))).max()
            });
            let Some((facet, keys)) = rarest else {
                index.unfiled.push(position);
                continue;
            };
            let file = match facet {
                Facet::Application => &mut index.applications,
                Facet::Kind => &mut index.kinds,
                Facet::Name => &mut index.names,
                Facet::Label(key) => index.labels.entry(key.to_owned()).or_default(),
            };
            for key in keys {
                file.insert(key, position);
            }
        }
        Self { items, ..index }
    }

    /// The items that select `target`, in their original order.
    pub fn select<'a>(&'a self, target: &Target) -> impl Iterator<Item = &'a T> {
        let mut positions = self.unfiled.clone();
        positions.extend(self.applications.find(target.application));
        positions.extend(self.kinds.find(&target.kind.kind));
        positions.extend(self.names.find(target.name));
        for (key, value) in target.namespace_labels {
            positions.extend(self.labels.get(key).into_iter().flat_map(|file| file.find(value)));
        }
        positions.sort_unstable();
        positions.dedup();
        let candidates = positions.into_iter().filter_map(|position| self.items.get(position));
        candidates.filter(|item| item.selector().selects(target))
    }
}
