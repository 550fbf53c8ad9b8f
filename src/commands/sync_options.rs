//! How Argo CD would write one object.

use crate::argo::{Application, SYNC_OPTIONS, annotation};
use crate::json::Json;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SyncMode {
    ClientSide,
    ServerSide,
    Replace,
}

/// The object's own options, and then the Application's.
pub struct SyncOptions(Vec<String>);

impl SyncOptions {
    pub fn of(application: &Application, manifest: Option<Json<'_>>) -> Self {
        let own = manifest.and_then(|it| annotation(it, SYNC_OPTIONS)).unwrap_or_default();
        let own = own.split(',').map(|it| it.trim().to_owned());
        Self(own.chain(application.sync_options().iter().cloned()).collect())
    }

    /// Whether `option`, such as `Replace=true`, is the first of its name.
    pub fn has(&self, option: &str) -> bool {
        let name = option.split('=').next();
        self.0.iter().find(|it| it.split('=').next() == name).is_some_and(|it| it == option)
    }

    pub fn mode(&self) -> SyncMode {
        if self.has("Replace=true") {
            SyncMode::Replace
        } else if self.has("ServerSideApply=true") {
            SyncMode::ServerSide
        } else {
            SyncMode::ClientSide
        }
    }
}
