//! The contexts of a kubeconfig, and which of them lead to the same cluster.

use std::collections::HashMap;

use anyhow::ensure;
use futures::{StreamExt, stream};
use tokio::time::timeout;

use super::api;
use super::connection::{SelectedCluster, TIMEOUT, cluster_of};

pub const CONTEXTS_AT_ONCE: usize = 8;

pub struct ListedContext {
    pub name: String,
    /// An earlier context that covers all that this one would.
    pub same_as: Option<String>,
}

/// One URL may serve many clusters, as Teleport's does, so it takes more to tell that two are one.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Identity {
    /// The uid of the namespace `kube-system`, which differs from cluster to cluster.
    Uid(String),
    /// Where that is not known, the kubeconfig's entries.
    Entries { cluster: String, user: Option<String> },
}

/// Lists the contexts: the current one first, and then by name. With `by_namespace`, contexts are the same
/// only if their namespaces are.
pub async fn all(
    selected: &SelectedCluster,
    by_namespace: bool,
) -> anyhow::Result<Vec<ListedContext>> {
    let kubeconfig = selected.read()?;
    let mut contexts = Vec::from_iter(&kubeconfig.contexts);
    ensure!(!contexts.is_empty(), "there is no kubeconfig with contexts: pass --kubeconfig");
    contexts.sort_by_key(|it| (Some(&it.name) != kubeconfig.current_context.as_ref(), &it.name));
    contexts.dedup_by_key(|it| &it.name);
    let server_of = |name: &str| cluster_of(&kubeconfig, name)?.cluster.as_ref()?.server.as_deref();
    let mut counts = HashMap::<_, usize>::new();
    for context in &contexts {
        *counts.entry(server_of(&context.name)).or_default() += 1;
    }
    let keyed = stream::iter(contexts).map(async |named| {
        let (context, server) = (named.context.clone().unwrap_or_default(), server_of(&named.name));
        let is_shared = counts.get(&server).is_some_and(|it| *it > 1);
        let uid = if is_shared { cluster_uid(selected, &named.name).await } else { None };
        let entries = Identity::Entries { cluster: context.cluster, user: context.user };
        let namespace = by_namespace.then(|| context.namespace.unwrap_or("default".to_owned()));
        (named.name.clone(), (server, uid.map_or(entries, Identity::Uid), namespace))
    });
    let (mut keyed, mut firsts) = (keyed.buffered(CONTEXTS_AT_ONCE), HashMap::new());
    let mut listed = Vec::new();
    while let Some((name, key)) = keyed.next().await {
        let same_as = firsts.get(&key).cloned();
        firsts.entry(key).or_insert_with(|| name.clone());
        listed.push(ListedContext { name, same_as });
    }
    Ok(listed)
}

async fn cluster_uid(selected: &SelectedCluster, context: &str) -> Option<String> {
    let (kubeconfig, context) = (selected.kubeconfig.clone(), Some(context.to_owned()));
    let client = SelectedCluster { kubeconfig, context }.connect().await.ok()?.client;
    let read = api::get(&client, "/api/v1/namespaces/kube-system", api::METADATA);
    let namespace = timeout(TIMEOUT, read).await.ok()?.ok()?;
    Some(namespace.root().str_at(&["metadata", "uid"])?.into_owned())
}
