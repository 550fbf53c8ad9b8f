//! Finds the workloads behind a field manager's name, and asks whether one has a controller's rights.
//!
//! A controller is a long-running workload, such as an operator, whose RBAC rights show that it is meant to
//! write an object. Its fields are not drift. A live object shows only its field managers' names, so those
//! are matched with the names, images and commands of workloads.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use kube::Client;
use tokio::sync::OnceCell;
use tokio::time::Instant;

use crate::cluster::api::{self, ApiError};
use crate::cluster::{AccessReviews, Account, Lookups, Pages, Written};
use crate::json::Json;
use crate::judge::author::{Workload, is_deployed_by_argo, is_interface};

const TIMEOUT: Duration = Duration::from_mins(1);

/// A resource that runs Pods: its API group, its name, and where its objects have their Pod spec.
type Workloads = (&'static str, &'static str, &'static [&'static str]);

const TEMPLATE: &[&str] = &["spec", "template", "spec"];
const TEMPLATED: &[Workloads] = &[
    ("apps", "deployments", TEMPLATE),
    ("apps", "statefulsets", TEMPLATE),
    ("apps", "daemonsets", TEMPLATE),
    ("batch", "cronjobs", &["spec", "jobTemplate", "spec", "template", "spec"]),
    ("batch", "jobs", TEMPLATE),
];
/// There are many of these, so they are listed only for a name that the others do not explain.
const PODS: &[Workloads] = &[("", "pods", &["spec"])];

/// The namespaces and names of service accounts, by each name that their workloads go by, in lower case.
type Accounts = HashMap<String, BTreeSet<(String, String)>>;

pub struct Controllers {
    client: Client,
    access: AccessReviews,
    /// Those of `TEMPLATED` and those of `PODS`, each listed when first needed.
    accounts: [OnceCell<Result<Accounts, ApiError>>; 2],
}

impl Controllers {
    pub fn new(client: Client) -> Self {
        Self {
            access: AccessReviews::new(Lookups::new(client.clone())),
            client,
            accounts: Default::default(),
        }
    }

    /// Whether `manager` is a controller of the object `written`. False also where that cannot be found out,
    /// and then `failure` says why.
    pub async fn includes(&self, manager: &str, written: Written<'_>) -> bool {
        for (cell, workloads) in self.accounts.iter().zip([TEMPLATED, PODS]) {
            let Ok(accounts) = cell.get_or_init(|| self.list(workloads)).await else {
                return false;
            };
            for (namespace, name) in accounts.get(&manager.to_lowercase()).into_iter().flatten() {
                let user = &format!("system:serviceaccount:{namespace}:{name}");
                let groups =
                    &["authenticated", "serviceaccounts", &format!("serviceaccounts:{namespace}")]
                        .map(|it| format!("system:{it}"));
                match self
                    .access
                    .is_controller(Account { user, groups }, written, Instant::now() + TIMEOUT)
                    .await
                {
                    Ok(false) => {}
                    answer => return answer.is_ok(),
                }
            }
        }
        false
    }

    pub fn failure(&self) -> Option<ApiError> {
        let mut lists = self.accounts.iter().filter_map(OnceCell::get);
        lists.find_map(|it| it.as_ref().err().cloned()).or_else(|| self.access.failure())
    }

    async fn list(&self, workloads: &[Workloads]) -> Result<Accounts, ApiError> {
        let mut accounts = Accounts::new();
        for (group, plural, pod) in workloads {
            let pages =
                Pages::new(&self.client, &api::collection(group, "v1", "", plural), &[], api::JSON);
            pages.collect(|workload| add(&mut accounts, workload, plural, pod)).await?;
        }
        Ok(accounts)
    }
}

fn add(accounts: &mut Accounts, workload: Json<'_>, plural: &str, pod: &[&str]) {
    let Some(pod) = workload.at(pod) else { return };
    let account = pod.str_at(&["serviceAccountName"]).unwrap_or("default".into());
    // An interface, such as Jenkins or a dashboard, writes for people and is never a controller.
    if is_interface(&account) || !is_program(workload, plural) {
        return;
    }
    let namespace = workload.str_at(&["metadata", "namespace"]).unwrap_or_default();
    let programs = pod.items_of("containers").flat_map(|container| {
        [container.str_at(&["image"]), container.items_of("command").next().and_then(Json::as_str)]
    });
    for name in programs.chain([workload.str_at(&["metadata", "name"])]).flatten() {
        let users = accounts.entry(base_name(&name).to_lowercase()).or_default();
        users.insert((namespace.to_string(), account.to_string()));
    }
}

/// Whether the Pods of `workload` are long-running or a Job's that Argo CD deployed. Others may be running a
/// person's commands.
fn is_program(workload: Json<'_>, plural: &str) -> bool {
    match plural {
        "pods" => Workload::owning(workload) == Workload::Lasting,
        "jobs" | "cronjobs" => is_deployed_by_argo(workload),
        _ => true,
    }
}

/// `manager`, of `/bin/manager` and of `example.com/team/manager:v1@sha256:...`.
fn base_name(path: &str) -> &str {
    let last = path.rsplit('/').next().unwrap_or(path);
    last.split([':', '@']).next().unwrap_or(last)
}
