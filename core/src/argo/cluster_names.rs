//! The names by which Argo CD knows a cluster.

use super::application::Destination;

/// What Argo CD calls the cluster that it runs in.
pub const IN_CLUSTER: [&str; 2] = ["https://kubernetes.default.svc", "in-cluster"];

/// Whether `destination` is the cluster with this name or server URL.
pub fn is_named(destination: &Destination, cluster: &str) -> bool {
    let plain = |url: &str| url.trim_end_matches('/').trim_end_matches(":443").to_ascii_lowercase();
    !cluster.is_empty()
        && (destination.name == cluster || plain(&destination.server) == plain(cluster))
}

/// Whether `destination` is the cluster that Argo CD runs in.
pub fn is_argos_own(destination: &Destination) -> bool {
    IN_CLUSTER.iter().any(|name| is_named(destination, name))
}

/// `destination` with both its name and its URL filled in. `entries` has the name and the URL of each of Argo
/// CD's clusters. A name that two clusters share is left out.
pub fn identify(destination: &Destination, entries: &[[&str; 2]]) -> Destination {
    let mut identified = destination.clone();
    let named = entries.iter().find(|names| names.iter().any(|it| is_named(destination, it)));
    // One URL may be registered under several names. The first is taken, so that they all agree.
    let first = named.and_then(|[_, url]| entries.iter().find(|[_, server]| server == url));
    if let Some(&[name, server]) = first {
        let is_shared = entries.iter().any(|&[other, url]| other == name && url != server);
        identified.name = if is_shared { String::new() } else { name.to_owned() };
        server.clone_into(&mut identified.server);
    } else if is_argos_own(destination) {
        [identified.server, identified.name] = IN_CLUSTER.map(str::to_owned);
    }
    identified
}
