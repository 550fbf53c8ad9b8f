//! What Argo CD's API tells of its settings.

use serde_json::Value;

use super::{IgnoreRules, Instance, Tracking, TrackingMethod};

/// The answer of `/api/v1/settings`.
#[derive(Clone)]
pub struct ApiSettings {
    /// Its namespace is empty if Argo CD does not tell it.
    pub instance: Instance,
    pub rules: IgnoreRules,
    /// `kustomize.buildOptions`.
    pub build_options: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SettingsError {
    #[error("the answer is not Argo CD's settings")]
    NotSettings,
    /// The route answers 200 even to a bad token. Only the missing fields show that the login failed.
    #[error("Argo CD shows its ignoreDifferences only after a login")]
    LoggedOut,
}

impl ApiSettings {
    pub fn from_answer(settings: &Value) -> Result<Self, SettingsError> {
        if settings.get("appLabelKey").is_none() {
            return Err(SettingsError::NotSettings);
        }
        let text = |key| settings.get(key).and_then(Value::as_str).filter(|it| !it.is_empty());
        let (home, overrides) = (text("controllerNamespace"), settings.get("resourceOverrides"));
        if home.is_none() && overrides.is_none() {
            return Err(SettingsError::LoggedOut);
        }
        let tracking = Tracking {
            method: text("trackingMethod").and_then(TrackingMethod::named),
            label: text("appLabelKey").map(str::to_owned),
            installation_id: text("installationID").map(str::to_owned),
        };
        let build_options =
            settings.pointer("/kustomizeOptions/BuildOptions").and_then(Value::as_str);
        Ok(Self {
            build_options: build_options.map(str::to_owned),
            instance: Instance {
                namespace: home.unwrap_or_default().to_owned(),
                may_be_version_2: tracking.method.is_none(),
                tracking,
                ..Instance::default()
            },
            rules: overrides.map(IgnoreRules::from_overrides).unwrap_or_default(),
        })
    }
}
