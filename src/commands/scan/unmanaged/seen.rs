//! Collects the objects that may be made by hand during a scan, and filters them once all are listed.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::mem;

use super::reach::Reach;
use super::{Installed, Uncounted};
use crate::argo::Installation;
use crate::judge::Unsure;
use crate::judge::author::Installer;
use crate::judge::unmanaged::{Cause, ObjectGraph, Unmanaged, group_by_command};
use crate::kinds::is_autoscaler;
use crate::object::{GroupKind, ObjectRef};

/// Which namespaces count is known only at the end, since tracking annotations reveal more of them.
/// The methods are told the outcome as a [`Reach`]: the namespaces and objects that the scan covers.
#[derive(Default)]
pub(super) struct Seen {
    pub graph: ObjectGraph,
    /// Each with whether an exception covers it.
    pub found: Vec<(Unmanaged, bool)>,
    pub unknown_makers: Vec<Unmanaged>,
    /// The number of objects for each installer, such as a Helm release, and namespace.
    pub installed: BTreeMap<(Installer, String), usize>,
    /// What starts Argo CD itself.
    pub bootstrap: Vec<ObjectRef>,
    /// Objects that an Application lists only because they carry another object's mark.
    pub listed_copies: Vec<ObjectRef>,
    /// The namespaces that managed objects of the selected Applications are in.
    pub namespaces: HashSet<String>,
    /// The kinds of which the graph has every object.
    pub whole_kinds: HashSet<GroupKind>,
}

impl Seen {
    /// Returns the findings that count, and those under an exception.
    pub fn take_findings(
        &mut self,
        reach: &Reach<'_>,
        unread_kinds: &[GroupKind],
    ) -> (Vec<Unmanaged>, Vec<Unmanaged>) {
        self.merge_namespaces();
        let may_be_autoscaled = unread_kinds.iter().any(|it| is_autoscaler(&it.group, &it.kind));
        let (mut counted, mut excepted) = (Vec::new(), Vec::new());
        for (mut found, is_excepted) in mem::take(&mut self.found) {
            match found.cause {
                Cause::Scaled => {
                    let is_shown_by_argo = found.unsure.contains(&Unsure::NoValues)
                        && reach.is_out_of_sync(&found.object);
                    if is_shown_by_argo || self.graph.is_autoscaled(&found.object) {
                        continue;
                    }
                    if may_be_autoscaled {
                        self.unknown_makers.push(found);
                        continue;
                    }
                }
                Cause::Edited => {}
                _ => found.needed_by = self.graph.needed_by(&found.object),
            }
            if is_excepted { excepted.push(found) } else { counted.push(found) }
        }
        group_by_command(&mut counted);
        group_by_command(&mut excepted);
        (counted, excepted)
    }

    /// A Namespace that was made by hand is one finding, as severe as its worst label.
    fn merge_namespaces(&mut self) {
        let is_made = |it: &Unmanaged| it.cause == Cause::Created && it.object.is_namespace();
        let made = self.found.iter().filter(|(it, _)| is_made(it));
        let made: HashSet<_> = made.map(|(it, _)| it.object.clone()).collect();
        let edits = self
            .found
            .extract_if(.., |(it, _)| it.cause == Cause::Edited && made.contains(&it.object));
        let severities: HashMap<_, _> = edits.map(|(it, _)| (it.object, it.severity)).collect();
        for (found, _) in &mut self.found {
            if let Some(severity) = severities.get(&found.object) {
                found.severity = found.severity.max(*severity);
            }
        }
    }

    pub fn add_uncounted(
        &mut self,
        uncounted: &mut Uncounted,
        reach: &Reach<'_>,
        installation: &Installation,
    ) {
        self.unknown_makers.retain(|it| reach.counts(it));
        for found in self.unknown_makers.iter_mut().filter(|it| it.cause == Cause::Created) {
            found.needed_by = self.graph.needed_by(&found.object);
        }
        group_by_command(&mut self.unknown_makers);
        uncounted.unknown_makers = mem::take(&mut self.unknown_makers);

        let is_wanted = |namespace: &str| {
            reach.has_namespace(namespace)
                || (reach.is_whole_cluster && installation.instance(namespace).is_some())
        };
        self.installed.retain(|(_, namespace), _| is_wanted(namespace));
        uncounted.installed = Installed::sum(mem::take(&mut self.installed));
        self.bootstrap.retain(|it| reach.is_whole_cluster || reach.has_namespace(&it.namespace));
        self.bootstrap.sort();
        uncounted.bootstrap = mem::take(&mut self.bootstrap);

        let would_be_known = |target: &ObjectRef| {
            self.whole_kinds.contains(&target.group_kind()) && reach.is_listed(&target.namespace)
        };
        uncounted.missing = self.graph.missing(would_be_known);
        uncounted
            .missing
            .retain(|it| it.needed_by.iter().any(|it| reach.has_namespace(&it.namespace)));
    }
}
