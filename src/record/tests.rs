use std::convert::Infallible;
use std::sync::mpsc;

use http_body_util::BodyExt;
use serde_json::{Value, json};

use super::*;
use crate::admission::Review;
use crate::argo::{AppName, Provenance, Source};
use crate::compare::{Change, Visibility};
use crate::json::text::is_unprintable;
use crate::judge::Decision;
use crate::object::{ObjectRef, Path};
use crate::policy::Mode;

const HOSTILE: &str = "eve\"\n\u{1b}[2J\u{9b}\u{7f}\u{202e}";

/// A stdout that takes nothing until its gate's sender is dropped.
struct Pipe {
    gate: mpsc::Receiver<()>,
    written: Arc<Mutex<Vec<u8>>>,
}

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let _ = self.gate.recv();
        self.written.lock().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Bench {
    recorder: Recorder,
    gate: Option<mpsc::Sender<()>>,
    written: Arc<Mutex<Vec<u8>>>,
}

impl Bench {
    fn new(client: Option<kube::Client>) -> Self {
        let (sender, gate) = mpsc::channel();
        let written = Arc::<Mutex<Vec<u8>>>::default();
        let pipe = Pipe { gate, written: Arc::clone(&written) };
        let recorder = Recorder::start("eu-1".into(), pipe, client, Arc::default()).unwrap();
        Self { recorder, gate: Some(sender), written }
    }

    /// Records a denial of `user`'s new `key` in the ConfigMap `name`, so many `times`.
    fn deny(&self, user: &str, name: &str, key: &str, dry_run: bool, times: usize) {
        let body =
            json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
                "uid": "r-1", "kind": {"group": "", "version": "v1", "kind": "ConfigMap"},
                "operation": "UPDATE", "userInfo": {"username": user}, "dryRun": dry_run,
                "options": {"fieldManager": "kubectl-edit"},
            }})
            .to_string();
        let review = Review::parse(body.as_bytes()).unwrap();
        let request = review.request().unwrap();
        let subject = Subject {
            object: ObjectRef {
                api_version: "v1".into(),
                kind: "ConfigMap".into(),
                namespace: "shop".into(),
                name: name.into(),
            },
            uid: format!("uid-{name}"),
            application: AppName::new("shop"),
            policy_namespace: "shop".into(),
            mark_label: None,
            is_compared: true,
        };
        let path = Path::of_fields(&["data", key]);
        let verdict = Verdict {
            author: None,
            decision: Decision::Denied,
            mode: Mode::Enforce,
            policy: Some("ClusterDriftPolicy/prod".into()),
            baseline: Provenance {
                revisions: vec!["5c65e81".into()],
                ..Provenance::unversioned(Source::Argocd)
            },
            findings: vec![Finding::new(path, Change::Added, Visibility::Hidden)],
            decisions: vec![Decision::Denied],
            decisive: 1,
            exception: None,
            excepted: Vec::new(),
            notes: Vec::new(),
        };
        let now = "2027-01-05T17:02:11.5Z".parse().unwrap();
        for _ in 0..times {
            self.recorder.record(&request, &subject, &verdict, now);
        }
    }

    /// Returns how many verdicts reached no Event.
    async fn close_events(&self, limit: Duration) -> u64 {
        self.recorder.events.as_ref().unwrap().close(limit).await;
        self.recorder.metrics.dropped_events.get()
    }

    async fn finish(&mut self) -> String {
        self.gate = None;
        self.recorder.log.close(Duration::from_mins(1)).await;
        String::from_utf8(self.written.lock().clone()).unwrap()
    }
}

type Calls = Arc<Mutex<Vec<(http::Method, Value)>>>;

/// An API server that answers every call with `status`, after `delay`.
fn api_server(status: u16, delay: Duration) -> (kube::Client, Calls) {
    let calls = Calls::default();
    let seen = Arc::clone(&calls);
    let service = tower::service_fn(move |request: http::Request<kube::client::Body>| {
        let seen = Arc::clone(&seen);
        async move {
            let (head, body) = request.into_parts();
            let body = body.collect().await.unwrap().to_bytes();
            seen.lock().push((head.method, serde_json::from_slice(&body).unwrap()));
            tokio::time::sleep(delay).await;
            let answer = kube::client::Body::from(br#"{"metadata":{"name":"e"}}"#.to_vec());
            Ok::<_, Infallible>(http::Response::builder().status(status).body(answer).unwrap())
        }
    });
    (kube::Client::new(service, "default"), calls)
}

#[tokio::test]
async fn a_record_has_the_documented_keys() {
    let mut bench = Bench::new(None);
    bench.deny("alice@example.com", "web", "debug", false, 1);
    let expected = concat!(
        r#"{"schemaVersion":1,"time":"2027-01-05T17:02:11Z","cluster":"eu-1","decision":"denied","#,
        r#""mode":"enforce","policy":"ClusterDriftPolicy/prod","dryRun":false,"requestUid":"r-1","#,
        r#""user":"alice@example.com","manager":"kubectl-edit","operation":"UPDATE","#,
        r#""application":"shop","object":{"apiVersion":"v1","kind":"ConfigMap","namespace":"shop","#,
        r#""name":"web"},"baseline":{"source":"argocd","revisions":["5c65e81"]},"#,
        r#""findings":[{"path":"data.debug","change":"added","visibility":"hidden","severity":"medium"}]}"#,
        "\n",
    );
    assert_eq!(bench.finish().await, expected);
}

#[tokio::test]
async fn hostile_text_stays_one_printable_line() {
    let mut bench = Bench::new(None);
    bench.deny(HOSTILE, "web", HOSTILE, false, 1);
    let line = bench.finish().await;
    assert!(!line.trim_end().contains(is_unprintable), "{line:?}");
    let record: Value = serde_json::from_str(&line).unwrap();
    assert_eq!(record["user"], HOSTILE);
    let path: Path = record["findings"][0]["path"].as_str().unwrap().parse().unwrap();
    assert_eq!(path, Path::of_fields(&["data", HOSTILE]));
}

#[tokio::test]
async fn a_blocked_stdout_blocks_nobody_and_every_record_is_written_or_counted() {
    let mut bench = Bench::new(None);
    let user = "u".repeat(10_000);
    let total = 3 * log::CAPACITY / user.len();
    bench.deny(&user, "web", "debug", false, total);
    let written = bench.finish().await.lines().count();
    let dropped = usize::try_from(bench.recorder.metrics.dropped_records.get()).unwrap();
    assert!(written > 0 && dropped > 0, "{written} written, {dropped} dropped");
    assert_eq!(written + dropped, total);
}

#[tokio::test]
async fn a_shutdown_gives_up_on_a_blocked_stdout_and_counts_the_loss() {
    let bench = Bench::new(None);
    bench.deny("alice", "web", "debug", false, 7);
    bench.recorder.log.close(Duration::from_millis(50)).await;
    assert_eq!(bench.recorder.metrics.dropped_records.get(), 7);
}

#[tokio::test]
async fn repeats_share_an_event_and_dry_runs_have_none() {
    let (client, calls) = api_server(200, Duration::ZERO);
    let bench = Bench::new(Some(client));
    bench.deny("carol", "web", "debug", true, 1);
    bench.deny("alice", "web", "debug", false, 1);
    while calls.lock().is_empty() {
        tokio::task::yield_now().await;
    }
    bench.deny("alice", "web", "debug", false, 99);
    bench.deny(HOSTILE, "web", "debug", false, 1);
    bench.close_events(Duration::from_mins(1)).await;

    let calls = calls.lock();
    let [(_, first), (_, other), (method, repeat)] = &calls[..] else {
        panic!("{calls:?}");
    };
    let note = "Denied an edit by alice (application shop, Git 5c65e81): + data.debug";
    assert_eq!(first["note"], note);
    assert_eq!(first["regarding"]["uid"], "uid-web");
    let escaped = r#"by eve"\n\u001b[2J\u009b\u007f\u202e ("#;
    assert!(other["note"].as_str().unwrap().contains(escaped), "{other}");
    assert_eq!((method, &repeat["series"]["count"]), (&http::Method::PATCH, &json!(100)));
}

#[tokio::test]
async fn events_are_rate_limited_and_the_rest_is_counted() {
    let (client, calls) = api_server(200, Duration::ZERO);
    let bench = Bench::new(Some(client));
    for index in 0..100 {
        bench.deny("alice", "busy", &format!("key-{index}"), false, 1);
    }
    assert_eq!(bench.recorder.metrics.dropped_events.get(), 75);
    for index in 0..3000 {
        bench.deny("alice", &format!("web-{index}"), "debug", false, 1);
    }
    let start = std::time::Instant::now();
    let dropped = bench.close_events(Duration::from_secs(1)).await;
    let made = calls.lock().len() as u64;
    assert!(made <= 27 + 5 * (start.elapsed().as_secs() + 1), "{made} calls");
    // A call that is under way at the deadline counts as dropped, and may yet arrive.
    assert!((3100..=3101).contains(&(made + dropped)), "{made} and {dropped}");
}

#[tokio::test]
async fn what_a_slow_or_refusing_api_server_loses_is_counted() {
    for (status, delay) in [(403, Duration::ZERO), (200, Duration::from_hours(1))] {
        let bench = Bench::new(Some(api_server(status, delay).0));
        bench.deny("alice", "web", "debug", false, 3);
        assert_eq!(bench.close_events(Duration::from_millis(300)).await, 3, "{status}");
    }
}

#[tokio::test]
async fn no_label_holds_a_name() {
    let bench = Bench::new(None);
    bench.deny("alice", "web", "debug", false, 1);
    bench.deny("bob", "api", "trace", false, 1);
    let metrics = &bench.recorder.metrics;
    metrics.count_request(Webhook::Validate, Outcome::Denied, Duration::from_micros(80));
    let text = metrics.encode();
    for line in [
        r#"driftlock_decisions_total{decision="denied",mode="enforce",visibility="hidden",baseline="argocd",dry_run="false"} 2"#,
        r#"driftlock_requests_total{webhook="validate",outcome="denied"} 1"#,
        r#"driftlock_request_duration_seconds_count{webhook="validate"} 1"#,
        "driftlock_dropped_records_total 0",
    ] {
        assert!(text.lines().any(|it| it == line), "{line} is not in\n{text}");
    }
}
