//! The objects that `allow` is asked to cover, as the exceptions that it takes for them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use anyhow::{bail, ensure};
use kube::Client;

use super::self_heal::SelfHeal;
use crate::argo::{AppName, Installation};
use crate::baselines::application_in_cluster;
use crate::cluster::{ApiKind, Discovery};
use crate::json::text::printable;
use crate::object::ObjectRef;
use crate::policy::spec::Match;
use crate::render;

/// What the user has named.
pub struct Wanted<'a> {
    /// `KIND`, `KIND,KIND` or `KIND/NAME`.
    pub targets: &'a [String],
    pub applications: Vec<AppName>,
    /// The one that `-n` names, or else the context's.
    pub namespace: &'a str,
    pub is_namespace_named: bool,
}

/// The objects of one exception. A list that is empty sets no limit.
#[derive(Clone)]
pub struct Reach {
    /// Empty for cluster-scoped objects.
    pub namespace: String,
    kind: Option<ApiKind>,
    names: BTreeSet<String>,
    applications: Vec<AppName>,
}

impl Wanted<'_> {
    /// One for each kind and namespace, since an exception's names hold for all of its kinds.
    pub async fn reaches(
        &self,
        client: &Client,
        installation: &Installation,
        self_heal: &mut SelfHeal,
    ) -> anyhow::Result<Vec<Reach>> {
        ensure!(
            !self.targets.is_empty() || !self.applications.is_empty() || self.is_namespace_named,
            "name objects as KIND/NAME, a kind, an Application with --app, or a whole namespace with -n"
        );
        let namespaces = self.namespaces(client, installation, self_heal).await?;
        let mut reaches = Vec::new();
        for reach in self.by_kind(client).await? {
            if reach.kind.as_ref().is_some_and(|kind| !kind.namespaced) {
                reaches.push(reach);
            } else {
                reaches.extend(
                    namespaces.iter().map(|it| Reach { namespace: it.clone(), ..reach.clone() }),
                );
            }
        }
        for reach in &reaches {
            self_heal.check(client, reach, installation).await?;
        }
        Ok(reaches)
    }

    async fn by_kind(&self, client: &Client) -> anyhow::Result<Vec<Reach>> {
        let of = |kind: Option<&ApiKind>| Reach {
            namespace: String::new(),
            kind: kind.cloned(),
            names: BTreeSet::new(),
            applications: self.applications.clone(),
        };
        if self.targets.is_empty() {
            return Ok(vec![of(None)]);
        }
        let (kinds, mut named) = (Discovery::discover(client).await?, BTreeMap::new());
        for target in self.targets {
            let (words, name) = target
                .split_once('/')
                .map_or((&**target, None), |(words, name)| (words, Some(name)));
            ensure!(
                name != Some(""),
                "{} lacks a name: expected KIND/NAME or KIND",
                printable(target)
            );
            for word in words.split(',') {
                let kind = kinds
                    .find(word)
                    .map_err(|error| anyhow::anyhow!("{error}: expected KIND/NAME or KIND"))?;
                let (reach, is_whole) =
                    named.entry(kind.group_kind()).or_insert((of(Some(kind)), false));
                reach.names.extend(name.map(str::to_owned));
                *is_whole |= name.is_none();
            }
        }
        let finished = |(reach, is_whole): (Reach, bool)| {
            if is_whole { of(reach.kind.as_ref()) } else { reach }
        };
        Ok(named.into_values().map(finished).collect())
    }

    /// Without `-n`, those that the Applications have objects in. Named objects are in the context's.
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
                    namespaces
                        .extend(application.status.resources.into_iter().map(|it| it.namespace));
                    namespaces.insert(application.spec.destination.namespace);
                }
                Err(error @ render::Error::UnknownApplication(_)) => {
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

impl Reach {
    /// `None` for all objects of the namespace.
    pub fn selector(&self) -> Option<Match> {
        let given = |list: Vec<String>| Some(list).filter(|list| !list.is_empty());
        (self.kind.is_some() || !self.applications.is_empty()).then(|| Match {
            applications: given(
                self.applications.iter().map(|it| it.as_str().to_owned()).collect(),
            ),
            kinds: self.kind.as_ref().map(|kind| vec![kind.group_kind().to_string()]),
            names: given(self.names.iter().cloned().collect()),
        })
    }

    /// The objects that it names.
    pub fn objects(&self) -> impl Iterator<Item = (&ApiKind, ObjectRef)> {
        self.kind.iter().flat_map(move |kind| {
            self.names.iter().map(move |name| (kind, kind.object(&self.namespace, name)))
        })
    }

    /// The start of its exception's name.
    pub fn stem(&self) -> String {
        let kind = self.kind.as_ref().map(|kind| kind.name.as_str());
        let names = kind.into_iter().chain(self.names.iter().map(String::as_str));
        let mut names: Vec<_> =
            names.chain(self.applications.iter().map(AppName::as_str)).collect();
        names.extend(names.is_empty().then_some("namespace"));
        let words = names.iter().flat_map(|name| name.split(|c: char| !c.is_ascii_alphanumeric()));
        let letters = words.filter(|it| !it.is_empty()).flat_map(|word| word.chars().chain(['-']));
        letters.take(50).collect::<String>().to_ascii_lowercase()
    }
}

/// Completes "alice may edit".
impl fmt::Display for Reach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.names.is_empty() {
            write!(
                f,
                "every {}",
                printable(self.kind.as_ref().map_or("object", |kind| &kind.name))
            )?;
        }
        f.write_str(&Vec::from_iter(self.objects().map(|(_, it)| it.to_string())).join(", "))?;
        if !self.applications.is_empty() {
            write!(
                f,
                " of application {}",
                Vec::from_iter(self.applications.iter().map(AppName::to_string)).join(" or ")
            )?;
        }
        if self.names.is_empty() && !self.namespace.is_empty() {
            write!(f, " in namespace {}", printable(&self.namespace))?;
        }
        Ok(())
    }
}
