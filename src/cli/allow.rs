//! `driftlock allow`: takes a time-limited exception for one object.

use anyhow::Context;
use jiff::SignedDuration;
use serde_json::Value;

use super::argo_args::ArgoArgs;
use super::connection::{Connection, ConnectionArgs};
use super::output::{self, Format, YELLOW};
use crate::cluster::Discovery;
use crate::commands::Outcome;
use crate::commands::allow::{Terms, caveat, manifest, take};
use crate::json::text::{printable, shell_word};
use crate::json::yaml;
use crate::object::ObjectRef;
use crate::policy::duration;
use crate::policy::spec::DriftExceptionSpec;

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  driftlock allow deployment/web -n shop --for 1h --reason INC-42"
)]
pub struct Args {
    /// The object to be edited
    #[arg(value_name = "KIND/NAME")]
    object: String,

    #[command(flatten)]
    terms: Terms,

    /// Print the exception, and do not create it
    #[arg(long)]
    dry_run: bool,

    /// How long to wait for the webhook to put the exception in force
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = duration)]
    timeout: SignedDuration,

    /// How to print the exception
    #[arg(short, long, value_name = "FORMAT", default_value = "text", value_parser = Format::among(&["text", "json", "yaml"]))]
    output: Format,

    #[command(flatten)]
    connection: ConnectionArgs,

    #[command(flatten)]
    argo: ArgoArgs,
}

pub async fn run(args: Args) -> anyhow::Result<Outcome> {
    let object = args.object.split_once('/').filter(|(_, name)| !name.is_empty());
    let (kind, name) = object.context("name the object as KIND/NAME, such as deployment/web")?;
    let Connection { client, namespace, .. } = args.connection.connect().await?;
    let kinds = Discovery::discover(&client).await?;
    let kind = kinds.find(kind)?;
    let object = ObjectRef {
        api_version: kind.api_version.clone(),
        kind: kind.name.clone(),
        namespace: if kind.namespaced { namespace } else { String::new() },
        name: name.to_owned(),
    };
    let caveat = caveat(&client, kind, &object, &args.argo.installation()).await?;
    let spec = args.terms.spec(&client, &object).await?;
    let (kind, manifest) = manifest(&object, &spec);
    if args.dry_run {
        args.output.print(&manifest, || yaml::document(&manifest))?;
    } else {
        let exception = take(&client, kind, &manifest, args.timeout.unsigned_abs()).await?;
        args.output.print(&exception, || summary(&exception, &object, &spec))?;
    }
    if let Some(caveat) = caveat {
        output::note(format_args!("{YELLOW}warning:{YELLOW:#} {caveat}"));
    }
    Ok(Outcome::Clean)
}

fn summary(exception: &Value, object: &ObjectRef, spec: &DriftExceptionSpec) -> String {
    let [kind, name] = [&exception["kind"], &exception["metadata"]["name"]]
        .map(|it| it.as_str().unwrap_or_default());
    let groups = spec.groups.iter().flatten().map(|group| format!("group {group}"));
    let who = Vec::from_iter(spec.users.iter().flatten().cloned().chain(groups)).join(", ");
    let paths = spec.paths.as_ref().map(|paths| format!(" at {}", paths.join(", ")));
    let place =
        exception["metadata"]["namespace"].as_str().map(|it| format!(" -n {}", shell_word(it)));
    format!(
        "{kind} {name} is in force: {} may edit {object}{} until {:.0}.\n\
         After that the edits are drift: put them in Git, or undo them with `driftlock fix`.\n\
         To end it early: kubectl delete {} {name}{}\n",
        printable(&who),
        paths.unwrap_or_default(),
        spec.expires_at.0,
        kind.to_ascii_lowercase(),
        place.unwrap_or_default(),
    )
}
