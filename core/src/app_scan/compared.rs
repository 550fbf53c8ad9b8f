//! Scans one Application from Argo CD's last comparison of it with Git.
//!
//! For each object it gathers the `Inputs`, which are all the facts that `judge::inspect` needs. A `Subject`
//! is an object with its Application, and a mark is Argo CD's tracking annotation or label.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::{
    AppScan, ClusterFacts, ManagedResource, NotScanned, ObjectScan, Scanner, Skipped, Unknown,
    crd_schema,
};
use crate::argo::application::Resource;
use crate::argo::{
    AppFacts, AppName, Application, ArgoFacts, Desired, Fact, IgnoreRules, Listed, Provenance,
    Source, TRACKING_ID, TrackingMethod, annotation,
};
use crate::json::Json;
use crate::judge::author::status_writers;
use crate::judge::{Facts, Inputs, Structure, Subject, Unsure, Writers, inspect};
use crate::kinds::{Quirks, quirks};
use crate::object::{GroupKind, ObjectRef, Schema};

/// An Application whose last comparison can be relied on.
pub struct Compared<'a> {
    pub name: AppName,
    scanner: &'a Scanner,
    application: &'a Application,
    cluster: &'a ClusterFacts,
    /// The schemas of the Application's own CRDs.
    schemas: HashMap<GroupKind, Arc<Schema>>,
    rules: IgnoreRules,
    /// All but the ignore rules, which depend on the object.
    facts: AppFacts,
    /// The source and the revisions of Git's manifests, for the report.
    baseline: Provenance,
    out_of_sync: HashSet<Key<'a>>,
    now: Timestamp,
}

/// Group, kind, namespace and name.
type Key<'a> = [&'a str; 4];

fn key(object: &ObjectRef) -> Key<'_> {
    [object.group(), &object.kind, &object.namespace, &object.name]
}

/// The keys with and without the namespace, since Argo CD 2 lists a cluster-scoped object with the namespace
/// that Git gives it.
fn keys(listed: &Resource) -> [Key<'_>; 2] {
    [&listed.namespace, ""].map(|namespace| [&listed.group, &listed.kind, namespace, &listed.name])
}

impl<'a> Compared<'a> {
    /// `resources` are all of the Application's.
    pub fn new(
        scanner: &'a Scanner,
        application: &'a Application,
        resources: &[ManagedResource],
        cluster: &'a ClusterFacts,
        now: Timestamp,
    ) -> Result<Self, NotScanned> {
        scanner.check(application, now)?;
        let listed = &application.status.resources;
        // A failed comparison leaves no manifests in Argo CD's cache, a moment before the Application's
        // status tells of the failure.
        let is_in_git = listed.iter().any(|it| !it.hook && !it.requires_pruning);
        if is_in_git && resources.iter().all(|it| it.target.is_none()) {
            return Err(NotScanned::ComparisonFailed);
        }
        let revisions = application.compared().revisions();
        Ok(Self {
            name: application.name(&scanner.installation.namespace),
            schemas: resources.iter().filter_map(crd_schema).collect(),
            rules: IgnoreRules::new(&application.spec.ignore_differences),
            facts: AppFacts {
                is_ahead_of_last_sync: application.is_ahead_of_last_sync(),
                skips_validation: application.has_sync_option("Validate=false"),
                annotates_since: annotates_since(scanner, application, resources),
                ..AppFacts::default()
            },
            baseline: Provenance { revisions, ..Provenance::unversioned(Source::Argocd) },
            out_of_sync: listed.iter().filter(|it| it.is_out_of_sync()).flat_map(keys).collect(),
            scanner,
            application,
            cluster,
            now,
        })
    }

    /// `live` as one of the Application's objects. `None` if no sync has taken it over yet, which
    /// Argo CD shows itself.
    pub fn subject(&self, live: Json<'_>) -> Option<Subject> {
        let (object, installation) = (ObjectRef::of(live), &self.scanner.installation);
        if Quirks::of(&object).is_never_managed {
            return None;
        }
        let destination = &self.application.spec.destination.namespace;
        let listing = |_: &ObjectRef| Listed::By(self.name.clone(), destination.clone());
        let marked = Subject::of(live, object.clone(), installation, listing)
            .or_else(|| Subject::with_lost_mark(live, object.clone(), installation, listing));
        match marked {
            Some(subject) if subject.application == self.name => Some(subject),
            _ if self.out_of_sync.contains(&key(&object)) => None,
            // Argo CD does not call it OutOfSync, so it counts as this Application's whatever its mark.
            _ => Some(Subject {
                uid: live.str_at(&["metadata", "uid"]).unwrap_or_default().into_owned(),
                ..Subject::unmarked(&object, self.name.clone())
            }),
        }
    }

    /// A schema that has the kind of `object`, if one is known.
    pub fn schema(&self, object: &ObjectRef) -> Option<&Arc<Schema>> {
        let kind = object.group_kind();
        let candidates =
            [Some(Schema::builtin()), self.schemas.get(&kind), self.cluster.schemas.get(&kind)];
        let mut schemas = candidates.into_iter().flatten();
        schemas.find(|it| it.kind(&object.api_version, &object.kind).is_some())
    }

    /// What Argo CD says of `object`, of which `target` is Git's manifest.
    pub fn argo_facts(&self, object: &ObjectRef, target: Option<&str>) -> ArgoFacts {
        ArgoFacts {
            application: Fact::Known(AppFacts {
                ignores: self.rules.matching(object),
                ..self.facts.clone()
            }),
            system_ignores: Fact::Known(self.scanner.system_rules.matching(object)),
            git: Fact::Known(Desired {
                provenance: self.baseline.clone(),
                target: target.map(str::to_owned),
                synced: None,
            }),
        }
    }

    /// The inputs for one object. `live` may be fresher than the comparison, and `target` is Git's manifest.
    pub fn inputs<'i>(
        &'i self,
        subject: &'i Subject,
        live: Json<'i>,
        target: Option<&str>,
    ) -> Inputs<'i> {
        let schema = self.schema(&subject.object).map(AsRef::as_ref);
        let argo = self.argo_facts(&subject.object, target);
        self.scanner.inputs(subject, live, schema, argo, self.cluster, self.now)
    }

    pub fn scan(&self, resources: &[ManagedResource]) -> AppScan {
        self.scan_where(resources, |_, _| true)
    }

    /// `is_selected` gets each object's live state too, where the answer has that.
    pub fn scan_where(
        &self,
        resources: &[ManagedResource],
        is_selected: impl Fn(&ObjectRef, Option<Json<'_>>) -> bool,
    ) -> AppScan {
        let mut scan = AppScan {
            application: self.name.clone(),
            baseline: self.baseline.clone(),
            compared_at: self.application.compared_at(),
            scanned: 0,
            objects: Vec::new(),
            not_scanned: self.missing(resources),
            unknown: self.unknown(),
        };
        scan.not_scanned.retain(|it| is_selected(&it.object, None));
        for resource in resources {
            let Some(live) = resource.live.as_ref().map(|it| it.root()) else { continue };
            if !is_selected(&resource.object, Some(live)) {
                continue;
            }
            let Some(subject) = self.subject(live) else { continue };
            let inputs = self.inputs(&subject, live, resource.target.as_deref());
            let inspection = match inspect(&inputs) {
                Ok(inspection) => inspection,
                Err(cause) => {
                    let (object, reason) = (subject.object.clone(), cause.to_string());
                    scan.not_scanned.push(Skipped { object, reason });
                    continue;
                }
            };
            scan.scanned += 1;
            if inputs.schema.is_none() {
                scan.unknown.insert(Unknown::Schema(subject.object.group_kind()));
            }
            let structure = Structure::new(inputs.schema, &subject.object, &[Some(live)]);
            let object = ObjectScan::new(
                &subject,
                live,
                resource.target.as_deref(),
                structure.kind().shape(),
                inspection,
            );
            if !object.programs.is_empty() {
                scan.unknown.insert(Unknown::Controllers);
            }
            if !object.is_empty() {
                scan.objects.push(object);
            }
        }
        scan.sort();
        scan
    }

    fn unknown(&self) -> BTreeSet<Unknown> {
        let mut unknown = BTreeSet::new();
        if !self.cluster.lacks_guard {
            unknown.insert(Unknown::Policies);
        }
        if self.application.namespace_manifests().is_some() {
            unknown.insert(Unknown::NamespaceMetadata);
        }
        let unusable = self.rules.unusable().iter().chain(self.scanner.unusable_rules());
        unknown.extend(unusable.cloned().map(Unknown::IgnoreRule));
        unknown
    }

    /// What the Application calls Synced, and the answer has no live state of.
    fn missing(&self, resources: &[ManagedResource]) -> Vec<Skipped> {
        let live = resources.iter().filter(|it| it.live.is_some());
        let live: HashSet<_> = live.map(|it| key(&it.object)).collect();
        let is_expected = |it: &&Resource| {
            !it.hook
                && !it.requires_pruning
                && !it.is_out_of_sync()
                && !quirks(&it.group, &it.kind).is_never_managed
        };
        (self.application.status.resources.iter().filter(is_expected))
            .filter(|it| !keys(it).iter().any(|key| live.contains(key)))
            .map(|it| Skipped {
                object: it.reference(),
                reason: "Argo CD lists it, and did not send its live state".to_owned(),
            })
            .collect()
    }
}

impl Scanner {
    /// The inputs for one object. What Argo CD's API cannot tell goes into `unread`, since it might excuse a
    /// finding.
    pub fn inputs<'i>(
        &'i self,
        subject: &'i Subject,
        live: Json<'i>,
        schema: Option<&'i Schema>,
        argo: ArgoFacts,
        cluster: &ClusterFacts,
        now: Timestamp,
    ) -> Inputs<'i> {
        let facts = Facts::new(&self.installation, &self.policies, now)
            .with_namespace_labels(Fact::Absent)
            .with_schema(schema, &subject.object)
            .with_argo(argo)
            .with_writers(Writers { controllers: status_writers(live), ..Writers::default() });
        let mut inputs = Inputs::new(subject, live, facts);
        if !cluster.lacks_guard {
            inputs.unread.push(Unsure::PoliciesOutOfSight);
        }
        if inputs.schema.is_none() {
            inputs.unread.push(Unsure::UnreadSchema);
        }
        inputs
    }
}

/// Since when syncs give every object the tracking annotation, so that its lack can be a finding. The API
/// does not tell when the tracking method was set. So this is "always" if any object has the annotation, and
/// "not yet" if none has.
fn annotates_since(
    scanner: &Scanner,
    application: &Application,
    resources: &[ManagedResource],
) -> Option<Timestamp> {
    let method = scanner.installation.instances.first().and_then(|it| it.tracking.method);
    let annotates = method.map_or(application.shows_argo_cd_3(), |it| it != TrackingMethod::Label);
    if !annotates {
        return None;
    }
    let mut objects = resources.iter().filter_map(|it| it.live.as_ref());
    let has_begun = objects.any(|it| annotation(it.root(), TRACKING_ID).is_some());
    Some(if has_begun { Timestamp::MIN } else { Timestamp::MAX })
}
