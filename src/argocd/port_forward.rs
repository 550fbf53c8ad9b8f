//! `argocd --port-forward`: a local port that leads to a Pod of Argo CD's API server.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::Context;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::ListParams;
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tracing::warn;

use crate::cluster::api::root_cause;
use crate::cluster::connection::SelectedCluster;

const PORT: u16 = 8080;

/// Opens the port for as long as the process runs. As with `argocd`, it leads to the kubeconfig's current
/// context and not to the cluster that is scanned, since the token belongs to the Argo CD there. `name` is
/// the Pod's `app.kubernetes.io/name` label.
pub async fn start(namespace: Option<&String>, name: Option<String>) -> anyhow::Result<SocketAddr> {
    let connection = SelectedCluster::default().connect().await?;
    let namespace = namespace.unwrap_or(&connection.namespace);
    let pods: Api<Pod> = Api::namespaced(connection.client, namespace);
    let selector = format!("app.kubernetes.io/name={}", name.as_deref().unwrap_or("argocd-server"));
    let listed = pods
        .list(&ListParams::default().labels(&selector))
        .await
        .context("cannot list Argo CD's Pods")?;
    let is_ready = |pod: &Pod| {
        let mut conditions = pod.status.iter().flat_map(|it| &it.conditions).flatten();
        conditions.any(|it| it.type_ == "Ready" && it.status == "True")
    };
    let pod = listed.into_iter().find(is_ready).and_then(|it| it.metadata.name);
    let pod = pod.with_context(|| format!("no Pod with {selector} is ready in {namespace}"))?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let address = listener.local_addr()?;
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            tokio::spawn(forward(pods.clone(), pod.clone(), socket));
        }
    });
    Ok(address)
}

async fn forward(pods: Api<Pod>, pod: String, mut socket: TcpStream) {
    match pods.portforward(&pod, &[PORT]).await {
        Ok(mut forwarder) => {
            if let Some(mut stream) = forwarder.take_stream(PORT) {
                let _ = copy_bidirectional(&mut socket, &mut stream).await;
            }
        }
        Err(error) => warn!(pod, cause = root_cause(&error), "cannot forward a port"),
    }
}
