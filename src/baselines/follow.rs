//! Follows Argo CD in the cluster: where it runs, its settings and accounts, and its Applications.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tracing::info;

use super::Baselines;
use super::in_cluster::{
    APPLICATIONS, GROUP, PROJECTS, VERSION, read_application, read_config, replace_all,
};
use super::store::Feed;
use crate::argo::traces::{self, PART_OF_ARGOCD, Settings, Traces};
use crate::argo::{ARGOCD_CM, AppName, Identity, IgnoreRules, Installation};
use crate::cluster::{Health, Key, Update, Watched, Watches};
use crate::json::Json;

/// Between two looks for the objects of a new destination, and of all destinations.
const DESTINATION_PAUSE: Duration = Duration::from_millis(250);
const DESTINATION_REFRESH: Duration = Duration::from_mins(1);

pub struct Followed {
    pub applications: Arc<Health>,
    pub argocd_cm: Arc<Health>,
    /// Those of the AppProjects and of Argo CD's workloads.
    pub others: [Arc<Health>; 3],
    pub since: Instant,
}

type OnMove = Box<dyn Fn(&Installation) + Send + Sync>;

/// What the watches have seen. Each change works out the installation anew.
struct Finder {
    baselines: Baselines,
    on_move: OnMove,
    applications: OnceLock<Arc<Health>>,
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    /// `None` until they have been listed.
    configs: Option<BTreeMap<Key, (Settings, IgnoreRules)>>,
    projects: BTreeMap<Key, Vec<String>>,
    stateful_sets: BTreeMap<Key, (Identity, String)>,
    deployments: BTreeMap<Key, (Identity, String)>,
    with_applications: BTreeSet<String>,
}

pub(super) fn follow_cluster(
    baselines: &Baselines,
    watches: &Watches,
    on_move: OnMove,
) -> Followed {
    let finder = Arc::new(Finder {
        baselines: baselines.clone(),
        on_move,
        applications: OnceLock::new(),
        seen: Mutex::default(),
    });
    let home = baselines.config.flags.namespace.as_deref().unwrap_or_default();
    let configs = Watched::in_namespace("", "v1", home, "configmaps").named(ARGOCD_CM);
    let argocd_cm = finder.follow(
        watches,
        configs,
        |it| Some(read_config(it)),
        |it| it.configs.get_or_insert_default(),
    );
    let workloads =
        |plural| Watched::in_namespace("apps", "v1", home, plural).labelled(PART_OF_ARGOCD);
    let others = [
        finder.follow(
            watches,
            Watched::custom(GROUP, VERSION, PROJECTS),
            |it| Some(traces::impersonated(it)),
            |it| &mut it.projects,
        ),
        finder.follow(watches, workloads("statefulsets"), traces::component, |it| {
            &mut it.stateful_sets
        }),
        finder
            .follow(watches, workloads("deployments"), traces::component, |it| &mut it.deployments),
    ];
    let (reader, this) = (Arc::clone(&finder), baselines.clone());
    let read = move |object: Json<'_>| {
        let application = read_application(object)?;
        if !reader.seen.lock().with_applications.contains(application.home()) {
            reader.change(|seen| seen.with_applications.extend([application.home().to_owned()]));
        }
        reader.baselines.known(&application)
    };
    let applications = watches.follow(
        Watched::custom(GROUP, VERSION, APPLICATIONS).page_size(100),
        read,
        move |update| match update {
            Update::Listed(all) => replace_all(&this, all.into_values()),
            Update::Applied(_, known) => this.store.apply(Feed::Cluster, known),
            Update::Deleted(key) => {
                let name =
                    AppName::qualified(&key.namespace, &key.name, &this.installation().namespace);
                this.destinations.forget(&name);
                this.store.remove(Feed::Cluster, &name);
            }
        },
    );
    finder.applications.get_or_init(|| Arc::clone(&applications));
    tokio::spawn(follow_destinations(baselines.clone(), Arc::clone(&applications)));
    Followed { applications, argocd_cm, others, since: Instant::now() }
}

async fn follow_destinations(baselines: Baselines, applications: Arc<Health>) {
    let mut checked_all_at = Instant::now();
    loop {
        tokio::time::sleep(DESTINATION_PAUSE).await;
        if checked_all_at.elapsed() > DESTINATION_REFRESH {
            baselines.destinations.check_all_next();
            checked_all_at = Instant::now();
        }
        if baselines.check_destinations().await {
            info!("the names of this cluster among Argo CD's destinations have changed");
            applications.relist();
        }
    }
}

impl Finder {
    fn follow<T: Send + 'static>(
        self: &Arc<Self>,
        watches: &Watches,
        watched: Watched,
        read: fn(Json<'_>) -> Option<T>,
        objects: fn(&mut Seen) -> &mut BTreeMap<Key, T>,
    ) -> Arc<Health> {
        let this = Arc::clone(self);
        watches
            .follow(watched, read, move |update| this.change(|seen| update.apply_to(objects(seen))))
    }

    fn change(&self, change: impl FnOnce(&mut Seen)) {
        let (mut seen, baselines) = (self.seen.lock(), &self.baselines);
        change(&mut seen);
        let found = Arc::new(seen.traces().installation(&baselines.config.flags));
        if let Some(configs) = &seen.configs {
            let ours = configs.iter().filter(|(key, _)| found.instance(&key.namespace).is_some());
            baselines.store.set_rules_from_cluster(
                ours.map(|(key, (_, rules))| (key.namespace.clone(), rules.clone())).collect(),
            );
        }
        let before = baselines.installation.swap(Arc::clone(&found));
        if before.namespaces() != found.namespaces() {
            info!(namespaces = found.namespaces().join(", "), "found Argo CD");
            (self.on_move)(&found);
            // Which Applications are ours, and what they are called, has changed.
            self.applications.get().inspect(|it| it.relist());
        }
    }
}

impl Seen {
    fn traces(&self) -> Traces {
        let mut traces =
            Traces { with_applications: self.with_applications.clone(), ..Traces::default() };
        for (key, (settings, _)) in self.configs.iter().flatten() {
            traces.settings.insert(key.namespace.clone(), settings.clone());
        }
        for (key, accounts) in &self.projects {
            traces.projects.entry(key.namespace.clone()).or_default().extend_from_slice(accounts);
        }
        for (key, component) in self.stateful_sets.iter().chain(&self.deployments) {
            traces.components.entry(key.namespace.clone()).or_default().push(component.clone());
        }
        traces
    }
}
