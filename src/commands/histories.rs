//! Reads the histories that the guard keeps.

use std::collections::HashMap;
use std::sync::Arc;

use kube::Client;

use crate::cluster::{ApiError, Pages, api};
use crate::history::{FormatError, GROUP, History, NAME, VERSION, kind_and_plural};
use crate::json::Json;
use crate::judge::PastEdits;
use crate::object::ObjectRef;

/// What `keep` makes of the history of `namespace`, or of each one if that is empty. A cluster
/// without the CRDs answers with a 404.
pub async fn read<T>(
    client: &Client,
    namespace: &str,
    keep: impl Fn(String, Result<History, FormatError>) -> T,
) -> Result<Vec<T>, ApiError> {
    let read = |stored: Json<'_>| keep(ObjectRef::of(stored).namespace, History::read(stored));
    let (mut kept, name) = (Vec::new(), format!("metadata.name={NAME}"));
    for like in ["*"].into_iter().chain(namespace.is_empty().then_some("")) {
        let path = api::collection(GROUP, VERSION, namespace, kind_and_plural(like).1);
        kept.extend(
            Pages::new(client, &path, &[("fieldSelector", &name)], api::JSON)
                .collect(&read)
                .await?,
        );
    }
    Ok(kept)
}

/// By the uid of the object. Without a history, a judgement only keeps more of its doubts.
pub async fn past_edits(client: &Client, namespace: &str) -> HashMap<String, Arc<PastEdits>> {
    let each =
        read(client, namespace, |_, history| history.map(|it| it.past_edits()).unwrap_or_default());
    each.await.into_iter().flatten().flatten().map(|(uid, edits)| (uid, Arc::new(edits))).collect()
}
