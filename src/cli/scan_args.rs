//! The flags that `scan`, `fix` and `diff` share.

use std::sync::Arc;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::argo_args::ArgoArgs;
use super::policy_args::PolicyArgs;
use super::source_args::SourceArgs;
use crate::cluster::connection::Connection;
use crate::commands::baseline::BaselineRequest;
use crate::commands::scan::{Scan, Scope, Selection};
use crate::commands::{Inspector, Opener, Setup};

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
    /// What the flags alone say.
    pub fn setup(&self) -> anyhow::Result<Setup> {
        let settings = Arc::new(self.policy.settings(&self.argo.installation())?);
        Ok(Setup { settings, config: self.source.config(self.argo.flags())? })
    }

    pub fn opener<'a>(&self, connection: &'a Connection, setup: Setup) -> Opener<'a> {
        let baseline = BaselineRequest {
            only_applied: self.baseline.baseline == BaselineFlag::Applied,
            argocd_context: self.baseline.argocd_context.clone(),
        };
        Opener { connection, setup, baseline }
    }
}

/// Which objects are.
#[derive(clap::Args)]
pub struct ScopeArgs {
    /// Only these kinds or objects, named as for kubectl [default: every kind]
    #[arg(value_name = "KIND[/NAME]")]
    targets: Vec<String>,

    /// The namespace [default: the context's]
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

    /// Leave out a kind or an API group. May be repeated
    #[arg(long, value_name = "KIND", value_delimiter = ',')]
    exclude: Vec<String>,
}

/// What a scan's result is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Show,
    /// For a Job's log or a pull request, whose readers may not read the objects.
    ShowPaths,
    Fix,
}

impl ScopeArgs {
    pub fn named_namespace(&self) -> Option<&str> {
        self.namespace.as_deref().filter(|it| !it.is_empty())
    }
    /// The namespace to scan, which is empty for the whole cluster.
    pub fn namespace<'a>(&'a self, connection: &'a Connection) -> &'a str {
        match self.named_namespace() {
            Some(namespace) => namespace,
            _ if self.all_namespaces || !self.applications.is_empty() => "",
            _ => &connection.namespace,
        }
    }

    pub async fn scan(
        &self,
        connection: &Connection,
        (args, setup): (&SetupArgs, Setup),
        progress: &ProgressBar,
        purpose: Purpose,
    ) -> anyhow::Result<(Inspector, Selection, Scan)> {
        let scope = Scope {
            namespace: self.namespace(connection).to_owned(),
            labels: self.selector.clone().unwrap_or_default(),
            targets: self.targets.clone(),
            excluded: self.exclude.clone(),
            applications: Vec::new(),
        };
        let opener = args.opener(connection, setup);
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
