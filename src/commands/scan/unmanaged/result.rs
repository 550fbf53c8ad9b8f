//! What a rebuild needs beside Git, and is nobody's fault.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::commands::Gap;
use crate::judge::author::Installer;
use crate::judge::unmanaged::{Missing, Unmanaged};
use crate::object::ObjectRef;

/// None of it counts for the exit status.
#[derive(Default)]
pub struct Uncounted {
    pub installed: Vec<Installed>,
    /// What starts Argo CD itself.
    pub bootstrap: Vec<ObjectRef>,
    pub unknown_makers: Vec<Unmanaged>,
    /// Made under an exception that still holds.
    pub excepted: Vec<Unmanaged>,
    pub missing: Vec<Missing>,
    /// The kinds that could not be listed, and that the user could not have made.
    pub not_searched: Vec<Gap>,
}

/// One Helm release, or all that another installer made.
#[derive(Serialize)]
pub struct Installed {
    #[serde(flatten)]
    pub installer: Installer,
    pub objects: usize,
}

impl Installed {
    /// From the number of each installer's objects in each namespace.
    pub fn sum(counts: BTreeMap<(Installer, String), usize>) -> Vec<Self> {
        let mut sums = BTreeMap::<_, usize>::new();
        for ((installer, _), count) in counts {
            *sums.entry(installer).or_default() += count;
        }
        sums.into_iter().map(|(installer, objects)| Self { installer, objects }).collect()
    }
}
