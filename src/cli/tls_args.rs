//! The flags that say where the webhook's certificate comes from, and who may call it.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use jiff::SignedDuration;
use rustls::pki_types::ServerName;

use crate::cluster::Watches;
use crate::policy::duration;
use crate::webhook::Configurations;
use crate::webhook::tls::{self, CertificateSpec, Shared, Tls};

#[derive(clap::Args)]
#[command(next_help_heading = "Certificates")]
pub struct TlsArgs {
    /// The certificate chain, in PEM. It is read again when it changes
    #[arg(long = "tls-cert", env = "DRIFTLOCK_TLS_CERT", value_name = "FILE")]
    #[arg(requires = "key", required_unless_present = "secret")]
    certificate: Option<PathBuf>,

    /// Its private key, in PEM
    #[arg(long = "tls-key", env = "DRIFTLOCK_TLS_KEY", value_name = "FILE")]
    #[arg(requires = "certificate")]
    key: Option<PathBuf>,

    /// Instead, make certificates, and share them with the other replicas in this existing Secret
    #[arg(long = "tls-secret", env = "DRIFTLOCK_TLS_SECRET", value_name = "NAMESPACE/NAME")]
    #[arg(conflicts_with = "certificate", requires = "names")]
    secret: Option<String>,

    /// A host name or IP address for those certificates. May be repeated
    #[arg(long = "tls-name", env = "DRIFTLOCK_TLS_NAME", value_name = "NAME")]
    #[arg(value_delimiter = ',', requires = "secret")]
    names: Vec<String>,

    /// How long they last. They are replaced when a third is left
    #[arg(long = "tls-validity", env = "DRIFTLOCK_TLS_VALIDITY", value_name = "DURATION")]
    #[arg(default_value = "365d", value_parser = duration)]
    validity: SignedDuration,

    /// How long a CA is trusted before its certificate is served, and after
    #[arg(long = "tls-overlap", env = "DRIFTLOCK_TLS_OVERLAP", value_name = "DURATION")]
    #[arg(default_value = "10m", value_parser = duration)]
    overlap: SignedDuration,

    /// Refuse callers without a client certificate from a CA in this file
    #[arg(long = "tls-client-ca", env = "DRIFTLOCK_TLS_CLIENT_CA", value_name = "FILE")]
    client_ca: Option<PathBuf>,

    /// A common name that the client certificate may have [default: any]. May be repeated
    #[arg(long = "tls-client-name", env = "DRIFTLOCK_TLS_CLIENT_NAME", value_name = "NAME")]
    #[arg(value_delimiter = ',', requires = "client_ca")]
    client_names: Vec<String>,
}

impl TlsArgs {
    pub async fn start(
        self,
        watches: &Watches,
        configurations: &Configurations,
    ) -> anyhow::Result<Arc<Tls>> {
        let tls = Arc::new(Tls::new(self.client_names.clone())?);
        if let Some(secret) = &self.secret {
            tls::keep_shared(&tls, watches, self.shared(secret, configurations)?);
        }
        if let (Some(certificate), Some(key)) = (self.certificate, self.key) {
            let loaded = tls::follow_pair(&tls, certificate, key).await;
            loaded.context("cannot use --tls-cert and --tls-key")?;
        }
        if let Some(authorities) = self.client_ca {
            let loaded = tls::follow_client_ca(&tls, authorities).await;
            loaded.context("cannot use --tls-client-ca")?;
        }
        Ok(tls)
    }

    fn shared(&self, secret: &str, configurations: &Configurations) -> anyhow::Result<Shared> {
        let parts = secret.split_once('/');
        let Some((namespace, secret)) = parts.filter(|(a, b)| !a.is_empty() && !b.is_empty())
        else {
            bail!("--tls-secret takes NAMESPACE/NAME, not {secret:?}");
        };
        for name in &self.names {
            let is_valid = ServerName::try_from(name.as_str()).is_ok();
            ensure!(is_valid, "--tls-name takes a host name or an IP address, not {name:?}");
        }
        ensure!(
            self.overlap < self.validity / 3,
            "--tls-overlap has to be less than a third of --tls-validity"
        );
        Ok(Shared {
            namespace: namespace.to_owned(),
            secret: secret.to_owned(),
            configurations: configurations.clone(),
            terms: CertificateSpec {
                names: self.names.clone(),
                validity: self.validity,
                overlap: self.overlap.unsigned_abs(),
            },
        })
    }
}
