//! The flags that `scan`, `fix`, `adopt`, `diff` and `log` share, and the scan that they start.
//!
//! A baseline is what is known of Git's manifest for an object. A fleet is all that one Argo CD manages,
//! read through its API in place of a kubeconfig.

use std::sync::Arc;

use anyhow::Context;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::argo_args::ArgoArgs;
use super::connection::ClusterArgs;
use super::policy_args::PolicyArgs;
use super::source_args::SourceArgs;
use super::via_args::{Via, ViaArgs};
use crate::cluster::connection::Connection;
use crate::commands::baseline::BaselineRequest;
use crate::commands::scan::{FleetScope, Scan, Scope, Selection};
use crate::commands::{Inspector, OpenedFleet, Opener, Setup};
use crate::json::text::shell_word;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum BaselineFlag {
    /// Git, if a flag or your argocd login gives a way to it
    Auto,
    /// What Argo CD last applied to each object
    Applied,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Baselines")]
struct BaselineArgs {
    /// What to compare with
    #[arg(long, env = "DRIFTLOCK_BASELINE", value_name = "BASELINE", default_value = "auto")]
    baseline: BaselineFlag,

    /// A context of the argocd program [default: the first whose Argo CD manages this cluster]
    #[arg(long, env = "DRIFTLOCK_ARGOCD_CONTEXT", value_name = "NAME")]
    argocd_context: Option<String>,
}

/// How objects are judged.
#[derive(clap::Args)]
pub struct SetupArgs {
    #[command(flatten)]
    source: SourceArgs,

    #[command(flatten)]
    baseline: BaselineArgs,

    #[command(flatten)]
    argo: ArgoArgs,

    #[command(flatten)]
    policy: PolicyArgs,
}

impl SetupArgs {
    /// The settings as the flags give them, before anything is read from a cluster.
    pub fn setup(&self) -> anyhow::Result<Setup> {
        let settings = Arc::new(self.policy.settings(&self.argo.installation())?);
        Ok(Setup { settings, config: self.source.config(self.argo.flags())? })
    }

    pub fn baseline(&self) -> BaselineRequest {
        BaselineRequest {
            only_applied: self.baseline.baseline == BaselineFlag::Applied,
            argocd_context: self.baseline.argocd_context.clone(),
        }
    }

    pub fn opener<'a>(&self, connection: &'a Connection, setup: Setup) -> Opener<'a> {
        Opener { connection, setup, baseline: self.baseline() }
    }

    pub async fn open_fleet(&self, via: &ViaArgs, setup: Setup) -> anyhow::Result<OpenedFleet> {
        let missing = if via.is_named() {
            "there is no login to Argo CD: run `argocd login`, or pass --argocd-url"
        } else {
            "no cluster is configured: run `argocd login`, pass --kubeconfig or set KUBECONFIG"
        };
        OpenedFleet::open(&self.baseline(), setup, via.max_age).await?.context(missing)
    }

    /// The flags that name the same Argo CD in another command, each after a space.
    fn argocd_flags(&self) -> String {
        let context = self.baseline.argocd_context.as_deref();
        let context = context.map(|it| format!(" --argocd-context={}", shell_word(it)));
        self.source.argocd_flags() + &context.unwrap_or_default()
    }
}

/// Which objects are scanned.
#[derive(clap::Args)]
pub struct ScopeArgs {
    /// Only these kinds or objects, named as for kubectl [default: every kind]
    #[arg(value_name = "KIND[/NAME]")]
    targets: Vec<String>,

    /// The namespace [default: the context's; through Argo CD, all]
    #[arg(short, long)]
    namespace: Option<String>,

    /// Every namespace, and cluster-scoped objects
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,

    /// Only objects with these labels
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    selector: Option<String>,

    /// Only this Application's objects, in every namespace unless -n names one. May be repeated
    #[arg(long = "app", value_name = "[NAMESPACE/]APP")]
    applications: Vec<String>,

    /// Only this project's Applications. Implies --via argocd. May be repeated
    #[arg(long = "project", value_name = "PROJECT")]
    projects: Vec<String>,

    /// Only this cluster of Argo CD's, by its name or URL. Implies --via argocd. May be repeated
    #[arg(long = "cluster", value_name = "CLUSTER")]
    clusters: Vec<String>,

    /// Leave out a kind or an API group. May be repeated
    #[arg(long, value_name = "KIND", value_delimiter = ',')]
    exclude: Vec<String>,

    /// Only what the history knows this user to have done. May be repeated
    #[arg(long = "user", value_name = "USER")]
    users: Vec<String>,

    // Whether to search for objects that people made by hand. Each command sets it from its own flags.
    #[arg(skip)]
    pub with_unmanaged: bool,

    #[command(flatten)]
    pub via: ViaArgs,
}

/// The scan whose findings `fix` or `adopt` acts on.
pub struct ScanToChange {
    pub inspector: Inspector,
    pub scan: Scan,
    /// The kinds and objects that were scanned. `None` if they were read through Argo CD.
    pub selection: Option<Selection>,
    /// The flags that name its cluster in another command, each after a space.
    pub flags: String,
}

/// What a scan's result is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Show,
    /// Leaves out the values, for a Job's log or a pull request, whose readers may not read the objects.
    ShowPaths,
    Fix,
}

impl ScopeArgs {
    pub fn named_namespace(&self) -> Option<&str> {
        self.namespace.as_deref().filter(|it| !it.is_empty())
    }

    pub fn uses_contexts_namespace(&self) -> bool {
        self.named_namespace().is_none() && !self.all_namespaces && self.applications.is_empty()
    }

    /// The namespace to scan, which is empty for the whole cluster.
    pub fn namespace<'a>(&'a self, connection: &'a Connection) -> &'a str {
        if self.uses_contexts_namespace() {
            &connection.namespace
        } else {
            self.named_namespace().unwrap_or_default()
        }
    }

    pub fn names_objects(&self) -> bool {
        self.targets.iter().any(|it| it.contains('/'))
    }

    pub fn is_everywhere(&self) -> bool {
        self.all_namespaces
    }

    pub fn way(&self, cluster: &ClusterArgs) -> anyhow::Result<Via> {
        self.via.choose(cluster, !self.projects.is_empty() || !self.clusters.is_empty())
    }

    fn objects(&self, namespace: &str) -> Scope {
        Scope {
            namespace: namespace.to_owned(),
            labels: self.selector.clone().unwrap_or_default(),
            targets: self.targets.clone(),
            excluded: self.exclude.clone(),
            applications: Vec::new(),
            users: self.users.clone(),
            with_unmanaged: self.with_unmanaged,
        }
    }

    pub async fn open_fleet(
        &self,
        (args, setup): (&SetupArgs, Setup),
    ) -> anyhow::Result<(OpenedFleet, FleetScope)> {
        anyhow::ensure!(
            self.users.is_empty(),
            "--user reads the guard's history, which needs a kubeconfig"
        );
        let opened = args.open_fleet(&self.via, setup).await?;
        let mut objects = self.objects(self.named_namespace().unwrap_or_default());
        objects.applications =
            self.applications.iter().map(|it| opened.fleet.application_name(it)).collect();
        let (projects, clusters) = (self.projects.clone(), self.clusters.clone());
        Ok((opened, FleetScope { objects, projects, clusters }))
    }

    pub async fn scan_to_change(
        &self,
        cluster: &ClusterArgs,
        (args, setup): (&SetupArgs, Setup),
    ) -> anyhow::Result<ScanToChange> {
        if self.way(cluster)? == Via::Argocd {
            let (opened, scope) = self.open_fleet((args, setup)).await?;
            let (inspector, scan, name) = opened.scan_to_change(&scope, &progress_bar()).await?;
            let flags = format!(" --cluster={}{}", shell_word(&name), args.argocd_flags());
            return Ok(ScanToChange { inspector, scan, selection: None, flags });
        }
        let connection = cluster.connect().await?;
        let (inspector, selection, scan) =
            self.scan(&connection, (args, setup), &progress_bar(), Purpose::Fix).await?;
        Ok(ScanToChange { inspector, scan, selection: Some(selection), flags: cluster.flags() })
    }

    pub async fn scan(
        &self,
        connection: &Connection,
        (args, setup): (&SetupArgs, Setup),
        progress: &ProgressBar,
        purpose: Purpose,
    ) -> anyhow::Result<(Inspector, Selection, Scan)> {
        let scope = self.objects(self.namespace(connection));
        let opener = args.opener(connection, setup);
        // An `--exclude` that names nothing is then an error, since it was meant to spare something.
        let is_strict = purpose == Purpose::Fix;
        let opened = opener.open_scope(scope, &self.applications, progress, is_strict).await?;
        opened.scan(connection, progress, purpose != Purpose::ShowPaths).await
    }
}

/// It draws on stderr, only if that is a terminal, and leaves nothing behind.
pub fn progress_bar() -> ProgressBar {
    let style = ProgressStyle::with_template("Scanning {bar:30} {pos}/{len} {wide_msg}");
    let style = style.unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(0).with_style(style).with_finish(ProgressFinish::AndClear)
}
