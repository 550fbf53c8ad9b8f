//! Finds the few selectors, among thousands, that may select an object.
//!
//! A selector's requirements must all hold, so it is filed under one only: the one that it shares
//! with the fewest others. A look-up then costs a few hash probes, however many there are.

use std::collections::HashMap;

use super::selector::{Selector, Target, Wildcard};
use super::spec::LabelOperator;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Facet<'a> {
    Application,
    Kind,
    Name,
    Label(&'a str),
}

/// Each requirement that can be looked up, as the prefixes of which a selected object has one.
fn requirements(selector: &Selector) -> impl Iterator<Item = (Facet<'_>, Vec<&str>)> {
    let lists: [(Facet, Vec<&str>); 3] = [
        (
            Facet::Application,
            selector.applications.iter().map(Wildcard::prefix).collect(),
        ),
        (
            Facet::Name,
            selector.names.iter().map(Wildcard::prefix).collect(),
        ),
        (
            Facet::Kind,
            selector.kinds.iter().map(|it| it.kind.prefix()).collect(),
        ),
    ];
    let labels = selector.labels.iter().filter_map(|label| {
        let prefixes = match label.operator {
            LabelOperator::In => label.values().iter().map(String::as_str).collect(),
            LabelOperator::Exists => vec![""],
            LabelOperator::NotIn | LabelOperator::DoesNotExist => return None,
        };
        Some((Facet::Label(&label.key), prefixes))
    });
    let narrows = |(_, prefixes): &(_, Vec<&str>)| !prefixes.is_empty() && !prefixes.contains(&"");
    lists.into_iter().filter(narrows).chain(labels)
}

/// Positions of items, by a prefix of some text.
#[derive(Clone, Debug, Default)]
struct Prefixes {
    lengths: Vec<usize>,
    positions: HashMap<String, Vec<usize>>,
}

impl Prefixes {
    fn insert(&mut self, prefix: &str, position: usize) {
        if !self.lengths.contains(&prefix.len()) {
            self.lengths.push(prefix.len());
        }
        self.positions
            .entry(prefix.to_owned())
            .or_default()
            .push(position);
    }

    fn find(&self, text: &str) -> impl Iterator<Item = &usize> {
        let prefixes = self.lengths.iter().filter_map(|&length| text.get(..length));
        prefixes
            .filter_map(|prefix| self.positions.get(prefix))
            .flatten()
    }
}

/// Something that applies to the objects that a selector picks.
pub(super) trait Selective {
    fn selector(&self) -> &Selector;
}

/// Items, to be found by the objects that they select.
#[derive(Clone, Debug)]
pub(super) struct Index<T> {
    items: Vec<T>,
    unfiled: Vec<usize>,
    applications: Prefixes,
    kinds: Prefixes,
    names: Prefixes,
    labels: HashMap<String, Prefixes>,
}

impl<T: Selective> Index<T> {
    pub fn new(items: Vec<T>) -> Self {
        let mut crowds = HashMap::<(Facet, &str), usize>::new();
        for (facet, prefixes) in items.iter().flat_map(|item| requirements(item.selector())) {
            for prefix in prefixes {
                *crowds.entry((facet, prefix)).or_default() += 1;
            }
        }
        let mut index = Self {
            items: Vec::new(),
            unfiled: Vec::new(),
            applications: Prefixes::default(),
            kinds: Prefixes::default(),
            names: Prefixes::default(),
            labels: HashMap::new(),
        };
        for (position, item) in items.iter().enumerate() {
            let rarest = requirements(item.selector()).min_by_key(|(facet, prefixes)| {
                prefixes
                    .iter()
                    .filter_map(|prefix| crowds.get(&(*facet, *prefix)))
                    .max()
            });
            let Some((facet, prefixes)) = rarest else {
                index.unfiled.push(position);
                continue;
            };
            let file = match facet {
                Facet::Application => &mut index.applications,
                Facet::Kind => &mut index.kinds,
                Facet::Name => &mut index.names,
                Facet::Label(key) => index.labels.entry(key.to_owned()).or_default(),
            };
            for prefix in prefixes {
                file.insert(prefix, position);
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
            positions.extend(
                self.labels
                    .get(key)
                    .into_iter()
                    .flat_map(|file| file.find(value)),
            );
        }
        positions.sort_unstable();
        positions.dedup();
        let candidates = positions
            .into_iter()
            .filter_map(|position| self.items.get(position));
        candidates.filter(|item| item.selector().selects(target))
    }
}
