//! The flags that `scan`, `fix` and `diff` share.

use std::sync::Arc;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::argo_args::ArgoArgs;
use super::baseline::{BaselineArgs, Chosen, Here};
use super::connection::Connection;
use super::policy_args::PolicyArgs;
use super::source_args::SourceArgs;
use crate::baselines::is_named;
use crate::cluster::Discovery;
use crate::commands::scan::{Scan, Scope, Selection, Walk};
use crate::commands::{Error, Inspector, Setup, place};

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

pub struct Opened {
    pub inspector: Inspector,
    pub selection: Selection,
    pub baseline: Chosen,
}

impl SetupArgs {
    /// What the flags alone say.
    pub fn setup(&self) -> anyhow::Result<Setup> {
        let settings = Arc::new(self.policy.settings(&self.argo.installation())?);
        Ok(Setup { settings, config: self.source.config(self.argo.flags())? })
    }

    /// Reads the policies of `namespace`, or of all. Also returns which baseline is in use.
    async fn open(
        &self,
        connection: &Connection,
        kinds: Discovery,
        mut setup: Setup,
        namespace: &str,
    ) -> anyhow::Result<(Inspector, Chosen)> {
        let baseline = self
            .baseline
            .choose(&mut setup.config, Here { connection, kinds: &kinds, namespace })
            .await?;
        Ok((Inspector::open(connection.client.clone(), kinds, setup, namespace).await?, baseline))
    }

    /// Also fetches the baselines. With `is_strict`, an exclusion that names nothing is an error.
    pub async fn open_scope(
        &self,
        connection: &Connection,
        setup: Setup,
        (scope, applications): (Scope, &[String]),
        progress: &ProgressBar,
        is_strict: bool,
    ) -> anyhow::Result<Opened> {
        let kinds = Discovery::discover(&connection.client).await.map_err(Error::Discovery)?;
        if is_strict {
            scope.check_exclusions(&kinds)?;
        }
        let mut selection = scope.select(&kinds)?;
        let (mut inspector, baseline) =
            self.open(connection, kinds, setup, selection.reach()).await?;
        selection.scope.applications =
            applications.iter().map(|it| inspector.application_name(it)).collect();
        inspector.load(&selection, progress).await?;
        Ok(Opened { inspector, selection, baseline })
    }

    /// For commands that look at single objects anywhere in the cluster.
    pub async fn inspector(
        &self,
        connection: &Connection,
        setup: Setup,
    ) -> anyhow::Result<(Inspector, String)> {
        let kinds = match Discovery::discover(&connection.client).await {
            Err(_) if setup.config.has_no_cluster => Discovery::default(),
            kinds => kinds.map_err(Error::Discovery)?,
        };
        let (inspector, baseline) = self.open(connection, kinds, setup, "").await?;
        Ok((inspector, baseline.sentence))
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
        let Opened { inspector, selection, baseline } = args
            .open_scope(
                connection,
                setup,
                (scope, &self.applications),
                progress,
                purpose == Purpose::Fix,
            )
            .await?;
        let mut scan = Walk {
            inspector: &inspector,
            selection: &selection,
            progress,
            with_values: purpose != Purpose::ShowPaths,
        }
        .run()
        .await?;
        (scan.baseline, scan.login_failure) = (baseline.sentence, baseline.login_failure);
        scan.place =
            format!("It covers {} at {}.", place(&selection.scope.namespace), connection.server);
        for application in &mut scan.elsewhere {
            let is_its =
                |names: &&Vec<String>| names.iter().any(|it| is_named(&application.cluster, it));
            application.scan_context =
                connection.contexts.iter().find(is_its).and_then(|it| it.first().cloned());
        }
        Ok((inspector, selection, scan))
    }
}

/// It draws on stderr, only if that is a terminal, and leaves nothing behind.
pub fn progress_bar() -> ProgressBar {
    let style = ProgressStyle::with_template("Scanning {bar:30} {pos}/{len} {wide_msg}");
    let style = style.unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(0).with_style(style).with_finish(ProgressFinish::AndClear)
}
