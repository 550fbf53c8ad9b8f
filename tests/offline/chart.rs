//! What can be said of the chart without a cluster.

use std::process::Command;

use serde_json::Value;

use crate::support::{Output, Scratch, driftlock, helm_template, manifests, repository, run, tool};

const EVERY_OPTION: [&str; 23] = [
    "argocd.url=https://argocd.example.com",
    "argocd.tokenSecret.name=token",
    "argocd.caSecret.name=ca",
    "argocd.cluster=eu-1",
    "argocd.users={hub-*}",
    "argocd.installationId=a",
    "argocd.trackingMethod=label",
    "catalog.disable={all}",
    "clusterName=eu-1",
    "denialHelp=Ask: \"us\"",
    "git.enabled=true",
    "git.readRepositorySecrets=true",
    "hostNetwork=true",
    "ipv6=true",
    "monitoring.alerts.enabled=true",
    "monitoring.dashboard.enabled=true",
    "monitoring.serviceMonitor.enabled=true",
    "networkPolicy.enabled=true",
    "scan.enabled=true",
    "tls.source=cert-manager",
    "tls.clientCaSecret.name=clients",
    "tls.clientNames={api-server}",
    "webhook.annotations.a=b",
];

fn helm(args: &[&str]) -> Output {
    run(Command::new(tool("helm")).args(args).current_dir(repository("")))
}

#[test]
fn the_plain_manifests_are_the_charts() {
    let rendered =
        helm(&["template", "driftlock", "charts/driftlock", "--namespace=driftlock"]).success();
    let file = repository("deploy/driftlock.yaml");
    if std::env::var_os("DRIFTLOCK_REGENERATE").is_some() {
        std::fs::write(
            &file,
            format!("# Generated from the chart by `make manifests`.\n{rendered}"),
        )
        .unwrap();
    }
    let rendered = manifests::from_yaml(&rendered);
    let committed = manifests::from_yaml(&std::fs::read_to_string(file).unwrap());
    assert!(committed == rendered, "deploy/driftlock.yaml is stale: run `make manifests`");
    let built =
        run(Command::new(tool("kustomize")).arg("build").arg(repository("deploy"))).success();
    assert_eq!(manifests::from_yaml(&built).len(), rendered.len() + 1);
}

#[test]
fn it_renders_the_same_every_time_and_passes_lint() {
    for values in [&[][..], &EVERY_OPTION] {
        assert!(helm_template(values) == helm_template(values));
        let mut lint = vec!["lint", "--strict", "charts/driftlock"];
        lint.extend(values.iter().flat_map(|value| ["--set", value]));
        helm(&lint).success();
    }
}

#[test]
fn the_program_takes_every_flag_that_the_chart_can_give_it() {
    let objects = helm_template(&EVERY_OPTION);
    let deployment = objects.iter().find(|it| it["kind"] == "Deployment").unwrap();
    let args = deployment["spec"]["template"]["spec"]["containers"][0]["args"].as_array().unwrap();
    let args: Vec<_> = args.iter().filter_map(Value::as_str).collect();
    assert!(args.contains(&"--denial-help=Ask: \"us\""));
    assert!(args.contains(&"--listen=[::]:10250"));
    let stderr = run(&mut driftlock(&args)).exits(2).stderr;
    assert!(stderr.contains("no cluster is configured"), "{stderr}");
}

#[test]
fn a_tag_of_digits_stays_as_it_was_written() {
    let folder = Scratch::new();
    let values = folder.write("values.yaml", "image: {repository: driftlock, tag: 20270105}");
    let rendered = helm(&["template", "charts/driftlock", "--values", &values]).success();
    assert!(rendered.contains("driftlock:20270105"));
}

#[test]
fn bad_values_are_refused_by_name() {
    for (value, cause) in [
        ("defaultMode=strict", "defaultMode"),
        ("replicas=3", "replicas"),
        ("webhook.timeoutSeconds=60", "timeoutSeconds"),
        ("tls.source=secret", "tls.source=secret needs"),
        ("argocd.url=https://argocd.example.com", "argocd.tokenSecret.name"),
    ] {
        let stderr = helm(&["template", "charts/driftlock", "--set", value]).failure();
        assert!(stderr.contains(cause), "{value}: {stderr}");
    }
}

#[test]
fn the_program_works_as_a_kubectl_plugin() {
    let folder = Scratch::new();
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_driftlock"), folder.join("kubectl-driftlock"))
        .unwrap();
    let mut kubectl = Command::new(tool("kubectl"));
    let version =
        run(kubectl.args(["driftlock", "--version"]).env("PATH", folder.path())).success();
    assert_eq!(version, format!("driftlock {}\n", env!("CARGO_PKG_VERSION")));
    let chart = std::fs::read_to_string(repository("charts/driftlock/Chart.yaml")).unwrap();
    assert_eq!(manifests::from_yaml(&chart)[0]["appVersion"], env!("CARGO_PKG_VERSION"));
}
