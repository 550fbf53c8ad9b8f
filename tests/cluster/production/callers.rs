//! Whoever can connect gets a verdict, and only the API server leaves a trace.

use serde_json::Value;

use super::release::{CONFIGURATIONS, FAIL_CLOSED, Release, Replica, is_denial};
use crate::serve::review;
use crate::support::{Reply, manifests, wait_for, wait_until};

fn registered_path(release: &Release) -> Option<String> {
    let validating = release.cluster.get(&format!("{}/driftlock", CONFIGURATIONS[0])).success();
    Some(validating["webhooks"][0]["clientConfig"]["service"]["path"].as_str()?.to_owned())
}

/// Posts the review of an edit that nobody has made: Alice sets a variable.
fn forge(release: &Release, replica: &Replica, path: &str, variable: &str) -> Value {
    let old = release.cluster.get(&release.web).success();
    let dry_run = format!("{}?dryRun=All", release.web);
    let new =
        release.alice.strategic_patch(&dry_run, &manifests::set_env("excused", "1")).success();
    let body = review(&old, &new)
        .replace("excused", variable)
        .replace("\"alice\"", "\"alice@example.com\"");
    let client = reqwest::Client::builder().no_proxy().tls_danger_accept_invalid_certs(true);
    let request = client.build().unwrap().post(format!("https://127.0.0.1:{}{path}", replica.port));
    Reply::to(request.body(body)).success()["response"].take()
}

#[test]
fn a_made_up_review_gets_its_verdict_and_leaves_no_trace() {
    let release = Release::behind_service(&FAIL_CLOSED);
    let Release { cluster, alice, app, .. } = &release;
    release.set_mode("enforce");
    let replica = release.start(&[]);
    release.await_denial();
    let first = wait_for("a token", || registered_path(&release));
    let allow = ["allow", "deployment/web", "-n", &app.namespace, "--reason=INC-7"];
    alice.driftlock(&[&allow[..], &["--path=**.env[name=excused]"]].concat()).success();
    let strangers = || {
        let metrics = replica.get("/metrics").text;
        !metrics.contains("driftlock_unknown_caller_requests_total 0")
    };
    wait_until("the end of the path without a token", || {
        forge(&release, &replica, "/", "early");
        strangers()
    });
    assert_eq!(forge(&release, &replica, "/", "excused")["allowed"], true);

    let guess = format!("{}x", &first[..first.len() - 1]);
    for path in ["/", "/validate", guess.as_str()] {
        let response = forge(&release, &replica, path, "framed");
        assert!(
            response["status"]["message"].to_string().contains("env[name=framed]"),
            "{response}"
        );
    }
    for path in ["/mutate", "/unmanaged", "/unmanaged/guess"] {
        forge(&release, &replica, path, "framed");
    }

    // A real edit comes last, so all that was to be written has been.
    alice.strategic_patch(&release.web, &manifests::set_env("REAL", "1")).denial();
    let kinds = "drifthistories,driftexceptions,events";
    let stored = wait_for("the real edit in the history and the Events", || {
        let all = cluster.kubectl(&["get", kinds, "-A", "-o=json"]).json();
        let items = all["items"].as_array().unwrap();
        let has_it = |kind: &str| {
            items.iter().any(|it| it["kind"] == kind && it.to_string().contains("name=REAL"))
        };
        (has_it("DriftHistory") && has_it("Event")).then_some(all)
    });
    wait_until("its record", || replica.process.stdout().contains("name=REAL"));
    assert!(!format!("{stored}{}", replica.process.stdout()).contains("framed"));
    let exception = cluster.kubectl(&["get", "driftexceptions", "-A", "-o=json"]).json();
    assert_eq!(exception["items"][0]["status"]["edits"], Value::Null);
    let status = cluster.driftlock(&["status", "-n", &app.namespace]).stdout;
    assert!(status.contains("only the API server's reviews are recorded"), "{status}");

    // The same forgery is believed with the token, and a new replica ends that token.
    forge(&release, &replica, &first, "insider");
    wait_until("its record", || replica.process.stdout().contains("insider"));
    let second = release.start(&[]);
    wait_until("a new token", || {
        assert!(is_denial(&release.try_hidden_edit()));
        registered_path(&release).is_some_and(|it| it != first)
    });
    let token = first.rsplit('/').next().unwrap();
    assert!(!format!("{}{}", replica.process.stderr(), second.process.stderr()).contains(token));
}
