//! Finds the login for a repository among Argo CD's repository Secrets, and hands it to a program in
//! temporary files, so that it does not show in `ps`.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::Url;

use super::Error;
use super::tree::Scratch;
use crate::json::text::shell_word;

/// Keys of a Secret that ask for a way of logging in, or of fetching, that is not implemented.
const UNSUPPORTED: [(&str, &str); 5] = [
    ("githubAppPrivateKey", "a GitHub App"),
    ("gcpServiceAccountKey", "a Google Cloud service account"),
    ("useAzureWorkloadIdentity", "Azure workload identity"),
    ("azureServicePrincipalClientSecret", "an Azure service principal"),
    ("enableLfs", "Git LFS"),
];

type SecretData = BTreeMap<String, String>;

/// Empty without `--git-repository-secrets`. Programs then use the logins of whoever runs driftlock.
#[derive(Clone, Default)]
pub struct RepositorySecrets {
    repositories: Vec<SecretData>,
    /// The `repo-creds` Secrets. Each applies to every URL that starts with its own.
    templates: Vec<SecretData>,
    known_hosts: Option<String>,
    /// The CA certificates to trust, by host.
    certificates: SecretData,
}

/// How to log in to one repository.
pub struct RepositoryLogin<'a> {
    url: &'a str,
    secret: Option<&'a SecretData>,
    all: &'a RepositorySecrets,
}

/// Argo CD compares URLs in lower case, and without `.git`.
pub fn normalized(url: &str) -> String {
    let url = url.trim().to_lowercase();
    let url = url.trim_start_matches("oci://").trim_end_matches('/');
    url.strip_suffix(".git").unwrap_or(url).to_owned()
}

impl RepositorySecrets {
    pub fn new(known_hosts: Option<String>, certificates: SecretData) -> Self {
        Self { known_hosts, certificates, ..Self::default() }
    }

    pub fn add(&mut self, secret: SecretData, is_template: bool) {
        if !field(&secret, "url").is_empty() {
            if is_template { &mut self.templates } else { &mut self.repositories }.push(secret);
        }
    }

    /// Picks the repository's own Secret, and prefers that of the AppProject `project` to a global one. If
    /// there is none, or it has no credentials, the template with the longest URL is used.
    pub fn login<'a>(&'a self, url: &'a str, project: &str) -> Result<RepositoryLogin<'a>, Error> {
        let wanted = normalized(url);
        let url_of = |secret: &SecretData| normalized(field(secret, "url"));
        let own = (self.repositories.iter())
            .filter(|secret| {
                url_of(secret) == wanted && ["", project].contains(&field(secret, "project"))
            })
            .max_by_key(|secret| field(secret, "project").len());
        // A prefix must not end within the host, or `example.com.evil.org` would be sent the password.
        let host = |url: &str| {
            Url::parse(url).ok().map(|url| (url.host_str().map(str::to_owned), url.port()))
        };
        let template = (self.templates.iter())
            .filter(|secret| {
                wanted.starts_with(&url_of(secret)) && host(&wanted) == host(&url_of(secret))
            })
            .max_by_key(|secret| field(secret, "url").len());
        let logs_in = |secret: &&SecretData| {
            let keys =
                ["username", "password", "bearerToken", "sshPrivateKey", "tlsClientCertData"];
            keys.iter().any(|key| !field(secret, key).is_empty())
        };
        let secret = own.filter(logs_in).or(template).or(own);
        for (key, what) in UNSUPPORTED {
            if own.into_iter().chain(secret).any(|it| !["", "false"].contains(&field(it, key))) {
                return Err(Error::Unsupported(format!("a repository that uses {what}")));
            }
        }
        Ok(RepositoryLogin { url, secret, all: self })
    }
}

/// `text` in quotes, as a Git configuration file has it.
fn config_text(text: &str) -> String {
    let escaped = text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
    format!("\"{escaped}\"")
}

fn field<'a>(secret: &'a SecretData, key: &str) -> &'a str {
    secret.get(key).map_or("", String::as_str)
}

impl RepositoryLogin<'_> {
    pub fn get(&self, key: &str) -> Option<&str> {
        Some(field(self.secret?, key)).filter(|value| !value.is_empty())
    }

    pub fn has_secret(&self) -> bool {
        self.secret.is_some()
    }

    pub fn is_insecure(&self) -> bool {
        self.get("insecure") == Some("true")
    }

    /// `user:password` in Base64.
    pub fn basic(&self) -> Option<String> {
        let user = self.get("username").unwrap_or("x-access-token");
        Some(BASE64_STANDARD.encode(format!("{user}:{}", self.get("password")?)))
    }

    /// Files with the CA, the client certificate and its key, each if there is one.
    pub fn tls_files(&self, scratch: &Scratch) -> Result<[Option<String>; 3], Error> {
        let url = Url::parse(self.url).or_else(|_| Url::parse(&format!("oci://{}", self.url))).ok();
        let ca = url.and_then(|url| self.all.certificates.get(url.host_str()?));
        let write =
            |text: Option<&str>| text.map(|text| scratch.write(text.as_bytes())).transpose();
        Ok([
            write(ca.map(String::as_str))?,
            write(self.get("tlsClientCertData"))?,
            write(self.get("tlsClientCertKey"))?,
        ])
    }

    /// The variables that make `git` log in to the repository's host, and to no other.
    pub fn git_variables(&self, scratch: &Scratch) -> Result<Vec<(String, String)>, Error> {
        let mut variables = Vec::new();
        if let Some(key) = self.get("sshPrivateKey") {
            let key = scratch.write(format!("{}\n", key.trim()).as_bytes())?;
            let mut command =
                format!("ssh -o BatchMode=yes -o IdentitiesOnly=yes -i {}", shell_word(&key));
            if self.is_insecure() {
                command.push_str(" -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null");
            } else if let Some(hosts) = &self.all.known_hosts {
                command.push_str(" -o StrictHostKeyChecking=yes -o UserKnownHostsFile=");
                command.push_str(&shell_word(&scratch.write(hosts.as_bytes())?));
            }
            variables.push(("GIT_SSH_COMMAND".to_owned(), command));
        }
        let Some(url) = Url::parse(self.url).ok().filter(|url| url.scheme().starts_with("http"))
        else {
            return Ok(variables);
        };
        let bearer = self.get("bearerToken").map(|token| format!("Bearer {}", token.trim()));
        let authorization = self.basic().map(|basic| format!("Basic {basic}")).or(bearer);
        let [ca, certificate, key] = self.tls_files(scratch)?;
        // The CA goes in a variable, since a container image may set this one, which outranks Git's config.
        variables.extend(ca.map(|ca| ("GIT_SSL_CAINFO".to_owned(), ca)));
        let options = [
            // A header would follow a redirect to any host.
            ("followRedirects", authorization.is_some().then(|| "false".to_owned())),
            ("extraHeader", authorization.map(|value| format!("Authorization: {value}"))),
            ("sslCert", certificate),
            ("sslKey", key),
            ("sslVerify", self.is_insecure().then(|| "false".to_owned())),
            ("proxy", self.get("proxy").map(str::to_owned)),
        ];
        let lines = options
            .into_iter()
            .filter_map(|(name, value)| Some(format!("{name} = {}\n", config_text(&value?))));
        let lines: String = lines.collect();
        // The options go in a file, since a kustomization may copy a variable into a manifest.
        if !lines.is_empty() {
            let origin = config_text(&format!("{}/", url.origin().ascii_serialization()));
            let file = scratch.write(format!("[http {origin}]\n{lines}").as_bytes())?;
            let include = [("COUNT", "1"), ("KEY_0", "include.path"), ("VALUE_0", &file)];
            variables.extend(
                include.map(|(name, value)| (format!("GIT_CONFIG_{name}"), value.to_owned())),
            );
        }
        Ok(variables)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn credentials(secrets: &[(bool, &[(&str, &str)])]) -> RepositorySecrets {
        let mut credentials = RepositorySecrets::default();
        for (is_template, data) in secrets {
            credentials.add(
                data.iter().map(|(k, v)| (k.to_string(), v.to_string())).collect(),
                *is_template,
            );
        }
        credentials
    }

    #[test]
    fn the_closest_secret_is_used_and_none_for_another_host_or_project() {
        let credentials = credentials(&[
            (true, &[("url", "https://git.example.com"), ("password", "host")]),
            (true, &[("url", "https://git.example.com/team"), ("password", "team")]),
            (false, &[("url", "https://git.example.com/team/A.git"), ("password", "global")]),
            (
                false,
                &[
                    ("url", "https://git.example.com/team/a"),
                    ("password", "own"),
                    ("project", "shop"),
                ],
            ),
            (false, &[("url", "https://git.example.com/team/bare")]),
        ]);
        for (url, project, expected) in [
            ("https://git.example.com/team/a.git", "shop", Some("own")),
            ("https://git.example.com/team/a.git", "other", Some("global")),
            ("https://git.example.com/team/bare", "shop", Some("team")),
            ("https://git.example.com/b", "shop", Some("host")),
            ("https://git.example.com.example.org/b", "shop", None),
            ("https://git.example.com@example.org/b", "shop", None),
        ] {
            assert_eq!(credentials.login(url, project).unwrap().get("password"), expected, "{url}");
        }
    }

    #[test]
    fn git_reads_a_token_that_is_in_no_variable() {
        let (url, token) = ("https://git.example.com/a", "a\"b\\c #d\n[core]");
        let credentials = credentials(&[(false, &[("url", url), ("bearerToken", token)])]);
        let scratch = Scratch::new().unwrap();
        let variables = credentials.login(url, "").unwrap().git_variables(&scratch).unwrap();
        assert!(variables.iter().all(|(_, value)| !value.contains("Bearer")));
        let header = std::process::Command::new("git")
            .args(["config", "--get-urlmatch", "http.extraHeader", url])
            .envs(variables)
            .output()
            .unwrap();
        assert_eq!(
            String::from_utf8_lossy(&header.stdout),
            format!("Authorization: Bearer {token}\n")
        );
    }

    #[test]
    fn a_github_app_is_refused_by_name() {
        let url = "https://git.example.com/a";
        let credentials = credentials(&[(false, &[("url", url), ("githubAppPrivateKey", "key")])]);
        let refusal = credentials.login(url, "").err().unwrap().to_string();
        assert!(refusal.contains("a repository that uses a GitHub App"), "{refusal}");
    }
}
