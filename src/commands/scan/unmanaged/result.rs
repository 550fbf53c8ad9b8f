//! What a rebuild of the cluster needs beside Git, and a scan names without counting it as a finding.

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
    /// Objects that either a person or a program may have made.
    pub unknown_makers: Vec<Unmanaged>,
    /// Made under an exception that still holds.
    pub excepted: Vec<Unmanaged>,
    /// Objects that do not exist, although managed objects need them.
    pub missing: Vec<Missing>,
    /// The APIs that do not answer, and the kinds that the user may neither list nor create.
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
