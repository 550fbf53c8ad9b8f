//! `driftlock allow`: takes a time-limited exception for one object.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use jiff::SignedDuration;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::{DeleteParams, DynamicObject, PostParams};
use kube::runtime::wait::await_condition;
use kube::{Api, Client, ResourceExt};
use serde_json::json;

use super::Outcome;
use super::argo_args::ArgoArgs;
use super::connection::{Connection, ConnectionArgs, cause, who_and_when};
use super::output::{self, Format, YELLOW};
use super::policy_args::duration;
use crate::argo::{Installation, Listing};
use crate::cluster::api;
use crate::judge::Subject;
use crate::object::text::{printable, shell_word};
use crate::object::{ObjectRef, Pattern};
use crate::policy::spec::{DriftExceptionSpec, Match};
use crate::policy::{Resource, ResourceKind};
use crate::scan::{Kind, Kinds};
use crate::source::application_in_cluster;

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  driftlock allow deployment/web -n shop --for 1h --reason INC-42"
)]
pub struct Args {
    /// The object to be edited
    #[arg(value_name = "KIND/NAME")]
    object: String,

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

    /// Print the exception, and do not create it
    #[arg(long)]
    dry_run: bool,

    /// How long to wait for the webhook to put the exception in force
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = duration)]
    timeout: SignedDuration,

    /// How to print the exception
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,

    #[command(flatten)]
    connection: ConnectionArgs,

    #[command(flatten)]
    argo: ArgoArgs,
}

pub async fn run(args: Args) -> anyhow::Result<Outcome> {
    let object = args
        .object
        .split_once('/')
        .filter(|(_, name)| !name.is_empty());
    let (kind, name) = object.context("name the object as KIND/NAME, such as deployment/web")?;
    ensure!(!args.reason.trim().is_empty(), "--reason is empty");
    ensure!(args.lasts.as_secs() > 0, "--for must be at least a second");

    let Connection {
        client, namespace, ..
    } = args.connection.connect().await?;
    let kinds = Kinds::discover(&client).await?;
    let kind = kinds.find(kind)?;
    let object = ObjectRef {
        api_version: kind.api_version.clone(),
        kind: kind.name.clone(),
        namespace: if kind.namespaced {
            namespace
        } else {
            String::new()
        },
        name: name.to_owned(),
    };
    let caveat = caveat(&client, kind, &object, &args.argo.installation()).await?;
    let spec = args.spec(&client, &object).await?;
    let exceptions = Exceptions::beside(client, &object);
    let manifest = exceptions.manifest(&object, &spec);
    if args.dry_run {
        let manifest = json!(manifest);
        args.output
            .print(&manifest, || output::yaml::document(&manifest))?;
    } else {
        let name = exceptions.create(&manifest).await?;
        let exception = exceptions.wait(&name, args.timeout.unsigned_abs()).await?;
        args.output
            .print(&exception, || exceptions.summary(&name, &object, &spec))?;
    }
    if let Some(caveat) = caveat {
        output::note(format_args!("{YELLOW}warning:{YELLOW:#} {caveat}"));
    }
    Ok(Outcome::Clean)
}

impl Args {
    async fn spec(
        &self,
        client: &Client,
        object: &ObjectRef,
    ) -> anyhow::Result<DriftExceptionSpec> {
        // The exception's length is measured by the API server's clock.
        let (me, now) = who_and_when(client).await?;
        let mut users = self.user.clone();
        if users.is_empty() && self.group.is_empty() {
            ensure!(
                !me.contains('*'),
                "`*` in your name would match others too: pass --group"
            );
            users.push(me);
        }
        let given = |list: Vec<String>| Some(list).filter(|list| !list.is_empty());
        let expires_at = now.checked_add(self.lasts).context("--for is too long")?;
        Ok(DriftExceptionSpec {
            objects: Some(Match {
                applications: None,
                kinds: Some(vec![object.group_kind().to_string()]),
                names: Some(vec![object.name.clone()]),
            }),
            users: given(users),
            groups: given(self.group.clone()),
            paths: given(self.path.iter().map(Pattern::to_string).collect()),
            reason: self.reason.clone(),
            expires_at: Time(expires_at),
        })
    }
}

/// What the user should know before editing. Only a missing object is an error: in an incident,
/// the right to read an Application must not stand between a responder and an exception.
async fn caveat(
    client: &Client,
    kind: &Kind,
    object: &ObjectRef,
    installation: &Installation,
) -> anyhow::Result<Option<String>> {
    let unknown = |why: String| {
        format!("{why}. If self-heal is on, Argo CD will revert edits to fields that Git declares.")
    };
    let path = kind.path(&object.namespace, &object.name);
    let live = match api::find(client, &path, api::METADATA).await {
        Ok(live) => live.with_context(|| format!("{object} does not exist"))?,
        Err(error) => return Ok(Some(unknown(format!("cannot read {object}: {error}")))),
    };
    let subject = Subject::of(live.root(), object.clone(), installation, |_| {
        Listing::NobodyToAsk
    });
    let Some(Subject { application, .. }) = subject else {
        return Ok(Some(format!(
            "{object} has no mark of Argo CD's, so it may need no exception."
        )));
    };
    let found = application_in_cluster(client, &application, &installation.namespace).await;
    Ok(match found.ok().map(|it| it.heals_itself()) {
        Some(false) => None,
        Some(true) => Some(format!(
            "application {application} has self-heal on. Argo CD will revert edits to fields that \
             Git declares, such as an image, whatever the exception says. Added fields stay.\n\
             To pause it: argocd app set {} --self-heal=false",
            shell_word(&application.as_str().replace('_', "/")),
        )),
        None => Some(unknown(format!("cannot read application {application}"))),
    })
}

/// The exceptions that can cover an object: those of its namespace, or the cluster's.
struct Exceptions {
    kind: ResourceKind,
    api: Api<DynamicObject>,
}

impl Exceptions {
    fn beside(client: Client, object: &ObjectRef) -> Self {
        if object.namespace.is_empty() {
            let kind = ResourceKind::ClusterDriftException;
            Self {
                kind,
                api: Api::all_with(client, &kind.api_resource()),
            }
        } else {
            let kind = ResourceKind::DriftException;
            Self {
                kind,
                api: Api::namespaced_with(client, &object.namespace, &kind.api_resource()),
            }
        }
    }

    fn manifest(&self, object: &ObjectRef, spec: &DriftExceptionSpec) -> DynamicObject {
        let words = object.name.split(|c: char| !c.is_ascii_alphanumeric());
        let words = [object.kind.as_str()]
            .into_iter()
            .chain(words)
            .filter(|it| !it.is_empty());
        let stem: String = words
            .flat_map(|word| word.chars().chain(['-']))
            .take(50)
            .collect();
        let mut manifest =
            DynamicObject::new("", &self.kind.api_resource()).data(json!({"spec": spec}));
        manifest.metadata.name = None;
        manifest.metadata.generate_name = Some(stem.to_ascii_lowercase());
        manifest.metadata.namespace = self.api.namespace().map(str::to_owned);
        manifest
    }

    async fn create(&self, manifest: &DynamicObject) -> anyhow::Result<String> {
        let kind = self.kind.as_str();
        let params = PostParams {
            field_manager: Some("driftlock".to_owned()),
            dry_run: false,
        };
        let error = match self.api.create(&params, manifest).await {
            Ok(created) => return Ok(created.name_any()),
            Err(error) => error,
        };
        let hint = match &error {
            kube::Error::Api(status) if status.code == 404 => "\nAre driftlock's CRDs installed?",
            kube::Error::Api(status) if status.code == 403 => {
                "\nTaking exceptions is a role of its own, driftlock-exception-taker in the chart."
            }
            _ => "",
        };
        bail!("cannot create a {kind}: {}{hint}", cause(&error))
    }

    /// Waits for the webhook's word on the exception, and takes back one that grants nothing.
    async fn wait(&self, name: &str, patience: Duration) -> anyhow::Result<DynamicObject> {
        let kind = self.kind.as_str();
        let ready = |it: &DynamicObject| Resource::from_manifest(&json!(it)).ok()?.ready;
        let is_decided = |it: Option<&DynamicObject>| it.is_none_or(|it| ready(it).is_some());
        let decided = await_condition(self.api.clone(), name, is_decided);
        let exception = match tokio::time::timeout(patience, decided).await {
            Ok(Ok(Some(exception))) => exception,
            Ok(Ok(None)) => bail!("{kind} {name} was created, and has been deleted since"),
            Ok(Err(error)) => bail!(
                "{kind} {name} was created, but cannot be watched to see whether it is in force: {}",
                api::root_cause(&error)
            ),
            Err(_) => bail!(
                "{kind} {name} was created, but no webhook has confirmed it within {patience:?}: \
                 check `driftlock status`"
            ),
        };
        let Some(refusal) = ready(&exception).filter(|ready| ready.status != "True") else {
            return Ok(exception);
        };
        let fate = match self.api.delete(name, &DeleteParams::default()).await {
            Ok(_) => "and was deleted again",
            Err(_) => "and can be deleted",
        };
        bail!(
            "{kind} {name} grants nothing, {fate}: {}",
            printable(&refusal.message)
        )
    }

    fn summary(&self, name: &str, object: &ObjectRef, spec: &DriftExceptionSpec) -> String {
        let kind = self.kind.as_str();
        let groups = spec
            .groups
            .iter()
            .flatten()
            .map(|group| format!("group {group}"));
        let who = Vec::from_iter(spec.users.iter().flatten().cloned().chain(groups)).join(", ");
        let paths = spec
            .paths
            .as_ref()
            .map(|paths| format!(" at {}", paths.join(", ")));
        let place = self
            .api
            .namespace()
            .map(|namespace| format!(" -n {}", shell_word(namespace)));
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
}
