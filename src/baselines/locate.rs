//! Finds which destinations of an Argo CD's Applications are the kubeconfig's cluster. A command uses an
//! `argocd` login only if that Argo CD manages this cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use kube::Client;

use super::in_cluster::{APPLICATIONS, GROUP, VERSION};
use crate::argo::{Application, IN_CLUSTER, is_argos_own, is_named};
use crate::argocd::Argocd;
use crate::argocd::ArgocdConfig;
use crate::cluster::{Discovery, api};
use crate::render::Error;

/// How many destinations are compared with this cluster object by object, and how many objects of each.
const MAX_COMPARED: usize = 50;
const MAX_OBJECTS: usize = 5;

pub struct Located {
    /// The destinations that are this cluster, as the Applications write them.
    pub here: Vec<String>,
    pub others: BTreeSet<String>,
}

/// `names` are the cluster's in the kubeconfig, its URL included. Argo CD's name for its own cluster
/// is the same everywhere, so only an object with the same uid on both sides shows that it is this one.
pub async fn locate(
    config: ArgocdConfig,
    timeout: Duration,
    (client, kinds): (&Client, &Discovery),
    names: &[String],
    namespace: &str,
) -> Result<Located, Error> {
    let argocd = Argocd::new(config, timeout)?;
    let applications = argocd.applications().await?;
    // The user is likeliest to be allowed to read the namespace that they work in.
    let rank = |it: &Application| {
        (it.spec.destination.namespace == namespace, !it.status.resources.is_empty())
    };
    let mut samples = BTreeMap::<&str, &Application>::new();
    for application in &applications {
        let sample = samples.entry(application.spec.destination.cluster()).or_insert(application);
        if rank(application) > rank(sample) {
            *sample = application;
        }
    }
    let mut samples = Vec::from_iter(samples);
    // Each destination is tested by one of its Applications. Argo CD's own cluster comes first.
    samples.sort_by_key(|(_, it)| !is_argos_own(&it.spec.destination));
    let has_name = |it: &Application| {
        !is_argos_own(&it.spec.destination)
            && names.iter().any(|name| is_named(&it.spec.destination, name))
    };
    let is_known_by_name = samples.iter().any(|(_, it)| has_name(it));
    let mut located = Located { here: Vec::new(), others: BTreeSet::new() };
    for (position, (cluster, sample)) in samples.into_iter().enumerate() {
        let is_own = is_argos_own(&sample.spec.destination);
        let is_compared = is_own || (!is_known_by_name && position < MAX_COMPARED);
        if has_name(sample)
            || (is_own && is_stored_here(client, sample).await)
            || (is_compared && has_objects_here(&argocd, client, kinds, sample).await)
        {
            located.here.extend(
                if is_own { &IN_CLUSTER[..] } else { std::slice::from_ref(&cluster) }
                    .iter()
                    .map(|it| (*it).to_owned()),
            );
        } else {
            located.others.insert(cluster.to_owned());
        }
    }
    Ok(located)
}

/// Whether this cluster holds the Application itself, which shows that its Argo CD runs here.
async fn is_stored_here(client: &Client, application: &Application) -> bool {
    let metadata = &application.metadata;
    let path = api::member(
        &api::collection(GROUP, VERSION, &metadata.namespace, APPLICATIONS),
        &metadata.name,
    );
    has_uid(client, &path, &metadata.uid).await
}

async fn has_objects_here(
    argocd: &Argocd,
    client: &Client,
    kinds: &Discovery,
    application: &Application,
) -> bool {
    let mut nodes = argocd.nodes(application).await.unwrap_or_default();
    // Few users may read Secrets or cluster-scoped objects.
    nodes.sort_by_key(|it| it.namespace.is_empty() || it.kind == "Secret");
    for node in nodes.iter().take(MAX_OBJECTS) {
        if let Some(kind) = kinds.preferred(&node.group, &node.kind)
            && has_uid(client, &kind.path(&node.namespace, &node.name), &node.uid).await
        {
            return true;
        }
    }
    false
}

async fn has_uid(client: &Client, path: &str, uid: &str) -> bool {
    let found = api::find(client, path, api::METADATA).await.ok().flatten();
    found.is_some_and(|it| it.root().str_at(&["metadata", "uid"]).is_some_and(|it| it == uid))
}
