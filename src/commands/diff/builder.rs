//! Builds the result of `driftlock diff`. It follows a change from the Applications and `ApplicationSets`
//! ("sets") that it touches to all the others that they declare.
//!
//! It starts from the Applications that the user has named, or else from those that read a changed file. One
//! is redeclared if the change alters its own spec. A gap is something that could not be compared.

use std::collections::{BTreeMap, BTreeSet, HashSet, VecDeque};

use serde::Serialize;

use super::application_sets::{SetChange, SetSpecs, set_reference};
use super::branches::ProposedBranches;
use super::changes;
use super::children::ApplicationSpecs;
use super::comparison::ApplicationDiff;
use super::difference::ChangedObject;
use super::proposal::{ProposedChange, ProposedManifests};
use super::revisions::Revisions;
use super::secret_values::SecretValues;
use super::undeployed::{self, ChangedManifest};
use super::validity::{self, ComparedApplication};
use crate::argo::{AppName, Application};
use crate::commands::{Error, Extent, Gap, Inspector};
use crate::json::text::{printable, wildcard_matches};
use crate::object::ObjectRef;
use crate::render::{self, Manifest, WorkingCopy};

pub struct DiffRequest<'a> {
    /// Empty for those that the working copy changes.
    pub names: Vec<AppName>,
    pub proposal: Option<ProposedChange<'a>>,
    /// The branch that the change is for. Without it, any branch.
    pub into: Option<&'a str>,
    /// Whether the destination's objects are looked at.
    pub is_live: bool,
    /// Patterns of the names of Applications and sets that are to be left out.
    pub skipped: &'a [String],
    /// Patterns of the kinds that are not to be validated.
    pub skipped_kinds: &'a [String],
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Diff {
    /// The named ones, and each other one whose manifests the change alters.
    pub applications: Vec<ApplicationDiff>,
    pub application_sets: Vec<SetChange>,
    /// The Applications and sets that could not be compared at all.
    pub not_scanned: Vec<Gap>,
    pub warnings: Vec<String>,
    /// Whether Argo CD has told the version and the APIs of its clusters.
    #[serde(skip)]
    pub knows_destinations: bool,
}

struct DiffBuilder<'a> {
    inspector: &'a Inspector,
    request: &'a DiffRequest<'a>,
    branches: &'a ProposedBranches<'a>,
    /// Every Application in Argo CD. They are not listed if the user has named some.
    listed: Option<BTreeMap<AppName, Application>>,
    waiting: VecDeque<ApplicationSpecs>,
    waiting_sets: VecDeque<SetSpecs>,
    compared: Vec<ComparedApplication>,
    /// The kind and the name of each Application and set among the rendered manifests.
    declared: HashSet<[String; 2]>,
    secrets: SecretValues,
    diff: Diff,
}

impl Diff {
    pub async fn of(inspector: &Inspector, request: &DiffRequest<'_>) -> Result<Self, Error> {
        let mut named = Vec::new();
        for name in &request.names {
            named.push(inspector.sources.application(name).await?);
        }
        let knows_destinations = inspector.sources.learn_destinations().await;
        let branches = ProposedBranches::new(inspector, request.proposal, request.into, &named);
        let (listed, waiting, waiting_sets, compared, declared, secrets, diff) = Default::default();
        let mut builder = DiffBuilder {
            inspector,
            request,
            branches: &branches,
            listed,
            waiting,
            waiting_sets,
            compared,
            declared,
            secrets,
            diff,
        };
        for application in &named {
            builder.start_from_named(application).await?;
        }
        let mut written = Vec::new();
        if named.is_empty()
            && let Some(copy) = branches.working_copy().await?
        {
            written = builder.start_from_files(copy).await?;
        }
        Box::pin(builder.follow()).await;
        builder.queue_undeployed(written);
        Box::pin(builder.follow()).await;

        let DiffBuilder { mut compared, secrets, mut diff, .. } = builder;
        validity::check(inspector, &mut compared, request.is_live, request.skipped_kinds).await;
        diff.applications = compared.into_iter().map(|it| it.diff).collect();
        let generated = diff.application_sets.iter_mut().flat_map(|it| &mut it.this_change);
        for entry in
            diff.applications.iter_mut().flat_map(ApplicationDiff::entries).chain(generated)
        {
            entry.hide_inline_secrets(&secrets);
        }
        diff.warnings.append(&mut branches.warnings.lock());
        Ok(Self { knows_destinations, ..diff })
    }
}

impl DiffBuilder<'_> {
    /// Argo CD's namespace.
    fn home(&self) -> String {
        self.inspector.baselines.installation().namespace.clone()
    }

    fn is_skipped(&self, name: &str) -> bool {
        self.request.skipped.iter().any(|it| wildcard_matches(it, name))
    }

    /// For a set that owns Applications, and is not among those that the user may read.
    fn add_unreadable(&mut self, set: ObjectRef) {
        if !self.is_skipped(&set.name) {
            let reason = "not checked, since you may not read it: that takes `applicationsets, get` in Argo CD";
            self.add_gap(Extent::Object(set), &reason);
        }
    }

    async fn start_from_named(&mut self, application: &Application) -> Result<(), Error> {
        let specs = ApplicationSpecs::unchanged(application.name(&self.home()), application);
        match self.read_named(application).await {
            Ok(revisions) => self.add(&specs, Some(application), revisions).await,
            Err(error) if self.request.names.len() == 1 => return Err(error),
            Err(error) => self.add_gap(Extent::Application { application: specs.name }, &error),
        }
        // The change may alter the spec that its set gives it.
        if let (Some(name), Some(_)) = (application.application_set(), self.request.proposal) {
            let object = set_reference(&application.metadata.namespace, name);
            let sets = self.inspector.sources.application_sets().await.unwrap_or_default();
            match sets.into_iter().map(SetSpecs::unchanged).find(|it| it.object == object) {
                Some(set) => self.waiting_sets.push_back(set),
                None => self.add_unreadable(object),
            }
        }
        Ok(())
    }

    async fn read_named(&self, application: &Application) -> Result<Revisions, Error> {
        let mut change = None;
        if let Some(proposal) = self.request.proposal {
            let rendered = ProposedManifests::of_named(self.inspector, application, proposal).await;
            let rendered = match rendered {
                Err(cause) if self.inspector.asks_argocd() => {
                    return Err(Error::LocalRender(cause));
                }
                rendered => rendered?,
            };
            if let (Some(base), Some(proposed)) = (&rendered.base, &rendered.proposed) {
                self.branches.learn(&base.snapshot, &proposed.snapshot);
            }
            change = Some(rendered);
        }
        Ok(Revisions::read(self.inspector, Some(application), change).await?)
    }

    /// Starts from each Application and set that reads the working copy's repository. Returns the manifests
    /// of Applications and sets in the changed files, unless an Application is known to deploy them.
    async fn start_from_files(
        &mut self,
        copy: &WorkingCopy,
    ) -> Result<Vec<ChangedManifest>, Error> {
        let (all, home) = (self.inspector.sources.all_applications().await?, self.home());
        let sets = match self.inspector.sources.application_sets().await {
            Ok(sets) => Vec::from_iter(sets.into_iter().map(SetSpecs::unchanged)),
            // The Applications' owners tell below whether there are any.
            Err(render::Error::Forbidden | render::Error::Status { status: 404, .. }) => Vec::new(),
            Err(render::Error::Cluster { cause, .. }) if cause.is_client_error() => Vec::new(),
            Err(cause) => return Err(cause.into()),
        };
        let mut sources = Vec::from_iter(sets.iter().flat_map(SetSpecs::git_sources));
        sources.retain(|it| copy.is_clone_of(it.repository()));
        sources.extend(all.iter().flat_map(|it| copy.own_sources(it)));
        if sources.is_empty() {
            return Err(Error::NoApplicationOf(
                printable(&copy.root.to_string_lossy()).into_owned(),
            ));
        }
        let mut seen_sets = HashSet::<_>::from_iter(sets.iter().map(|it| it.object.clone()));
        for application in &all {
            if self.branches.affect(application).await {
                self.waiting
                    .push_back(ApplicationSpecs::unchanged(application.name(&home), application));
            }
            let Some(set) = application.application_set() else { continue };
            let set = set_reference(&application.metadata.namespace, set);
            for source in copy.own_sources(application) {
                if self.branches.may_change(application, &source).await
                    && seen_sets.insert(set.clone())
                {
                    self.add_unreadable(set.clone());
                }
            }
        }
        if let Some(branch) = self.request.into
            && !self.branches.is_any_for_it(&sources).await
        {
            return Err(Error::UnfollowedBranch(printable(branch).into_owned()));
        }
        let written = undeployed::manifests(copy, self.branches, &sources, (&all, &sets)).await;
        self.waiting_sets.extend(sets);
        self.listed = Some(all.into_iter().map(|it| (it.name(&home), it)).collect());
        Ok(written)
    }

    /// A set or a root Application is often applied by hand, from a file that no Application reads.
    fn queue_undeployed(&mut self, written: Vec<ChangedManifest>) {
        let is_all_built =
            self.diff.not_scanned.is_empty() && self.compared.iter().all(|it| !it.diff.is_broken);
        for ChangedManifest { object, sides } in written {
            if self.declared.contains(&[object.kind.clone(), object.name.clone()])
                || self.is_skipped(&object.name)
            {
                continue;
            }
            let Some([before, after]) = &sides else {
                // Otherwise an Application that could not be rendered may be the one that deploys it.
                if is_all_built {
                    self.diff.warnings.push(format!(
                        "{object} is not compared: no Application deploys its manifest, and Argo CD has none like it"
                    ));
                }
                continue;
            };
            self.diff.warnings.push(format!(
                "no Application deploys the manifest of {object}, so its change takes effect only when it is applied"
            ));
            if object.kind == "Application" {
                self.queue(&object, [Some(before), Some(after)], None, None);
            } else {
                self.waiting_sets.push_back(SetSpecs::of(&object, [Some(before), Some(after)]));
            }
        }
    }

    /// Works through both queues. What is first met with its old spec is looked at again if a parent or a set
    /// changes that. An Application may declare itself, so nothing is looked at a third time.
    async fn follow(&mut self) {
        let (mut seen, mut seen_sets) = (HashSet::new(), HashSet::new());
        loop {
            if let Some(specs) = self.waiting.pop_front() {
                let is_settled = seen.contains(&(specs.name.clone(), true));
                if !is_settled && seen.insert((specs.name.clone(), specs.is_redeclared())) {
                    self.application(specs).await;
                }
            } else if let Some(set) = self.waiting_sets.pop_front() {
                let is_settled = seen_sets.contains(&(set.object.clone(), true));
                if !is_settled && seen_sets.insert((set.object.clone(), set.is_redeclared())) {
                    self.set(&set).await;
                }
            } else {
                return;
            }
        }
    }

    async fn application(&mut self, mut specs: ApplicationSpecs) {
        if self.is_skipped(specs.name.name()) {
            return;
        }
        let extent = Extent::Application { application: specs.name.clone() };
        if specs.is_redeclared() {
            // What was found with its old spec no longer holds.
            self.diff.not_scanned.retain(|it| it.extent != extent);
            if !self.request.names.contains(&specs.name) {
                self.compared.retain(|it| it.diff.application != specs.name);
            }
        } else if self.request.names.contains(&specs.name) {
            return;
        }
        if specs.leaves_its_objects() {
            let name = &specs.name;
            let warning = format!(
                "the Application {name} has no finalizer, so its objects stay when it is deleted"
            );
            return self.diff.warnings.push(warning);
        }
        if let Err(error) = Box::pin(self.compare(&mut specs)).await {
            self.add_gap(extent, &error);
        }
    }

    async fn compare(&mut self, specs: &mut ApplicationSpecs) -> Result<(), render::Error> {
        if let Some(after) = &specs.after
            && !specs.is_redeclared()
            && self.listed.is_some()
            && !self.branches.affect(after).await
        {
            return Ok(());
        }
        let live = match &self.listed {
            Some(listed) => listed.get(&specs.name).cloned(),
            None => match self.inspector.sources.application(&specs.name).await {
                Err(render::Error::UnknownApplication(_)) => None,
                live => Some(live?),
            },
        };
        if let Some(live) = &live {
            specs.add_status_of(live);
        }
        if let Some(after) = &specs.after
            && !specs.is_redeclared()
            && self.listed.is_none()
            && !self.may_lead_to_change(after).await
        {
            return Ok(());
        }
        let change = specs.render(self.inspector, self.branches).await?;
        // It is not reported, but the change may still reach the Applications that it declares.
        if change.changes_nothing() && !self.request.names.contains(&specs.name) {
            self.follow_declared(
                specs,
                &Revisions::read(self.inspector, None, Some(change)).await?,
            );
        } else {
            let revisions = Revisions::read(self.inspector, live.as_ref(), Some(change)).await?;
            self.add(specs, live.as_ref(), revisions).await;
        }
        Ok(())
    }

    /// Below a named Application, a child that reads no changed file may have children that do.
    async fn may_lead_to_change(&self, application: &Application) -> bool {
        let mut resources = application.status.resources.iter();
        resources.any(|it| it.group == "argoproj.io" && it.kind.starts_with("Application"))
            || self.branches.affect(application).await
    }

    async fn add(
        &mut self,
        specs: &ApplicationSpecs,
        live: Option<&Application>,
        revisions: Revisions,
    ) {
        self.follow_declared(specs, &revisions);
        let Some(declared) = specs.after.as_ref().or(specs.before.as_ref()) else { return };
        let about = (&specs.name, live.unwrap_or(declared), live.is_some());
        let mut diff =
            ApplicationDiff::of(self.inspector, about, &revisions, self.request.is_live).await;
        diff.parent = specs.parent.clone().filter(|it| *it != specs.name);
        diff.application_set.clone_from(&specs.set);
        let is_shown = self.request.names.contains(&specs.name)
            || diff.is_broken
            || !diff.this_change.is_empty();
        let compared = ComparedApplication { diff, application: declared.clone(), revisions };
        match self.compared.iter_mut().find(|it| it.diff.application == specs.name) {
            Some(earlier) => *earlier = compared,
            None if is_shown => self.compared.push(compared),
            None => {}
        }
    }

    /// Queues the Applications and sets among the manifests of `parent`, and notes its Secrets.
    fn follow_declared(&mut self, parent: &ApplicationSpecs, revisions: &Revisions) {
        self.secrets.add(revisions);
        for versions in revisions.objects().filter(|it| it.object.group() == "argoproj.io") {
            self.declared.insert([versions.object.kind.clone(), versions.object.name.clone()]);
            let sides = [versions.base, versions.proposed];
            match versions.object.kind.as_str() {
                _ if sides.iter().all(Option::is_none) => {}
                "Application" => self.queue(versions.object, sides, Some(&parent.name), None),
                "ApplicationSet" => {
                    self.waiting_sets.push_front(SetSpecs::of(versions.object, sides));
                }
                _ => {}
            }
        }
    }

    fn queue(
        &mut self,
        object: &ObjectRef,
        sides: [Option<&Manifest>; 2],
        parent: Option<&AppName>,
        set: Option<&str>,
    ) {
        let Some(specs) = ApplicationSpecs::of(object, sides, &self.home()) else {
            return self
                .add_gap(Extent::Object(object.clone()), &"it has a field of the wrong type");
        };
        // Those in Argo CD were all looked at from the start.
        let is_listed = self.listed.as_ref().is_some_and(|it| it.contains_key(&specs.name));
        if specs.is_redeclared() || !is_listed {
            let (parent, set) = (parent.cloned(), set.map(str::to_owned));
            self.waiting.push_back(ApplicationSpecs { parent, set, ..specs });
        }
    }

    async fn set(&mut self, set: &SetSpecs) {
        if self.is_skipped(&set.object.name) {
            return;
        }
        let (inspector, extent, name) =
            (self.inspector, Extent::Object(set.object.clone()), &set.object.name);
        let may_change = set.may_change(inspector, self.branches).await;
        let mut is_on_moved_branch = false;
        for source in set.git_sources() {
            is_on_moved_branch |= self.branches.may_change(&Application::default(), &source).await;
        }
        // Its Applications may read a changed file, and Argo CD may not have them yet.
        if !may_change && !is_on_moved_branch && self.listed.is_some() {
            return;
        }
        self.diff.not_scanned.retain(|it| it.extent != extent);
        self.diff.application_sets.retain(|it| it.name != *name || !set.is_redeclared());
        let is_owned = |it: &&Application| {
            it.application_set() == Some(name) && it.metadata.namespace == set.object.namespace
        };
        let owned = Vec::from_iter(self.listed.iter().flat_map(BTreeMap::values).filter(is_owned));
        let (generated, warning) = match set.expand(inspector, self.branches, &owned).await {
            Ok(expanded) => expanded,
            Err(_) if !may_change && self.listed.is_some() => return,
            Err(cause) if !may_change => {
                return self.diff.warnings.push(format!(
                    "{} is not followed: {}",
                    set.object,
                    why_not_expanded(&cause)
                ));
            }
            Err(cause) => {
                return self.add_gap(
                    extent,
                    &format!(
                        "not checked, since it cannot be expanded: {}",
                        why_not_expanded(&cause)
                    ),
                );
            }
        };
        self.diff.warnings.extend(warning);

        // A set that was reached from one of its own Applications counts only for the named ones.
        let names = &self.request.names;
        let app_name = |own: &str| {
            AppName::qualified(
                &set.object.namespace,
                own,
                &inspector.baselines.installation().namespace,
            )
        };
        let is_for_named =
            !set.is_redeclared() && generated.keys().any(|it| names.contains(&app_name(it)));
        let mut change = SetChange {
            name: name.clone(),
            applications: BTreeSet::new(),
            this_change: Vec::new(),
        };
        for (own_name, [before, after]) in &generated {
            let sides = [before.as_ref(), after.as_ref()];
            let Some(Manifest { object, .. }) = sides[1].or(sides[0]) else { continue };
            if is_for_named && !names.contains(&app_name(own_name)) {
                continue;
            }
            let differences = changes::between(inspector, sides[0], sides[1]).await;
            if !differences.is_empty() {
                change.applications.insert(own_name.clone());
                change.this_change.push(ChangedObject { object: object.clone(), differences });
            }
            self.queue(object, sides, None, Some(name));
        }
        if !change.applications.is_empty() {
            self.diff.application_sets.push(change);
        }
    }

    fn add_gap(&mut self, extent: Extent, reason: &dyn std::fmt::Display) {
        self.diff.not_scanned.push(Gap::new(extent, printable(&reason.to_string())));
    }
}

fn why_not_expanded(cause: &render::Error) -> String {
    match cause {
        render::Error::Unsupported(what) => format!("it uses {what}"),
        other => other.to_string(),
    }
}
