//! The objects that one exception covers.

use std::collections::BTreeSet;
use std::fmt;

use crate::argo::AppName;
use crate::cluster::ApiKind;
use crate::json::text::printable;
use crate::object::ObjectRef;
use crate::policy::spec::Match;

/// The objects of one exception. A list that is empty sets no limit.
#[derive(Clone)]
pub struct ExceptionScope {
    /// Empty for cluster-scoped objects.
    pub namespace: String,
    pub(super) kind: Option<ApiKind>,
    pub(super) names: BTreeSet<String>,
    pub(super) applications: Vec<AppName>,
}

impl ExceptionScope {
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
impl fmt::Display for ExceptionScope {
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
