//! Where an Argo CD's API is, and how to log in there.

use std::path::PathBuf;
use std::sync::Arc;

use http::HeaderMap;
use reqwest::Url;

use super::session::Session;

#[derive(Clone)]
pub struct ArgocdConfig {
    /// With the root path, if Argo CD is served under one.
    pub url: Url,
    pub token: Option<Content>,
    /// Where `token` is one that expires, this renews it.
    pub session: Option<Arc<Session>>,
    pub ca: Option<Content>,
    /// A client certificate and its key, as PEM.
    pub identity: Option<Vec<u8>>,
    pub headers: HeaderMap,
    /// Trust any certificate, as `argocd --insecure` does.
    pub is_insecure: bool,
}

/// A token or a CA certificate, given as a file or directly.
#[derive(Clone)]
pub enum Content {
    /// It is read again for each call, so that a new content needs no restart.
    File(PathBuf),
    Bytes(Vec<u8>),
}

impl ArgocdConfig {
    pub fn new(url: Url) -> Self {
        Self {
            url,
            token: None,
            session: None,
            ca: None,
            identity: None,
            headers: HeaderMap::new(),
            is_insecure: false,
        }
    }
}

pub fn api_url(text: &str) -> Result<Url, &'static str> {
    let url =
        Url::parse(&if text.contains("://") { text.to_owned() } else { format!("https://{text}") });
    let url = url.ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or("expected a URL such as https://argocd-server.argocd.svc")?;
    let has_extras =
        !url.username().is_empty() || url.password().is_some() || url.query().is_some();
    if has_extras {
        return Err("expected no user, password or query: the token goes in --argocd-token-file");
    }
    Ok(url)
}
