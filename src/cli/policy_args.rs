//! The flags that set the guard's defaults, which apply where no policy resource or namespace label does.
//!
//! The catalog is a built-in list of well-known controllers, and of the edits that each may make.

use jiff::SignedDuration;

use crate::argo::Installation;
use crate::policy::{
    Catalog, Controllers, Leftovers, Mode, Settings, Switches, UnmanagedAction, duration,
};

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Policy")]
pub struct PolicyArgs {
    /// The mode where no label or cluster policy sets one: disabled, audit, warn, expose or enforce
    #[arg(long, env = "DRIFTLOCK_DEFAULT_MODE", value_name = "MODE")]
    #[arg(default_value_t = Settings::default().default_mode)]
    default_mode: Mode,

    /// Fields that a sync drops from Git and Kubernetes keeps: record or remove
    #[arg(long, env = "DRIFTLOCK_LEFTOVERS", value_name = "ACTION")]
    #[arg(default_value_t = Settings::default().leftovers)]
    leftovers: Leftovers,

    /// The edits of controllers, which are known by their rights: trust or judge
    #[arg(long, env = "DRIFTLOCK_CONTROLLERS", value_name = "ACTION")]
    #[arg(default_value_t = Settings::default().controllers)]
    controllers: Controllers,

    /// An exception that lasts longer grants nothing
    #[arg(long, env = "DRIFTLOCK_MAX_EXCEPTION", value_name = "DURATION")]
    #[arg(default_value = "24h", value_parser = duration)]
    max_exception: SignedDuration,

    /// Switch on an entry of the catalog of well-known controllers. May be repeated
    #[arg(long, env = "DRIFTLOCK_CATALOG_ENABLE", value_name = "ENTRY")]
    #[arg(value_delimiter = ',')]
    catalog_enable: Vec<String>,

    /// Switch off a catalog entry, or `all` that no other flag names. May be repeated
    #[arg(long, env = "DRIFTLOCK_CATALOG_DISABLE", value_name = "ENTRY")]
    #[arg(value_delimiter = ',')]
    catalog_disable: Vec<String>,

    /// Say where a catalog entry's controller runs, which also switches it on. May be repeated
    #[arg(long, env = "DRIFTLOCK_CATALOG_NAMESPACE", value_name = "ENTRY=NAMESPACE")]
    #[arg(value_delimiter = ',')]
    catalog_namespace: Vec<String>,
}

/// Apart from the rest, since `fix --unmanaged` means something else.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Policy")]
pub struct UnmanagedArg {
    /// Objects that people create beside Argo CD's: ignore, record or judge
    #[arg(long, env = "DRIFTLOCK_UNMANAGED", value_name = "ACTION")]
    #[arg(default_value_t = UnmanagedAction::default())]
    pub unmanaged: UnmanagedAction,
}

impl PolicyArgs {
    pub fn settings(&self, installation: &Installation) -> anyhow::Result<Settings> {
        // A variable that is set and empty gives one empty item.
        let given =
            |list: &[String]| Vec::from_iter(list.iter().filter(|it| !it.is_empty()).cloned());
        let moves =
            given(&self.catalog_namespace).into_iter().map(|text| match text.split_once('=') {
                Some((entry, namespace)) => Ok((entry.to_owned(), namespace.to_owned())),
                None => {
                    anyhow::bail!("--catalog-namespace takes ENTRY=NAMESPACE, not {text:?}")
                }
            });
        let switches = Switches {
            enable: given(&self.catalog_enable),
            disable: given(&self.catalog_disable),
            moves: moves.collect::<Result<_, _>>()?,
        };
        Ok(Settings {
            default_mode: self.default_mode,
            leftovers: self.leftovers,
            controllers: self.controllers,
            // The commands that have `UnmanagedArg` read that flag themselves.
            unmanaged: UnmanagedAction::default(),
            max_exception: self.max_exception,
            catalog: Catalog::new(&installation.namespaces(), &switches)?,
        })
    }
}
