//! Who made a whole object.
//!
//! The history, the guard's stored list of recent edits, knows if the guard saw the create. Otherwise the
//! maker is a guess, since managedFields do not say which entry was the first, and have only the time of each
//! manager's last write.

use jiff::Timestamp;
use serde::Serialize;

use super::{Author, Manager, account};
use crate::argo::annotation;
use crate::json::Json;
use crate::judge::PastEdit;
use crate::kinds::is_in_every_namespace;
use crate::object::{ObjectRef, Owner, Owners};

/// The managers of kubectl's commands that do nothing but create.
const CREATORS: &[&str] =
    &["kubectl-autoscale", "kubectl-create", "kubectl-debug", "kubectl-expose", "kubectl-run"];

/// Those of the commands that cannot create.
const EDITORS: &[&str] = &[
    "kubectl-annotate",
    "kubectl-edit",
    "kubectl-label",
    "kubectl-patch",
    "kubectl-rollout",
    "kubectl-set",
    "kubectl-taint",
];

/// Managed platforms install their add-ons with kubectl, and label them so.
const PLATFORM_LABELS: &[&str] = &[
    "addonmanager.kubernetes.io/mode",
    "eks.amazonaws.com/component",
    "kubernetes.io/bootstrapping",
    "kubernetes.io/cluster-service",
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Maker {
    pub author: Author,
    /// Only the history knows the user.
    pub user: Option<String>,
    pub manager: Option<String>,
    pub time: Option<Timestamp>,
    pub installer: Option<Installer>,
    /// A program that has written more of it than its status and its metadata.
    pub other_writer: Option<String>,
}

/// A tool that installs from files of its own, and can do so again.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Installer {
    pub tool: InstallerTool,
    /// The release or the Kustomization, as `NAMESPACE/NAME`.
    pub name: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum InstallerTool {
    Helm,
    Flux,
    Terraform,
    Pulumi,
}

/// `creation` is what the history has of the create of this very object.
pub fn of_object(object: Json<'_>, name: &ObjectRef, creation: Option<&PastEdit>) -> Maker {
    let owners = Owners::of(Some(object));
    let time = object.str_at(&["metadata", "creationTimestamp"]).and_then(|it| it.parse().ok());
    let manager = match creation.and_then(|it| it.manager.clone()) {
        Some(manager) => Some(manager),
        None => first_entry(&owners, time).map(|it| it.manager.to_string()),
    };
    let author = match creation.and_then(|it| it.author) {
        Some(author) => author,
        None if is_platforms(object, name) => Author::Kubernetes,
        None => manager.as_deref().map_or(Author::Unknown, by_name),
    };
    let is_other_writer = |entry: &&Owner<'_>| {
        matches!(Manager::of(&entry.manager), Manager::Program | Manager::Library)
            && Some(&*entry.manager) != manager.as_deref()
            && content_size(entry) > 0
    };
    Maker {
        author,
        user: creation.map(|it| it.user.clone()),
        time,
        installer: installer(object, manager.as_deref()),
        other_writer: owners.iter().find(is_other_writer).map(|it| it.manager.to_string()),
        manager,
    }
}

/// Whether an entry of managedFields is a person's, and no installer's.
pub fn is_by_hand(entry: &Owner<'_>) -> bool {
    Manager::of(&entry.manager) == Manager::Tool && tool_of(&entry.manager).is_none()
}

/// What installed `object`, which `manager` created. A copy keeps the labels and annotations of its
/// original, so they decide only for an empty object, which has no manager.
pub fn installer(object: Json<'_>, manager: Option<&str>) -> Option<Installer> {
    let label = |key: &str| object.str_at(&["metadata", "labels", key]);
    let flux = ["kustomize", "helm"].into_iter().find_map(|controller| {
        let part = |part| label(&format!("{controller}.toolkit.fluxcd.io/{part}"));
        Some(format!("{}/{}", part("namespace")?, part("name")?))
    });
    let release = if label("owner").is_some_and(|it| it == "helm") {
        object.str_at(&["metadata", "namespace"]).zip(label("name"))
    } else {
        annotation(object, "meta.helm.sh/release-namespace")
            .zip(annotation(object, "meta.helm.sh/release-name"))
    };
    let release = release.map(|(namespace, name)| format!("{namespace}/{name}"));
    let tool = match manager {
        Some(manager) => tool_of(manager)?,
        None if flux.is_some() => InstallerTool::Flux,
        None if release.is_some() => InstallerTool::Helm,
        None => return None,
    };
    let name = if tool == InstallerTool::Flux { flux.or(release) } else { release };
    Some(Installer { tool, name })
}

fn tool_of(manager: &str) -> Option<InstallerTool> {
    match &*manager.to_ascii_lowercase() {
        "helm" | "helm.exe" => Some(InstallerTool::Helm),
        "flux" | "helm-controller" | "kustomize-controller" => Some(InstallerTool::Flux),
        "hashicorp" | "opentofu" => Some(InstallerTool::Terraform),
        name if name.starts_with("terraform") => Some(InstallerTool::Terraform),
        name if name.starts_with("pulumi") => Some(InstallerTool::Pulumi),
        _ => None,
    }
}

/// Whether Kubernetes or a managed platform made the object, going by its name and labels.
fn is_platforms(object: Json<'_>, name: &ObjectRef) -> bool {
    let user = || format!("system:serviceaccount:{}:{}", name.namespace, name.name);
    is_in_every_namespace(name)
        || (name.is("", "ServiceAccount") && account::is_kubernetes(&user()))
        || name.name.starts_with("eks:")
        || PLATFORM_LABELS.iter().any(|key| object.at(&["metadata", "labels", key]).is_some())
}

fn by_name(manager: &str) -> Author {
    match Manager::of(manager) {
        Manager::Argo => Author::Sync,
        Manager::Kubernetes => Author::Kubernetes,
        Manager::Tool => Author::Person,
        Manager::Program => Author::Program,
        Manager::Library | Manager::Anonymous => Author::Unknown,
    }
}

/// The entry that most likely came with the create.
fn first_entry<'o, 'j>(
    owners: &'o Owners<'j>,
    created_at: Option<Timestamp>,
) -> Option<&'o Owner<'j>> {
    let may_have_created =
        |it: &&Owner<'_>| it.entry.get("subresource").is_none() && !EDITORS.contains(&&*it.manager);
    let candidates = owners.iter().filter(may_have_created);
    if let Some(entry) = candidates.clone().find(|it| CREATORS.contains(&&*it.manager)) {
        return Some(entry);
    }
    let size = |it: &&Owner<'_>| (content_size(it), it.raw_fields().map_or(0, |it| it.raw().len()));
    // The API server reads the clock separately for the two times, so they can be a second apart.
    let is_from_create = |it: &&Owner<'_>| {
        it.time().zip(created_at).is_some_and(|(it, at)| it.as_second() - at.as_second() <= 1)
    };
    // A person's tool from the time of the create wins even over a larger entry, since a program may fill the
    // object at once. Otherwise size decides and not time: a person who applies again loses the early time,
    // and a controller that added a finalizer would then seem to be first.
    let tools = candidates.clone().filter(|it| Manager::of(&it.manager) == Manager::Tool);
    tools.filter(is_from_create).max_by_key(size).or_else(|| candidates.max_by_key(size))
}

/// How much it owns beside metadata and status.
fn content_size(entry: &Owner<'_>) -> usize {
    let fields = entry.raw_fields().into_iter().flat_map(Json::entries);
    let content = fields.filter(|(name, _)| name != "f:metadata" && name != "f:status");
    content.map(|(_, value)| value.raw().len()).sum()
}
