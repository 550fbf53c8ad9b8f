//! Which objects a scan is about.

use crate::argo::AppName;
use crate::cluster::{ApiKind, Discovery};
use crate::commands::targets::{self, Target};
use crate::commands::{Error, Extent, Gap};
use crate::object::{ObjectRef, group_of};

/// What the user asked for, in kubectl's words.
#[derive(Clone, Default)]
pub struct Scope {
    /// Empty for the whole cluster.
    pub namespace: String,
    /// A label selector.
    pub labels: String,
    /// `KIND`, `KIND,KIND` or `KIND/NAME`. Empty for every kind.
    pub targets: Vec<String>,
    /// Kinds and API groups.
    pub excluded: Vec<String>,
    /// Empty for every Application.
    pub applications: Vec<AppName>,
    /// Empty for everybody.
    pub users: Vec<String>,
    /// Whether unmanaged objects are searched for too.
    pub with_unmanaged: bool,
}

/// A `Scope` whose words are resolved to the kinds that one cluster serves.
pub struct Selection {
    pub scope: Scope,
    pub parts: Vec<Part>,
    /// The APIs that might hold more, and do not answer.
    pub unavailable: Vec<Gap>,
}

/// All objects of a kind, or one by name.
pub struct Part {
    pub kind: ApiKind,
    pub name: Option<String>,
}

impl Scope {
    pub fn select(self, kinds: &Discovery) -> Result<Selection, Error> {
        let is_excluded =
            |group: &str| self.excluded.iter().any(|word| word == group && !word.is_empty());
        let (mut parts, mut unavailable) = (self.named(kinds)?, Vec::new());
        if self.targets.is_empty() {
            let in_reach =
                kinds.manageable().filter(|kind| kind.namespaced || self.namespace.is_empty());
            parts.extend(in_reach.map(|kind| Part { kind: kind.clone(), name: None }));
            for api_version in kinds.unavailable.iter().filter(|it| !is_excluded(group_of(it))) {
                let extent = Extent::Api { api_version: api_version.clone() };
                unavailable.push(Gap::new(extent, "its API server does not answer"));
            }
        }
        parts.retain(|part| !self.excludes(&part.kind));
        Ok(Selection { scope: self, parts, unavailable })
    }

    pub fn excludes(&self, kind: &ApiKind) -> bool {
        let names_it =
            |word: &String| (word == kind.group() && !word.is_empty()) || kind.is_called(word);
        self.excluded.iter().any(names_it)
    }

    /// Whether `--user` selects an edit by `user`, which is `None` if the guard's history does not name one.
    pub fn has_user(&self, user: Option<&str>) -> bool {
        self.users.is_empty() || self.users.iter().any(|it| Some(it.as_str()) == user)
    }

    /// Fails if an exclusion names no kind or group. A misspelt one would spare nothing from `fix`.
    pub fn check_exclusions(&self, kinds: &Discovery) -> Result<(), Error> {
        let is_known = |word: &&String| kinds.has_group(word) || kinds.find(word).is_ok();
        match self.excluded.iter().find(|word| !is_known(word)) {
            Some(word) => Err(Error::IdleExclusion(word.clone())),
            None => Ok(()),
        }
    }

    /// What the targets name, with nothing twice.
    fn named(&self, kinds: &Discovery) -> Result<Vec<Part>, Error> {
        let mut parts = Vec::new();
        for Target { kind, names } in targets::resolve(&self.targets, kinds)? {
            match names.first() {
                None => parts.push(Part { kind, name: None }),
                Some(name) if kind.namespaced && self.namespace.is_empty() => {
                    return Err(Error::NameWithoutNamespace(format!(
                        "{}/{name}",
                        kind.name.to_lowercase()
                    )));
                }
                Some(_) => parts.extend(
                    names.into_iter().map(|name| Part { kind: kind.clone(), name: Some(name) }),
                ),
            }
        }
        Ok(parts)
    }

    pub fn includes(&self, application: &AppName) -> bool {
        self.applications.is_empty() || self.applications.contains(application)
    }
}

impl Selection {
    /// Whether `object` is selected, whatever its labels. `application` is `None` for an object that has
    /// none, such as a `DriftException`.
    pub fn has(&self, object: &ObjectRef, application: Option<&AppName>) -> bool {
        let is_its = |Part { kind, name }: &Part| {
            object.is(kind.group(), &kind.name) && name.as_ref().is_none_or(|it| *it == object.name)
        };
        let is_whole = self.scope.targets.is_empty() && self.scope.excluded.is_empty();
        (is_whole || self.parts.iter().any(is_its))
            && (self.scope.namespace.is_empty()
                || ["", &self.scope.namespace].contains(&&*object.namespace))
            && application.map_or(self.scope.applications.is_empty(), |it| self.scope.includes(it))
    }

    pub fn named_objects(&self) -> Vec<ObjectRef> {
        let named =
            |part: &Part| Some(part.kind.object(&self.scope.namespace, part.name.as_ref()?));
        self.parts.iter().filter_map(named).collect()
    }

    /// Whether the user has asked for `object` by its name.
    pub fn names(&self, object: &ObjectRef) -> bool {
        self.parts.iter().any(|Part { kind, name }| {
            object.is(kind.group(), &kind.name) && name.as_ref() == Some(&object.name)
        })
    }

    /// The one namespace whose policies and Applications matter. It is empty, for all, if a kind is
    /// cluster-scoped, since such an object may follow the policies of any namespace.
    pub fn reach(&self) -> &str {
        if self.parts.iter().all(|part| part.kind.namespaced) { &self.scope.namespace } else { "" }
    }
}
