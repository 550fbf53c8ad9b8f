//! `driftlock allow`: takes time-limited exceptions.
//!
//! An exception is a resource that lets named users edit some objects past the guard until it expires.

use std::fmt::Write;

use jiff::SignedDuration;
use serde_json::{Value, json};

use super::argo_args::ArgoArgs;
use super::connection::ConnectionArgs;
use super::output::{self, Format, YELLOW};
use crate::admission::whom;
use crate::argo::{AppName, service_account};
use crate::baselines::installation_in_cluster;
use crate::cluster::connection::Connection;
use crate::commands::Outcome;
use crate::commands::allow::{
    ExceptionScope, ExceptionTerms, NamedTargets, SelfHeal, manifest, take,
};
use crate::json::text::{printable, shell_word};
use crate::json::yaml;
use crate::policy::duration;
use crate::policy::spec::DriftExceptionSpec;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  driftlock allow deployment/web cronjob/report -n shop --for 1h --reason INC-42
  driftlock allow deployments -n shop --reason INC-42
  driftlock allow --app shop --reason INC-42
  driftlock allow -n shop --reason INC-42")]
pub struct Args {
    /// The objects or kinds to be edited [default: all in the namespace that -n names]
    #[arg(value_name = "KIND[/NAME]")]
    targets: Vec<String>,

    /// Only this Application's objects, in all of its namespaces unless -n names one. May be repeated
    #[arg(long = "app", value_name = "[NAMESPACE/]APP")]
    applications: Vec<String>,

    #[command(flatten)]
    terms: ExceptionTerms,

    /// The objects do not exist yet, and are to be created
    #[arg(long, conflicts_with = "applications")]
    create: bool,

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
    let Connection { client, namespace, .. } = args.connection.connect().await?;
    // `self_heal` collects warnings about Applications that would undo the edits by themselves.
    let (installation, mut self_heal) =
        (installation_in_cluster(&client, &args.argo.flags()).await, SelfHeal::default());
    let wanted = NamedTargets {
        targets: &args.targets,
        applications: args
            .applications
            .iter()
            .map(|it| AppName::of_argument(it, &installation.namespace))
            .collect(),
        namespace: &namespace,
        are_new: args.create,
        is_namespace_named: args.connection.namespace.as_ref().is_some_and(|it| !it.is_empty()),
    };
    let scopes = wanted.scopes(&client, &installation, &mut self_heal).await?;
    let spec = args.terms.spec(&client).await?;
    let (mut exceptions, mut failures) = (Vec::new(), Vec::new());
    for scope in &scopes {
        let (kind, manifest) = manifest(scope, &spec);
        if args.dry_run {
            exceptions.push((scope, manifest));
            continue;
        }
        // In an incident, a refusal in one namespace must not stop the exceptions for the others.
        match take(&client, kind, &manifest, args.timeout.unsigned_abs()).await {
            Ok(exception) => exceptions.push((scope, exception)),
            Err(error) => failures.push(format!("{error:#}")),
        }
    }
    if !exceptions.is_empty() {
        let data = match Vec::from_iter(exceptions.iter().map(|(_, it)| it)).as_slice() {
            [one] => (*one).clone(),
            items => json!({"apiVersion": "v1", "kind": "List", "items": items}),
        };
        args.output.print(&data, || {
            if args.dry_run { yaml::document(&data) } else { summary(&exceptions, &spec) }
        })?;
        for warning in &self_heal.warnings {
            output::note(format_args!("{YELLOW}warning:{YELLOW:#} {warning}"));
        }
    }
    anyhow::ensure!(failures.is_empty(), "{}", failures.join("\nerror: "));
    Ok(Outcome::Clean)
}

fn summary(exceptions: &[(&ExceptionScope, Value)], spec: &DriftExceptionSpec) -> String {
    let groups = spec.groups.iter().flatten().map(|group| format!("group {group}"));
    let who = Vec::from_iter(spec.users.iter().flatten().cloned().chain(groups)).join(", ");
    let paths =
        spec.paths.as_ref().map(|paths| format!(" at {}", paths.join(", "))).unwrap_or_default();
    let (mut text, mut endings) = (String::new(), String::new());
    for (scope, exception) in exceptions {
        let [kind, name] = [&exception["kind"], &exception["metadata"]["name"]]
            .map(|it| it.as_str().unwrap_or_default());
        let place =
            exception["metadata"]["namespace"].as_str().map(|it| format!(" -n {}", shell_word(it)));
        let _ = writeln!(
            text,
            "{kind} {name} is in force: {} may edit {scope}{paths} until {:.0}.",
            printable(&who),
            spec.expires_at.0
        );
        let _ = writeln!(
            endings,
            "To end it early: kubectl delete {} {name}{}",
            kind.to_ascii_lowercase(),
            place.unwrap_or_default()
        );
    }
    for account in spec.users.iter().flatten().filter(|it| service_account(it).is_some()) {
        let _ = writeln!(text, "{} stands for {}.", printable(account), whom(account));
    }
    text + "After that the edits are drift: put them in Git, or undo them with `driftlock fix`.\n"
        + &endings
}
