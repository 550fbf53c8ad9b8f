//! The image and the chart under a real kubelet, reached through their Service.
//!
//! It is one story, since each install takes an emulated node a while. Nothing is timed.

mod cluster;
mod disruptions;
mod pods;

use std::thread;

use self::cluster::{NodeCluster, eventually};
use crate::support::repository;

/// No call may pass unjudged, and none may fail only because the node is slow.
const FAIL_CLOSED: [&str; 2] =
    ["--set=webhook.failurePolicy=Fail", "--set=webhook.timeoutSeconds=30"];

#[test]
#[ignore = "needs a cluster with a node: run `make test-node`"]
fn the_guard_lives_on_a_real_node() {
    let cluster = &NodeCluster::from_environment();
    cluster.open_shop();

    install_as_the_readme_says(cluster);
    pods::a_deployments_pod_is_a_program_and_a_jobs_pod_is_judged(cluster);
    a_burst_of_the_largest_reviews_fits_the_memory_limit(cluster);
    disruptions::rolling_restart(cluster);
    disruptions::eviction(cluster);
    disruptions::kill(cluster);
    the_cron_job_writes_its_report(cluster);
    uninstall(cluster);

    println!("the last release");
    let released = ["install", "driftlock", "target/released/charts/driftlock", "-n=driftlock"];
    cluster.helm(&[&released[..], &FAIL_CLOSED].concat()).success();
    cluster.await_guard(&[]);
    eventually("a denial", || cluster.denies("released"));
    disruptions::upgrade(cluster);
    disruptions::rollback(cluster);
    uninstall(cluster);

    install_with_kustomize(cluster);
}

fn has_token(cluster: &NodeCluster) -> bool {
    let validating = cluster.get("default", &["validatingwebhookconfiguration/driftlock"]);
    let path = &validating["webhooks"][0]["clientConfig"]["service"]["path"];
    path.as_str().is_some_and(|it| it.starts_with("/validate/"))
}

/// Waits for a denial of `key`, its record, and a `status` without a problem.
fn await_work(cluster: &NodeCluster, key: &str) {
    eventually("a token", || has_token(cluster));
    eventually("a denial", || cluster.denies(key));
    eventually("its record", || cluster.guard_logs().contains(&format!("data.{key}")));
    eventually("the status", || cluster.driftlock(&["status", "-n=shop"]).succeeded());
    let status = cluster.driftlock(&["status", "-n=shop"]).stdout;
    assert!(status.contains(concat!("reached driftlock ", env!("CARGO_PKG_VERSION"))), "{status}");
    assert!(status.contains("only the API server's reviews are recorded"), "{status}");
}

fn install_as_the_readme_says(cluster: &NodeCluster) {
    println!("the README's install");
    let readme = std::fs::read_to_string(repository("README.md")).unwrap().replace("\\\n", "");
    let line = readme.lines().find_map(|it| it.strip_prefix("helm install ")).unwrap();
    // The nodes have the image under the name that `make image` gives it.
    let line = line.replace("registry.example.com/", "");
    let args = Vec::from_iter(["install"].into_iter().chain(line.split_whitespace()));
    cluster.helm(&args).success();
    await_work(cluster, "first");
    eventually("the history", || disruptions::remembers_the_first_edit(cluster));

    let upgrade = ["upgrade", "driftlock", "charts/driftlock", "-n=driftlock", "--reuse-values"];
    cluster.helm(&[&upgrade[..], &FAIL_CLOSED].concat()).success();
}

/// A review holds the old object and the new, each as large as a ConfigMap can be.
fn a_burst_of_the_largest_reviews_fits_the_memory_limit(cluster: &NodeCluster) {
    println!("a burst of the largest reviews");
    cluster.sync("large", &"x".repeat(1_040_000)).success();
    let refusals = thread::scope(|scope| {
        let edits = [(); 48].map(|()| scope.spawn(|| cluster.add_key("large", "b").failure()));
        edits.map(|it| it.join().unwrap())
    });
    let judged = refusals.iter().filter(|it| it.contains("+ data.b")).count();
    println!("  {judged} of {} were judged in time", refusals.len());
    assert!(judged > 0, "{refusals:#?}");
    eventually("a denial", || cluster.denies("small"));
    for pod in cluster.guard_pods() {
        assert_eq!(pod["spec"]["containers"][0]["resources"]["limits"]["memory"], "512Mi");
        let status = &pod["status"]["containerStatuses"][0];
        assert!(
            status["restartCount"] == 0 && status["state"]["running"].is_object(),
            "{status:#}"
        );
    }
    cluster.kubectl(&["delete", "configmap/large", "-n=shop"]).success();
}

fn the_cron_job_writes_its_report(cluster: &NodeCluster) {
    println!("the scan's CronJob");
    for (kind, scope) in [("Report", "Namespaced"), ("ClusterReport", "Cluster")] {
        cluster.kubectl_on(&["create"], &crate::reports::report_crd(kind, scope)).success();
    }
    let upgrade = ["upgrade", "driftlock", "charts/driftlock", "-n=driftlock", "--reuse-values"];
    let scan = ["--set=scan.enabled=true", "--set=scan.schedule=* * * * *"];
    cluster.helm(&[&upgrade[..], &scan].concat()).success();
    let report =
        || cluster.kubectl(&["get", "reports.openreports.io/driftlock", "-n=shop", "-o=json"]);
    eventually("the Report", || report().succeeded());
    assert!(report().stdout.contains("data.tuned"), "{}", report().stdout);
    eventually("a finished Job", || {
        let jobs = cluster.get("driftlock", &["jobs"]);
        jobs["items"].as_array().unwrap().iter().any(|it| it["status"]["succeeded"] == 1)
    });
}

fn uninstall(cluster: &NodeCluster) {
    cluster.helm(&["uninstall", "driftlock", "-n=driftlock"]).success();
    eventually("syncs without a guard", || cluster.sync("settings", "alone").succeeded());
    eventually("the Pods' end", || cluster.guard_pods().is_empty());
}

fn install_with_kustomize(cluster: &NodeCluster) {
    println!("deploy/ with Kustomize");
    cluster.kubectl(&["apply", "--kustomize=deploy"]).success();
    let namespace = cluster.get("default", &["namespace/driftlock"]);
    assert_eq!(namespace["metadata"]["labels"]["pod-security.kubernetes.io/enforce"], "restricted");
    cluster.await_guard(&[]);
    await_work(cluster, "kustomized");
    cluster.kubectl(&["delete", "--kustomize=deploy"]).success();
    cluster.kubectl(&["delete", "namespace", "shop", "argocd", "--wait=false"]).success();
    let reports = ["reports.openreports.io", "clusterreports.openreports.io"];
    cluster.kubectl(&[&["delete", "crd"][..], &reports].concat()).success();
}
