//! `driftlock allow`: takes a time-limited exception, and waits until the guard has confirmed it.
//!
//! An exception is a `DriftException` or `ClusterDriftException`, which lets named users edit some objects.
//! The guard confirms it by writing its `Ready` condition.

mod named;
mod scope;
mod self_heal;

use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use http::StatusCode;
use jiff::SignedDuration;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::Client;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::cluster::api::{self, Verb};
use crate::json::text::printable;
use crate::object::{ObjectRef, Pattern};
use crate::policy::spec::DriftExceptionSpec;
use crate::policy::{Resource, ResourceKind, duration};
pub use named::NamedTargets;
pub use scope::ExceptionScope;
pub use self_heal::SelfHeal;

const POLL: Duration = Duration::from_millis(100);

/// Who may edit what, for how long and why.
#[derive(clap::Args)]
pub struct ExceptionTerms {
    /// Why, such as an incident's number. It appears in the record of every excepted edit
    #[arg(long, value_name = "TEXT")]
    reason: String,

    /// How long the exception lasts
    #[arg(long = "for", value_name = "DURATION", default_value = "1h", value_parser = duration)]
    lasts: SignedDuration,

    /// Only this path, as a denial prints it. May be repeated [default: the whole object]
    #[arg(long, value_name = "PATH")]
    path: Vec<Pattern>,

    /// Who may edit. May be repeated [default: you]
    #[arg(long, value_name = "NAME")]
    user: Vec<String>,

    /// A group whose members may edit. May be repeated
    #[arg(long, value_name = "NAME")]
    group: Vec<String>,
}

impl ExceptionTerms {
    /// The exception's spec without its `match`, which selects the objects. `manifest` adds that.
    pub async fn spec(&self, client: &Client) -> anyhow::Result<DriftExceptionSpec> {
        ensure!(!self.reason.trim().is_empty(), "--reason is empty");
        ensure!(self.lasts.as_secs() > 0, "--for must be at least a second");
        // The exception's length is measured by the API server's clock.
        let (me, now) =
            api::who_and_when(client).await.context("cannot ask the cluster who you are")?;
        let mut users = self.user.clone();
        if users.is_empty() && self.group.is_empty() {
            ensure!(!me.contains('*'), "`*` in your name would match others too: pass --group");
            users.push(me);
        }
        let given = |list: Vec<String>| Some(list).filter(|list| !list.is_empty());
        let expires_at = now.checked_add(self.lasts).context("--for is too long")?;
        Ok(DriftExceptionSpec {
            objects: None,
            users: given(users),
            groups: given(self.group.clone()),
            paths: given(self.path.iter().map(Pattern::to_string).collect()),
            reason: self.reason.clone(),
            expires_at: Time(expires_at),
        })
    }
}

/// The exception for `scope`: one in its namespace, or the cluster's.
pub fn manifest(scope: &ExceptionScope, spec: &DriftExceptionSpec) -> (ResourceKind, Value) {
    let spec = DriftExceptionSpec { objects: scope.selector(), ..spec.clone() };
    let kind = ResourceKind::exception_in(&scope.namespace);
    let mut metadata = json!({"generateName": scope.stem()});
    if kind.is_namespaced() {
        json_patch::merge(&mut metadata, &json!({"namespace": scope.namespace}));
    }
    let api_version = kind.api_resource().api_version;
    (
        kind,
        json!({"apiVersion": api_version, "kind": kind.as_str(), "metadata": metadata, "spec": spec}),
    )
}

/// Creates the exception and returns it once it is in force. One that grants nothing is taken back.
pub async fn take(
    client: &Client,
    kind: ResourceKind,
    manifest: &Value,
    timeout: Duration,
) -> anyhow::Result<Value> {
    let collection =
        api::resources(kind, manifest["metadata"]["namespace"].as_str().unwrap_or_default());
    let mut exception =
        api::write(client, Verb::Create, &collection, manifest).await.map_err(|error| {
            let hint = if error.is(StatusCode::NOT_FOUND) {
                "\nAre driftlock's CRDs installed?"
            } else if error.is(StatusCode::FORBIDDEN) {
                "\nTaking exceptions is a role of its own, driftlock-exception-taker in the chart."
            } else {
                ""
            };
            anyhow!("cannot create a {}: {error}{hint}", kind.as_str())
        })?;
    let name = ObjectRef::of(exception.root()).name;
    let (title, path, started) =
        (format!("{} {name}", kind.as_str()), api::member(&collection, &name), Instant::now());
    let ready = loop {
        if let Some(ready) = Resource::from_manifest(&exception.root().to_value())?.ready {
            break ready;
        }
        ensure!(
            started.elapsed() < timeout,
            "{title} was created, but no webhook has confirmed it within {timeout:?}: check `driftlock status`"
        );
        sleep(POLL).await;
        exception = (api::find(client, &path, api::JSON).await)
            .with_context(|| {
                format!("{title} was created, but cannot be read to see whether it is in force")
            })?
            .with_context(|| format!("{title} was created, and has been deleted since"))?;
    };
    if ready.status == "True" {
        return Ok(exception.root().to_value());
    }
    let is_deleted = api::write(client, Verb::Delete, &path, &json!({})).await.is_ok();
    let edit_state = if is_deleted { "was deleted again" } else { "can be deleted" };
    bail!("{title} grants nothing, and {edit_state}: {}", printable(&ready.message))
}
