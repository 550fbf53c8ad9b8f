//! The guard's watches of Argo CD in the cluster: where it runs, its settings and accounts, and its
//! Applications.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tracing::info;

use super::Baselines;
use super::argo_setup::ArgoSetup;
use super::in_cluster::{
    APPLICATIONS, GROUP, PROJECTS, VERSION, read_application, read_config, replace_all,
};
use super::store::Feed;
use crate::argo::traces::{self, PART_OF_ARGOCD};
use crate::argo::{ARGOCD_CM, AppName, Installation};
use crate::cluster::{Health, Key, Update, Watched, Watches};
use crate::json::Json;

/// A destination may be this cluster under another name, which its objects show. New destinations are checked
/// this often, and all of them after `DESTINATION_REFRESH`.
const DESTINATION_PAUSE: Duration = Duration::from_millis(250);
const DESTINATION_REFRESH: Duration = Duration::from_mins(1);

pub struct ArgoWatches {
    pub applications: Arc<Health>,
    pub argocd_cm: Arc<Health>,
    /// Those of the AppProjects and of Argo CD's workloads.
    pub others: [Arc<Health>; 3],
}

/// Called when Argo CD is found in other namespaces than before.
type OnMove = Box<dyn Fn(&Installation) + Send + Sync>;

/// What the watches have seen. Each change works out the installation anew.
struct SetupFollower {
    baselines: Baselines,
    on_move: OnMove,
    applications: OnceLock<Arc<Health>>,
    setup: Mutex<ArgoSetup>,
}

pub(super) fn follow_cluster(
    baselines: &Baselines,
    watches: &Watches,
    on_move: OnMove,
) -> ArgoWatches {
    let follower = Arc::new(SetupFollower {
        baselines: baselines.clone(),
        on_move,
        applications: OnceLock::new(),
        setup: Mutex::default(),
    });
    let home = baselines.config.flags.namespace.as_deref().unwrap_or_default();
    let configs = Watched::in_namespace("", "v1", home, "configmaps").named(ARGOCD_CM);
    let argocd_cm = follower.follow(
        watches,
        configs,
        |it| Some(read_config(it)),
        |it| it.configs.get_or_insert_default(),
    );
    let workloads =
        |plural| Watched::in_namespace("apps", "v1", home, plural).labelled(PART_OF_ARGOCD);
    let others = [
        follower.follow(
            watches,
            Watched::custom(GROUP, VERSION, PROJECTS),
            |it| Some(traces::impersonated(it)),
            |it| &mut it.projects,
        ),
        follower.follow(watches, workloads("statefulsets"), traces::component, |it| {
            &mut it.stateful_sets
        }),
        follower
            .follow(watches, workloads("deployments"), traces::component, |it| &mut it.deployments),
    ];
    let (reader, this) = (Arc::clone(&follower), baselines.clone());
    let read = move |object: Json<'_>| {
        let application = read_application(object)?;
        if !reader.setup.lock().with_applications.contains(application.home()) {
            reader.change(|setup| setup.with_applications.extend([application.home().to_owned()]));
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
    follower.applications.get_or_init(|| Arc::clone(&applications));
    tokio::spawn(follow_destinations(baselines.clone(), Arc::clone(&applications)));
    ArgoWatches { applications, argocd_cm, others }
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

impl SetupFollower {
    fn follow<T: Send + 'static>(
        self: &Arc<Self>,
        watches: &Watches,
        watched: Watched,
        read: fn(Json<'_>) -> Option<T>,
        objects: fn(&mut ArgoSetup) -> &mut BTreeMap<Key, T>,
    ) -> Arc<Health> {
        let this = Arc::clone(self);
        watches.follow(watched, read, move |update| {
            this.change(|setup| update.apply_to(objects(setup)));
        })
    }

    fn change(&self, change: impl FnOnce(&mut ArgoSetup)) {
        let mut setup = self.setup.lock();
        change(&mut setup);
        let before = setup.store_in(&self.baselines);
        let found = self.baselines.installation();
        if before.namespaces() != found.namespaces() {
            info!(namespaces = found.namespaces().join(", "), "found Argo CD");
            (self.on_move)(&found);
            // Argo CD's namespaces decide which Applications count and what they are called.
            self.applications.get().inspect(|it| it.relist());
        }
    }
}
