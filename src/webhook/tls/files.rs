//! Certificates from mounted files.
//!
//! The contents are polled: the kubelet replaces a Secret's files by swapping a symlink above
//! them, which a watch on the files would miss.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tracing::warn;

use super::{Identity, Tls, TlsError};

const POLL: Duration = Duration::from_secs(1);

/// Serves this pair from now on. Only its first reading can fail: later, a bad pair keeps the old.
pub async fn follow_pair(tls: &Arc<Tls>, chain: PathBuf, key: PathBuf) -> Result<(), TlsError> {
    let tls = Arc::clone(tls);
    follow([chain, key], move |[chain, key]| {
        Identity::from_pem(chain, key, Timestamp::now()).map(|identity| tls.serve(identity))
    })
    .await
}

/// Refuses callers without a certificate from one of the authorities in this file.
pub async fn follow_client_ca(tls: &Arc<Tls>, authorities: PathBuf) -> Result<(), TlsError> {
    let tls = Arc::clone(tls);
    follow([authorities], move |[pem]| tls.require_clients_of(pem)).await
}

async fn follow<const N: usize>(
    paths: [PathBuf; N],
    adopt: impl Fn(&[Vec<u8>; N]) -> Result<(), TlsError> + Send + 'static,
) -> Result<(), TlsError> {
    let mut adopted = read(&paths).await?;
    adopt(&adopted)?;
    tokio::spawn(async move {
        // The last error, so that a lasting one is logged only once.
        let mut told = None;
        loop {
            tokio::time::sleep(POLL).await;
            let outcome = read(&paths).await.and_then(|contents| {
                if contents != adopted {
                    adopt(&contents)?;
                    adopted = contents;
                }
                Ok(())
            });
            let error = outcome.err().map(|error| error.to_string());
            if error != told
                && let Some(error) = &error
            {
                warn!(files = ?paths, error, "keeping the earlier certificate");
            }
            told = error;
        }
    });
    Ok(())
}

async fn read<const N: usize>(paths: &[PathBuf; N]) -> Result<[Vec<u8>; N], TlsError> {
    let mut contents = [const { Vec::new() }; N];
    for (path, content) in paths.iter().zip(&mut contents) {
        *content = (tokio::fs::read(path).await)
            .map_err(|cause| TlsError::Unreadable { path: path.clone(), cause })?;
    }
    Ok(contents)
}
