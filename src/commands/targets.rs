//! The kinds and objects that a command line names, in kubectl's words.

use std::collections::{BTreeMap, BTreeSet};

use super::Error;
use crate::cluster::{ApiKind, Discovery};

/// Some objects of one kind.
pub struct Target {
    pub kind: ApiKind,
    /// Empty for all of them.
    pub names: BTreeSet<String>,
}

/// Splits `KIND`, `KIND,KIND` or `KIND/NAME` into its kinds and its name.
pub fn split(argument: &str) -> (impl Iterator<Item = &str>, Option<&str>) {
    match argument.split_once('/') {
        Some((kinds, name)) => (kinds.split(','), Some(name)),
        None => (argument.split(','), None),
    }
}

/// What `arguments` name, with no kind twice. A whole kind takes in its named objects.
pub fn resolve(arguments: &[String], kinds: &Discovery) -> Result<Vec<Target>, Error> {
    let mut targets = BTreeMap::new();
    let mut whole_kinds = BTreeSet::new();
    for argument in arguments {
        let (words, name) = split(argument);
        if name == Some("") {
            return Err(Error::EmptyName(argument.clone()));
        }
        for word in words {
            let kind = kinds.find(word)?;
            let target = targets
                .entry(kind.group_kind())
                .or_insert_with(|| Target { kind: kind.clone(), names: BTreeSet::new() });
            match name {
                Some(name) => target.names.insert(name.to_owned()),
                None => whole_kinds.insert(kind.group_kind()),
            };
        }
    }
    for (kind, target) in &mut targets {
        if whole_kinds.contains(kind) {
            target.names.clear();
        }
    }
    Ok(targets.into_values().collect())
}
