//! Reaches the API server through a proxy as kubectl does, and keeps its password out of errors.

use anyhow::{anyhow, bail};
use http::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::SocksV5;
use hyper_util::rt::TokioExecutor;
use kube::client::ConfigExt;
use kube::{Client, Config};
use percent_encoding::percent_decode_str;

use crate::cluster::api::is_loopback;

/// Sets the proxy of `config`, where the kube crate has already put that of the environment. `configured` is
/// the kubeconfig's `proxy-url`, which wins whatever `NO_PROXY` says.
pub fn choose(config: &mut Config, configured: Option<&str>) {
    match configured.filter(|it| !it.is_empty()) {
        Some(url) => config.proxy_url = url.parse().ok(),
        None if config.cluster_url.host().is_some_and(is_loopback) => config.proxy_url = None,
        None => {}
    }
    if let Some(bare) = config.proxy_url.take_if(|it| it.scheme().is_none()) {
        config.proxy_url = format!("http://{bare}").parse().ok();
    }
}

pub fn client(config: Config) -> anyhow::Result<Client> {
    let proxy = config.proxy_url.clone();
    let login = proxy.as_ref().and_then(Uri::authority).and_then(|it| it.as_str().rsplit_once('@'));
    let client = match (&proxy, proxy.as_ref().and_then(Uri::scheme_str), login) {
        (Some(proxy), Some("socks5" | "socks5h"), Some((login, _))) => {
            with_socks_login(&config, proxy, login)
        }
        (_, None | Some("http" | "https" | "socks5" | "socks5h"), _) => Client::try_from(config),
        (_, Some(scheme), _) => {
            bail!("its proxy has the scheme {scheme}: expected http, https or socks5")
        }
    };
    client.map_err(|error| anyhow!("{error}"))
}

/// Builds the client by hand, since the kube crate sends no password to a SOCKS5 proxy.
fn with_socks_login(config: &Config, proxy: &Uri, login: &str) -> kube::Result<Client> {
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let [user, password] =
        [user, password].map(|it| percent_decode_str(it).decode_utf8_lossy().into_owned());
    let mut direct = HttpConnector::new();
    direct.enforce_http(false);
    let socks = SocksV5::new(proxy.clone(), direct).with_auth(user, password);
    let http = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
        .build(config.rustls_https_connector_with_connector(socks)?);
    let service = tower::ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(tower::BoxError::from)
        .service(http);
    Ok(Client::new(service, config.default_namespace.clone()))
}
