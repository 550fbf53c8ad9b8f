//! A login by single sign-on, whose token expires within hours and is renewed as `argocd` does it.
//!
//! Many providers accept a refresh token only once. So the new one goes back into `argocd`'s config
//! file, and none is spent unless that file can be written.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::Timestamp;
use reqwest::Url;
use serde::Deserialize;
use serde_json::Value;
use tempfile::NamedTempFile;
use tokio::sync::Mutex;

use crate::json::text::{printable, shortened};
use crate::json::yaml;
use crate::signals::uninterrupted;

/// A token must outlast the call that it is sent with.
const MARGIN_SECONDS: i64 = 10;
/// The client that Argo CD registers with its own Dex for the `argocd` program.
const DEX_CLIENT: &str = "argo-cd-cli";

pub struct Session {
    file: PathBuf,
    /// Its entry under `users`.
    user: String,
    /// The current token, or why its renewal failed. A failure is kept, so no refresh token is tried twice.
    token: Mutex<Result<String, String>>,
}

/// The calls that a renewal makes. None carries the token.
pub trait Provider {
    /// Argo CD's settings, as they are shown without a login.
    async fn public_settings(&self) -> anyhow::Result<Value>;
    /// The JSON answer to a GET or, with a form, to a POST. It is returned for a refusal too.
    async fn ask(&self, url: &Url, form: Option<String>) -> anyhow::Result<Value>;
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Claims {
    iss: String,
    exp: Option<i64>,
}

impl Claims {
    /// They are not verified. That is Argo CD's job.
    fn of(token: &str) -> Self {
        let payload = token.split('.').nth(1).unwrap_or_default();
        let json = BASE64_URL_SAFE_NO_PAD.decode(payload).unwrap_or_default();
        serde_json::from_slice(&json).unwrap_or_default()
    }

    fn has_expired(&self) -> bool {
        self.exp.is_some_and(|it| it <= Timestamp::now().as_second() + MARGIN_SECONDS)
    }
}

impl Session {
    pub fn new(file: PathBuf, user: String, token: String) -> Self {
        Self { file, user, token: Mutex::new(Ok(token)) }
    }

    /// One that has not expired, or else why there is none.
    pub async fn token(&self, provider: &impl Provider) -> Result<String, String> {
        let mut token = self.token.lock().await;
        if token.as_ref().is_ok_and(|it| Claims::of(it).has_expired()) {
            let renewed = uninterrupted(Box::pin(self.renew(provider))).await;
            *token = renewed.map_err(|cause| format!("{cause:#}"));
        }
        token.clone()
    }

    async fn renew(&self, provider: &impl Provider) -> anyhow::Result<String> {
        // If the file is a symbolic link, its target is replaced and the link stays.
        let file = fs::canonicalize(&self.file).context("argocd's config file is gone")?;
        let folder = file.parent().unwrap_or(&file).to_owned();
        let _lock = lock(folder.clone()).await;
        // `argocd`, or another driftlock, may have renewed it meanwhile.
        let mut config = read(&file)?;
        let user = self.entry(&mut config)?;
        let text = |key| user.get(key).and_then(Value::as_str).unwrap_or_default().to_owned();
        let (token, refresh_token) = (text("auth-token"), text("refresh-token"));
        let claims = Claims::of(&token);
        if !claims.has_expired() {
            return Ok(token);
        }
        let cannot_write = || format!("cannot write {}", printable(&file.to_string_lossy()));
        // This proves that the file can be written, before the refresh token is spent.
        File::options().append(true).open(&file).with_context(cannot_write)?;
        let replacement = NamedTempFile::new_in(&folder).with_context(cannot_write)?;

        let (token, refresh_token) = redeem(provider, &claims.iss, refresh_token).await?;
        let mut config = read(&file).unwrap_or(config);
        let user = self.entry(&mut config)?;
        user.insert("auth-token".to_owned(), token.clone().into());
        user.insert("refresh-token".to_owned(), refresh_token.into());
        let text = yaml::document(&config);
        // A file that is mounted into a container cannot be replaced, so it is overwritten in place.
        (replace(&file, replacement, &text).or_else(|_| fs::write(&file, &text)))
            .with_context(cannot_write)?;
        Ok(token)
    }

    fn entry<'c>(
        &self,
        config: &'c mut Value,
    ) -> anyhow::Result<&'c mut serde_json::Map<String, Value>> {
        let users = config.get_mut("users").and_then(Value::as_array_mut);
        let mut users = users.into_iter().flatten().filter_map(Value::as_object_mut);
        let user = users.find(|it| it.get("name").is_some_and(|name| *name == self.user));
        user.context("argocd has been logged out")
    }
}

/// Replaces `file` atomically. It keeps its owner, who could not read one that root has made under `sudo`.
fn replace(file: &Path, mut replacement: NamedTempFile, text: &str) -> io::Result<()> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        let old = fs::metadata(file)?;
        fchown(replacement.as_file(), Some(old.uid()), Some(old.gid()))?;
    }
    replacement.write_all(text.as_bytes())?;
    replacement.as_file().sync_all()?;
    replacement.persist(file)?;
    Ok(())
}

/// Keeps other driftlock processes from renewing at the same time. It locks the folder, since the file gets
/// replaced. Where locking fails, the renewal goes on without it.
async fn lock(folder: PathBuf) -> Option<File> {
    let lock = move || {
        let folder = File::open(folder).ok()?;
        folder.lock().ok()?;
        Some(folder)
    };
    tokio::task::spawn_blocking(lock).await.ok()?
}

fn read(file: &Path) -> anyhow::Result<Value> {
    let documents = yaml::read_documents(&fs::read(file)?)?;
    Ok(documents.into_iter().next().unwrap_or_default())
}

/// The issuer and the client that Argo CD's settings name for the `argocd` program.
fn client_in(settings: &Value) -> Option<(String, &str)> {
    let text = |at| settings.pointer(at).and_then(Value::as_str).filter(|it| !it.is_empty());
    if let Some(issuer) = text("/oidcConfig/issuer") {
        let client = text("/oidcConfig/cliClientID").or(text("/oidcConfig/clientID"))?;
        return Some((issuer.to_owned(), client));
    }
    settings.pointer("/dexConfig/connectors/0")?;
    Some((format!("{}/api/dex", text("/url")?.trim_end_matches('/')), DEX_CLIENT))
}

/// Returns the new token and the refresh token that goes with it.
async fn redeem(
    provider: &impl Provider,
    issued_by: &str,
    refresh_token: String,
) -> anyhow::Result<(String, String)> {
    let settings = provider.public_settings().await?;
    let (issuer, client) = client_in(&settings).context("Argo CD has no single sign-on")?;
    let issuer = issuer.trim_end_matches('/');
    ensure!(issuer == issued_by.trim_end_matches('/'), "Argo CD now has another identity provider");
    let discovery = Url::parse(&format!("{issuer}/.well-known/openid-configuration"))?;
    let endpoint = provider.ask(&discovery, None).await?;
    let endpoint = endpoint.get("token_endpoint").and_then(Value::as_str);
    let endpoint = Url::parse(endpoint.context("the identity provider names no token endpoint")?)?;
    ensure!(
        endpoint.scheme() == "https" || discovery.scheme() == "http",
        "the identity provider's token endpoint is not https"
    );

    let mut form = discovery;
    form.query_pairs_mut().extend_pairs([
        ("grant_type", "refresh_token"),
        ("refresh_token", &refresh_token),
        ("client_id", client),
    ]);
    let answer = provider.ask(&endpoint, form.query().map(str::to_owned)).await?;
    let text = |key| answer.get(key).and_then(Value::as_str).filter(|it| !it.is_empty());
    let token = text("id_token").ok_or_else(|| {
        let code = shortened(text("error").unwrap_or("no token"), 60);
        anyhow!("the identity provider answered {}", printable(&code))
    })?;
    Ok((token.to_owned(), text("refresh_token").map_or(refresh_token, str::to_owned)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_client_is_the_one_that_argocd_would_use() {
        let oidc = json!({"issuer": "https://id", "clientID": "web"});
        let with_cli = json!({"issuer": "https://id", "clientID": "web", "cliClientID": "cli"});
        let dex = json!({"url": "https://cd/", "dexConfig": {"connectors": [{}]}});
        for (settings, expected) in [
            (json!({"oidcConfig": oidc}), Some(("https://id", "web"))),
            (json!({"oidcConfig": with_cli}), Some(("https://id", "cli"))),
            (dex, Some(("https://cd/api/dex", DEX_CLIENT))),
            (json!({"url": "https://cd", "dexConfig": {}}), None),
        ] {
            assert_eq!(client_in(&settings), expected.map(|(a, b)| (a.to_owned(), b)));
        }
    }
}
