//! Turns the objects that `driftlock allow` is asked to cover into scopes. Each scope becomes one exception,
//! which lets users edit those objects for a limited time.

use std::collections::BTreeSet;

use anyhow::{anyhow, bail, ensure};
use kube::Client;

use super::ExceptionScope;
use super::self_heal::SelfHeal;
use crate::argo::{AppName, Installation};
use crate::baselines::application_in_cluster;
use crate::cluster::{ApiKind, Discovery};
use crate::commands::targets::{self, Target};
use crate::render;

/// What the user has named.
pub struct NamedTargets<'a> {
    /// `KIND`, `KIND,KIND` or `KIND/NAME`.
    pub targets: &'a [String],
    pub applications: Vec<AppName>,
    /// The one that `-n` names, or else the context's.
    pub namespace: &'a str,
    pub is_namespace_named: bool,
    /// The objects are yet to be created, so there is nothing to look up.
    pub are_new: bool,
}

impl NamedTargets<'_> {
    /// One scope for each kind and namespace, since an exception's names hold for all of its kinds. Also
    /// collects in `self_heal` the warnings that Argo CD may revert the edits.
    pub async fn scopes(
        &self,
        client: &Client,
        installation: &Installation,
        self_heal: &mut SelfHeal,
    ) -> anyhow::Result<Vec<ExceptionScope>> {
        ensure!(
            !self.targets.is_empty() || !self.applications.is_empty() || self.is_namespace_named,
            "name objects as KIND/NAME, a kind, an Application with --app, or a whole namespace with -n"
        );
        let namespaces = self.namespaces(client, installation, self_heal).await?;
        let mut scopes = Vec::new();
        for scope in self.by_kind(client).await? {
            if scope.kind.as_ref().is_some_and(|kind| !kind.namespaced) {
                scopes.push(scope);
            } else {
                scopes.extend(
                    namespaces
                        .iter()
                        .map(|it| ExceptionScope { namespace: it.clone(), ..scope.clone() }),
                );
            }
        }
        if !self.are_new {
            for scope in &scopes {
                self_heal.check(client, scope, installation).await?;
            }
        }
        Ok(scopes)
    }

    async fn by_kind(&self, client: &Client) -> anyhow::Result<Vec<ExceptionScope>> {
        let of = |kind: Option<&ApiKind>| ExceptionScope {
            namespace: String::new(),
            kind: kind.cloned(),
            names: BTreeSet::new(),
            applications: self.applications.clone(),
        };
        if self.targets.is_empty() {
            return Ok(vec![of(None)]);
        }
        let kinds = Discovery::discover(client).await?;
        let named = targets::resolve(self.targets, &kinds);
        let named = named.map_err(|error| anyhow!("{error}: expected KIND/NAME or KIND"))?;
        let scope_of =
            |target: Target| ExceptionScope { names: target.names, ..of(Some(&target.kind)) };
        Ok(named.into_iter().map(scope_of).collect())
    }

    /// The namespaces that get an exception: the one of `-n`, or else those that the Applications have
    /// objects in. Objects that are given by name are in `self.namespace`.
    async fn namespaces(
        &self,
        client: &Client,
        installation: &Installation,
        self_heal: &mut SelfHeal,
    ) -> anyhow::Result<BTreeSet<String>> {
        let names_objects = self.targets.iter().any(|it| it.contains('/'));
        let mut namespaces = BTreeSet::new();
        for name in &self.applications {
            let found = application_in_cluster(client, name, &installation.namespace).await;
            self_heal.note(name, found.as_ref().ok());
            match found {
                _ if self.is_namespace_named => {}
                Ok(application) => {
                    namespaces.extend(
                        application.status.resources.into_iter().map(|it| it.namespace.into()),
                    );
                    namespaces.insert(application.spec.destination.namespace);
                }
                Err(error @ render::Error::UnknownApplication(_)) => {
                    // A hub is an Argo CD in another cluster, whose Applications cannot be read here.
                    bail!("{error}. If it is on a hub, pass -n")
                }
                Err(_) if names_objects => {}
                Err(error) => bail!("{error}. Pass -n with the namespace that {name} deploys to"),
            }
        }
        namespaces.retain(|it| !it.is_empty());
        if namespaces.is_empty() || names_objects {
            return Ok([self.namespace.to_owned()].into());
        }
        Ok(namespaces)
    }
}
