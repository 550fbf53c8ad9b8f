//! The user's logins to Argo CD, read as the `argocd` program reads them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fs, io};

use anyhow::{Context as _, anyhow, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderMap, HeaderName, HeaderValue};
use serde::Deserialize;
use serde_json::Value;

use super::session::Session;
use super::{api_url, port_forward};
use crate::argocd::{ArgocdConfig, Content};
use crate::json::text::printable;
use crate::json::yaml;

/// The address that `argocd login --port-forward` stores.
const FORWARDED: &str = "port-forward";

/// `argocd`'s config file. It has no `Debug`, since it holds tokens.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct File {
    current_context: String,
    contexts: Option<Vec<Context>>,
    servers: Option<Vec<Server>>,
    users: Option<Vec<User>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Context {
    name: String,
    server: String,
    user: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Server {
    #[serde(rename = "server")]
    address: String,
    insecure: bool,
    plain_text: bool,
    core: bool,
    grpc_web_root_path: String,
    certificate_authority_data: String,
    client_certificate_data: String,
    client_certificate_key_data: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct User {
    name: String,
    auth_token: String,
    refresh_token: String,
}

/// One server, with the token that was issued for it.
#[derive(Clone, Default)]
pub struct Login {
    server: Server,
    token: String,
    /// Where `token` can be renewed.
    session: Option<Arc<Session>>,
    /// Whether it is the login that `argocd` would use, or the one that the user named.
    is_chosen: bool,
    /// It is reached through a port forward, whatever address it is stored under.
    is_forwarded: bool,
    /// The flags of `ARGOCD_OPTS`, which only the login that `argocd` would use gets.
    options: HashMap<String, String>,
}

/// The logins to try: the one that `argocd` would use, and then its other contexts. If `context`, a server or
/// a port forward is asked for, there is only that one.
pub fn logins(context: Option<&str>) -> anyhow::Result<Vec<Login>> {
    let options = options(&variable("ARGOCD_OPTS").unwrap_or_default())?;
    let path = options.get("config").map(PathBuf::from).or_else(default_file).unwrap_or_default();
    let file = read_file(&path)?;
    let mut contexts = Vec::from_iter(
        file.contexts.iter().flatten().filter(|it| context.is_none_or(|name| it.name == name)),
    );
    ensure!(
        context.is_none() || !contexts.is_empty(),
        "argocd has no context named {:?}",
        context.unwrap_or_default()
    );
    contexts.sort_by_key(|it| it.name != file.current_context);
    let login = |it: &Context| {
        let is_chosen = context.is_some() || it.name == file.current_context;
        Some(Login { is_chosen, ..file.login(it, &path)? })
    };
    let mut stored: Vec<_> = contexts.into_iter().filter_map(login).collect();
    let setting = |flag: &str, name| options.get(flag).cloned().or_else(|| variable(name));
    let has_forward_flag = options.get("port-forward").is_some_and(|it| it == "true");
    let is_forwarded = has_forward_flag || options.contains_key("port-forward-namespace");
    let named = if has_forward_flag || (is_forwarded && stored.is_empty()) {
        Some(FORWARDED.to_owned())
    } else if is_forwarded {
        // With the namespace alone, `argocd login` forwards too, but stores the host that it was given.
        stored.truncate(1);
        None
    } else if context.is_none() {
        setting("server", "ARGOCD_SERVER")
    } else {
        None
    };
    if let Some(address) = named {
        // Only a token that was stored for this address is used. `argocd` would send that of its current
        // context, whichever server issued it.
        let own = stored.into_iter().find(|it| it.server.address == address);
        let server = Server { address, ..Server::default() };
        let login = own.unwrap_or(Login { server, ..Login::default() });
        stored = vec![Login { is_chosen: true, ..login }];
    }
    if let Some(first) = stored.first_mut()
        && first.is_chosen
    {
        if let Some(token) = setting("auth-token", "ARGOCD_AUTH_TOKEN") {
            (first.token, first.session) = (token, None);
        }
        first.is_forwarded = is_forwarded;
        first.options = options;
    }
    // A `--core` login has no API server to ask, and a forwarded one has no address without its flag.
    stored.retain(|it| {
        !it.server.core && !it.is_on("core") && (it.server.address != FORWARDED || is_forwarded)
    });
    Ok(stored)
}

/// `ARGOCD_AUTH_TOKEN`, for when nothing else says which server it is for.
pub fn bare_token() -> Option<Content> {
    variable("ARGOCD_AUTH_TOKEN").map(|it| Content::Bytes(it.into()))
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|it| !it.is_empty())
}

/// Parses the flags in `ARGOCD_OPTS`. A flag without a value is `true`.
fn options(text: &str) -> anyhow::Result<HashMap<String, String>> {
    let mut words = shlex::split(text)
        .context("ARGOCD_OPTS has a quote that is not closed")?
        .into_iter()
        .peekable();
    let mut options = HashMap::new();
    while let Some(word) = words.next() {
        let flag = word.strip_prefix("--").context("ARGOCD_OPTS has a word that is no flag")?;
        let (name, value) = match flag.split_once('=') {
            Some((name, value)) => (name, value.to_owned()),
            None => (flag, words.next_if(|it| !it.starts_with("--")).unwrap_or("true".to_owned())),
        };
        options.insert(name.to_owned(), value);
    }
    Ok(options)
}

fn default_file() -> Option<PathBuf> {
    let home = env::home_dir();
    let legacy = home.as_ref().map(|it| it.join(".argocd")).filter(|it| it.exists());
    let base = variable("XDG_CONFIG_HOME").map(PathBuf::from).or(home.map(|it| it.join(".config")));
    Some(
        variable("ARGOCD_CONFIG_DIR")
            .map(PathBuf::from)
            .or(legacy)
            .or(base.map(|it| it.join("argocd")))?
            .join("config"),
    )
}

fn read_file(path: &Path) -> anyhow::Result<File> {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        bytes => bytes.with_context(|| format!("cannot read {}", path.display()))?,
    };
    let documents = yaml::read_documents(&bytes).with_context(|| path.display().to_string())?;
    let document = documents.into_iter().next().map(without_nulls);
    // serde's own message may quote a token.
    document
        .map_or(Ok(File::default()), File::deserialize)
        .map_err(|_| anyhow!("{} is not a config file of argocd", path.display()))
}

/// For `argocd`, a key without a value is as if it were not there.
fn without_nulls(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        Value::Object(fields) => {
            let given = fields.into_iter().filter(|(_, it)| !it.is_null());
            given.map(|(name, it)| (name, without_nulls(it))).collect()
        }
        other => other,
    }
}

impl File {
    fn login(&self, context: &Context, path: &Path) -> Option<Login> {
        let server = self.servers.iter().flatten().find(|it| it.address == context.server)?.clone();
        let user = self.users.iter().flatten().find(|it| it.name == context.user);
        let renewable = user.filter(|it| !it.refresh_token.is_empty());
        let session =
            |it: &User| Session::new(path.to_owned(), it.name.clone(), it.auth_token.clone());
        Some(Login {
            server,
            session: renewable.map(session).map(Arc::new),
            token: user.map(|it| it.auth_token.clone()).unwrap_or_default(),
            ..Login::default()
        })
    }
}

impl Login {
    /// Its server, fit to print.
    pub fn title(&self) -> String {
        printable(self.server.address.rsplit('@').next().unwrap_or_default()).into_owned()
    }

    pub fn is_chosen(&self) -> bool {
        self.is_chosen
    }

    /// Whether it is for the host and port of `config`.
    pub fn is_for(&self, config: &ArgocdConfig) -> bool {
        self.url(&self.server.address).is_ok_and(|it| it.origin() == config.url.origin())
    }

    fn is_on(&self, flag: &str) -> bool {
        self.options.get(flag).is_some_and(|it| it == "true")
    }

    fn url(&self, address: &str) -> anyhow::Result<reqwest::Url> {
        let scheme = match () {
            () if address.contains("://") => "",
            () if self.server.plain_text || self.is_on("plaintext") => "http://",
            () => "https://",
        };
        let root =
            self.options.get("grpc-web-root-path").unwrap_or(&self.server.grpc_web_root_path);
        api_url(&format!("{scheme}{}/{}", address.trim_end_matches('/'), root.trim_matches('/')))
            .map_err(|cause| anyhow!(cause))
    }

    /// Starts the port forward, if it needs one.
    pub async fn connect(&self) -> anyhow::Result<ArgocdConfig> {
        let address = if self.is_forwarded {
            port_forward::start(
                self.options.get("port-forward-namespace"),
                variable("ARGOCD_SERVER_NAME"),
            )
            .await?
            .to_string()
        } else {
            self.server.address.clone()
        };
        let pem = |flag: &str, data: &str| match self.options.get(flag) {
            Some(file) => {
                fs::read(file).with_context(|| format!("cannot read the file of --{flag}"))
            }
            None => BASE64_STANDARD
                .decode(data)
                .ok()
                .context("a certificate in argocd's config is not base64"),
        };
        let given = |bytes: Vec<u8>| Some(bytes).filter(|it| !it.trim_ascii().is_empty());
        let certificate = pem("client-crt", &self.server.client_certificate_data)?;
        let key = pem("client-crt-key", &self.server.client_certificate_key_data)?;
        Ok(ArgocdConfig {
            url: self.url(&address)?,
            token: given(self.token.clone().into()).map(Content::Bytes),
            session: self.session.clone(),
            ca: given(pem("server-crt", &self.server.certificate_authority_data)?)
                .map(Content::Bytes),
            identity: given([certificate, key].join(&b'\n')),
            headers: headers(self.options.get("header").map_or("", String::as_str))?,
            is_insecure: self.server.insecure || self.is_on("insecure") || self.is_forwarded,
        })
    }
}

/// Parses the value of `--header`, which `argocd` reads as one line of CSV.
fn headers(text: &str) -> anyhow::Result<HeaderMap> {
    let header = |field: &str| {
        let (name, value) = field.split_once(':')?;
        let mut value = HeaderValue::from_str(value.trim()).ok()?;
        value.set_sensitive(true);
        Some((HeaderName::from_bytes(name.trim().as_bytes()).ok()?, value))
    };
    let mut lines =
        csv::ReaderBuilder::new().has_headers(false).from_reader(text.as_bytes()).into_records();
    let line = lines.next().unwrap_or_else(|| Ok(csv::StringRecord::new())).ok();
    line.and_then(|line| line.iter().map(header).collect())
        .context("--header in ARGOCD_OPTS takes NAME:VALUE")
}
