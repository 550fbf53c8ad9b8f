//! The Applications that an ApplicationSet makes before and with the proposed change.
//!
//! "Set" is short for ApplicationSet. To expand one is to run its generators and its template locally.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::{Value, json};

use super::branches::{ProposedBranches, When};
use super::difference::ChangedObject;
use crate::argo::Application;
use crate::argo::application::AppSource;
use crate::commands::Inspector;
use crate::object::ObjectRef;
use crate::render::application_set::{GeneratorInputs, expand, found_by, git_generators};
use crate::render::{Error, Manifest, RegisteredCluster};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SetChange {
    pub name: String,
    /// The names of those that it adds, changes or deletes.
    pub applications: BTreeSet<String>,
    /// What changes in those Applications themselves.
    pub this_change: Vec<ChangedObject>,
}

/// A set's manifest before and with the change.
pub struct SetSpecs {
    pub object: ObjectRef,
    before: Option<Value>,
    after: Option<Value>,
}

/// The manifests of a set's Applications before and with the change, by name.
pub type Generated = BTreeMap<String, [Option<Manifest>; 2]>;

impl SetSpecs {
    /// For a set among an Application's manifests.
    pub fn of(object: &ObjectRef, sides: [Option<&Manifest>; 2]) -> Self {
        let [before, after] = sides.map(|side| {
            let mut set: Value = serde_json::from_str(&side?.text).ok()?;
            json_patch::merge(&mut set, &json!({"metadata": {"namespace": object.namespace}}));
            Some(set)
        });
        Self { object: object.clone(), before, after }
    }

    /// For a set as Argo CD has it.
    pub fn unchanged(set: Value) -> Self {
        let text = |key: &str| set["metadata"][key].as_str().unwrap_or_default().to_owned();
        let object = set_reference(&text("namespace"), &text("name"));
        Self { object, before: Some(set.clone()), after: Some(set) }
    }

    pub fn manifest(&self) -> Option<&Value> {
        self.after.as_ref()
    }

    /// Whether the change alters the set's own spec.
    pub fn is_redeclared(&self) -> bool {
        self.before.as_ref().map(|it| &it["spec"]) != self.after.as_ref().map(|it| &it["spec"])
    }

    /// The repository and the branch of each Git generator.
    pub fn git_sources(&self) -> Vec<AppSource> {
        self.after.iter().flat_map(git_generators).map(source_of).collect()
    }

    /// Whether the change may alter what it makes. This looks only at the spec and at what the Git generators
    /// find, so it works even for a set that cannot be expanded.
    pub async fn may_change(&self, inspector: &Inspector, branches: &ProposedBranches<'_>) -> bool {
        let (false, Some(set)) = (self.is_redeclared(), &self.after) else { return true };
        let [before, after] =
            [When::Before, When::After].map(|when| SetInputs::new(inspector, branches, set, when));
        for generator in git_generators(set) {
            let source = source_of(generator);
            // The repository is a template, so it may be the changed one.
            if source.repository().contains("{{") {
                return true;
            }
            if branches.may_change(&after.owner, &source).await {
                let found = found_by(generator, &before).await;
                if found.is_none() || found != found_by(generator, &after).await {
                    return true;
                }
            }
        }
        false
    }

    /// `owned` are the Applications that it has in Argo CD. Also returns a warning if the set fails to expand
    /// before the change.
    pub async fn expand(
        &self,
        inspector: &Inspector,
        branches: &ProposedBranches<'_>,
        owned: &[&Application],
    ) -> Result<(Generated, Option<String>), Error> {
        let expanded = async |set: &Option<Value>, when| match set {
            Some(set) => {
                expand(set, &SetInputs { owned, ..SetInputs::new(inspector, branches, set, when) })
                    .await
            }
            None => Ok(BTreeMap::new()),
        };
        let mut after = expanded(&self.after, When::After).await?;
        let (before, warning) = match expanded(&self.before, When::Before).await {
            // The set was invalid and the change mends it, so all of its Applications count as new.
            Err(Error::Invalid(cause)) => (
                BTreeMap::new(),
                Some(format!("{} fails without this change: {cause}", self.object)),
            ),
            before => (before?, None),
        };
        if let Some(set) = &self.after {
            keep_to_policy(&set["spec"]["syncPolicy"]["applicationsSync"], &before, &mut after);
        }
        let manifest = |name: &String, application: &Value| {
            let (kind, name) = ("Application".to_owned(), name.clone());
            Manifest {
                object: ObjectRef { kind, name, ..self.object.clone() },
                text: application.to_string(),
            }
        };
        let both =
            |name: &String| [&before, &after].map(|all| Some(manifest(name, all.get(name)?)));
        Ok((
            before.keys().chain(after.keys()).map(|name| (name.clone(), both(name))).collect(),
            warning,
        ))
    }
}

pub fn set_reference(namespace: &str, name: &str) -> ObjectRef {
    let [api_version, kind, namespace, name] =
        ["argoproj.io/v1alpha1", "ApplicationSet", namespace, name].map(str::to_owned);
    ObjectRef { api_version, kind, namespace, name }
}

/// A set may be told never to update, or never to delete, what it has made.
fn keep_to_policy(
    policy: &Value,
    before: &BTreeMap<String, Value>,
    after: &mut BTreeMap<String, Value>,
) {
    let may_update = policy != "create-only" && policy != "create-delete";
    let may_delete = policy != "create-only" && policy != "create-update";
    for (name, old) in before {
        let stays = if after.contains_key(name) { !may_update } else { !may_delete };
        if stays {
            after.insert(name.clone(), old.clone());
        }
    }
}

fn source_of(git: &Value) -> AppSource {
    json!({"repoURL": git["repoURL"], "targetRevision": git["revision"]}).into()
}

/// What a set's generators see on one side of the change.
struct SetInputs<'a> {
    inspector: &'a Inspector,
    branches: &'a ProposedBranches<'a>,
    when: When,
    /// An empty Application in the set's project, since the project decides which repository login is used.
    owner: Application,
    owned: &'a [&'a Application],
}

impl<'a> SetInputs<'a> {
    fn new(
        inspector: &'a Inspector,
        branches: &'a ProposedBranches<'a>,
        set: &Value,
        when: When,
    ) -> Self {
        let mut owner = Application::default();
        let project = set["spec"]["template"]["spec"]["project"].as_str();
        project.unwrap_or_default().clone_into(&mut owner.spec.project);
        Self { inspector, branches, when, owner, owned: &[] }
    }
}

impl GeneratorInputs for SetInputs<'_> {
    async fn files(
        &self,
        repository: &str,
        revision: &str,
        is_wanted: &dyn Fn(&str) -> bool,
    ) -> Result<BTreeMap<String, Vec<u8>>, Error> {
        let source = source_of(&json!({"repoURL": repository, "revision": revision}));
        let source = self.branches.resolve(&self.owner, source, self.when).await?;
        let (renderer, plan) = self.inspector.sources.renderer(&self.owner).await?;
        match self.branches.working_copy().await? {
            Some(copy) => copy.list_files((&renderer, &plan, &source), is_wanted).await,
            None => renderer.list_files(&plan, &source, None, is_wanted).await,
        }
    }

    /// Argo CD silently lists only the clusters that the token may get. An empty list, or one that lacks the
    /// cluster of an owned Application, is therefore taken to be incomplete.
    async fn clusters(&self) -> Result<Vec<RegisteredCluster>, Error> {
        let clusters = self.inspector.sources.clusters().await?;
        let is_listed = |it: &&Application| {
            clusters.iter().any(|one| one.is_called(it.spec.destination.cluster()))
        };
        if clusters.is_empty() || !self.owned.iter().all(is_listed) {
            return Err(Error::HiddenClusters);
        }
        Ok(clusters)
    }
}
