//! Finds unmanaged objects, which people made outside Git, among Argo CD's orphans.
//!
//! An orphan is Argo CD's word for an object of no Application. Most are made by programs, such as operators.

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{NotScanned, Scanner};
use crate::argo::Listed;
use crate::argo::application::Resource;
use crate::json::Json;
use crate::judge::Subject;
use crate::judge::unmanaged::{Cause, Class, ObjectFacts, classify, left_behind};
use crate::kinds::Quirks;
use crate::object::ObjectRef;

/// The orphans without an owner in the answer of `/api/v1/applications/NAME/resource-tree`. It is
/// `None` if there is no orphan at all, as where the project does not have them monitored.
pub fn read_orphans(tree: &str) -> Result<Option<Vec<ObjectRef>>, NotScanned> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Tree {
        orphaned_nodes: Option<Vec<Node>>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Node {
        #[serde(flatten)]
        resource: Resource,
        parent_refs: Option<Vec<IgnoredAny>>,
    }
    let tree: Tree =
        serde_json::from_str(tree).map_err(|_| NotScanned::Unreadable("a tree of objects"))?;
    let Some(nodes) = tree.orphaned_nodes.filter(|it| !it.is_empty()) else {
        return Ok(None);
    };
    let unowned = nodes.iter().filter(|it| it.parent_refs.as_ref().is_none_or(Vec::is_empty));
    let objects = unowned.map(|it| it.resource.reference());
    Ok(Some(objects.filter(|it| !Quirks::of(it).is_never_managed).collect()))
}

impl Scanner {
    /// What an orphan is, from its manifest in the answer of `/api/v1/applications/NAME/resource`. It is
    /// `None` if a program made it, or a policy excuses it. The caller fills in `needed_by`, the objects that
    /// refer to it.
    pub fn classify_orphan(&self, live: Json<'_>, now: Timestamp) -> Option<Class> {
        let (name, installation) = (ObjectRef::of(live), &self.installation);
        // An orphan that still has a tracking annotation or label was left behind by the Application that
        // this names.
        let class =
            if let Some(marked) = Subject::of(live, name.clone(), installation, |_| Listed::No) {
                Class::Unmanaged(left_behind(live, &name, &marked.application)?)
            } else {
                classify(
                    live,
                    &name,
                    &ObjectFacts { installation, listed: Listed::No, creation: None },
                )?
            };
        let subject = Subject::unmanaged(live, name, Listed::No);
        let policy = subject.policy(live, &self.policies, None, now);
        Some(match class {
            // Its Application may belong to another Argo CD, so it is not counted as unmanaged.
            Class::Unmanaged(found) if found.cause == Cause::LeftBehind => {
                Class::UnknownMaker(found)
            }
            Class::Unmanaged(mut found) => {
                found.apply_policy(&policy, None)?;
                Class::Unmanaged(found)
            }
            other => other,
        })
    }
}
