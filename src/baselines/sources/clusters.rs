//! The clusters that Argo CD deploys to, from its API or from its Secrets.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::Sources;
use crate::argo::LAST_APPLIED;
use crate::cluster::{Pages, api};
use crate::json::Json;
use crate::render::{ClusterApis, Error, RegisteredCluster};

impl Sources {
    /// Has later renders use the version and the APIs of their destination, where Argo CD tells them.
    /// Returns whether it has told any.
    pub async fn learn_destinations(&self) -> bool {
        let Some(argocd) = &self.argocd else { return false };
        let clusters = argocd.clusters().await.unwrap_or_default();
        let has_apis = clusters.iter().any(|it| !it.info.api_versions.is_empty());
        self.git.clusters.store(Arc::new(clusters));
        has_apis
    }

    /// What [`Self::learn_destinations`] has found for the cluster with this name or URL.
    pub fn apis_of(&self, destination: &str) -> Option<ClusterApis> {
        self.git.apis_of(destination)
    }

    pub async fn clusters(&self) -> Result<Vec<RegisteredCluster>, Error> {
        if let Some(argocd) = &self.argocd {
            return argocd.clusters().await;
        }
        let secrets = api::collection("", "v1", &self.installation.load().namespace, "secrets");
        let query = [("labelSelector", "argocd.argoproj.io/secret-type=cluster")];
        let listed = Pages::new(&self.client, &secrets, &query, api::JSON).collect(read).await;
        let mut clusters: Vec<_> = listed.map_err(Error::cluster("Argo CD's cluster Secrets"))?;
        if clusters.iter().all(|it| it.server != RegisteredCluster::OWN_SERVER) {
            clusters.push(RegisteredCluster {
                name: RegisteredCluster::OWN_NAME.to_owned(),
                server: RegisteredCluster::OWN_SERVER.to_owned(),
                ..RegisteredCluster::default()
            });
        }
        Ok(clusters)
    }
}

fn read(secret: Json<'_>) -> RegisteredCluster {
    let [name, server, project] = ["name", "server", "project"].map(|key| {
        let encoded = secret.str_at(&["data", key]).unwrap_or_default();
        String::from_utf8(BASE64_STANDARD.decode(&*encoded).unwrap_or_default()).unwrap_or_default()
    });
    let labels = secret.strings_at(&["metadata", "labels"]);
    let mut annotations = secret.strings_at(&["metadata", "annotations"]);
    // This annotation repeats the Secret's data, and so the cluster's credentials.
    annotations.remove(LAST_APPLIED);
    RegisteredCluster { name, server, project, labels, annotations, info: ClusterApis::default() }
}
