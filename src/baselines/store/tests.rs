use serde_json::{Value, json};

use super::*;
use crate::baselines::Config;
use crate::baselines::rendered::Rendered;
use crate::render::Manifests;

const REFRESH: Duration = Duration::from_mins(5);

fn shop() -> AppName {
    AppName::new("shop")
}

fn settings() -> ObjectRef {
    object("v1", "ConfigMap", "shop", "settings")
}

fn object(api_version: &str, kind: &str, namespace: &str, name: &str) -> ObjectRef {
    let object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"namespace": namespace, "name": name}});
    ObjectRef::of(crate::json::Document::parse(object.to_string().as_str()).unwrap().root())
}

/// An Application whose commits are each one digit, repeated.
fn application(version: u32, target: char, synced: char) -> Value {
    let commit = |digit: char| digit.to_string().repeat(40);
    json!({
        "metadata": {"name": "shop", "namespace": "argocd", "resourceVersion": version.to_string()},
        "spec": {
            "source": {"repoURL": "https://git.example.com/apps", "targetRevision": "main"},
            "destination": {"name": "in-cluster", "namespace": "shop"},
        },
        "status": {
            "sync": {"revision": commit(target)},
            "history": [{"revision": commit(synced)}],
            "resources": [{"kind": "ConfigMap", "namespace": "shop", "name": "settings"}],
        },
    })
}

fn tell(store: &Store, feed: Feed, application: &Value) {
    let application = serde_json::from_value(application.clone()).unwrap();
    let config = Config::default();
    store.apply(
        feed,
        KnownApplication::new(
            &application,
            config.is_this_cluster(&application.spec.destination),
            &config,
            &Installation::default(),
        )
        .unwrap(),
    );
}

/// What a source gives: `settings` holds the commit's digit, and a cluster-scoped role never changes.
fn fetched(job: &Job) -> Fetched {
    let render = |snapshot: &crate::argo::Snapshot| {
        let digit = &snapshot.revisions()[0][..1];
        let objects = [
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}, "data": {"at": digit}}),
            json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "reader"}}),
        ];
        let texts = objects.iter().map(Value::to_string).collect();
        let manifests = Manifests::new(snapshot.clone(), texts).unwrap();
        Arc::new(Rendered::new(manifests, 0, &job.held).unwrap())
    };
    let synced = job.plan.synced.as_ref();
    Fetched {
        target: render(&job.plan.target),
        synced: Ok(synced.filter(|it| **it != job.plan.target).map(render)),
        is_lasting: true,
    }
}

fn fetch(store: &Store) {
    let job = store.start(&shop()).unwrap();
    store.finish(&job, Ok(fetched(&job)), REFRESH);
}

fn fail(store: &Store, error: Error) {
    store.finish(&store.start(&shop()).unwrap(), Err(error), REFRESH);
}

fn store_at(feed: Feed, target: char, synced: char) -> Store {
    let store = Store::new(Source::Argocd);
    tell(&store, feed, &application(1, target, synced));
    fetch(&store);
    store
}

/// The digits of the target and of the last sync that `settings` is judged by.
fn held(store: &Store) -> String {
    let Some(desired) = store.desired(&shop(), &settings()) else {
        return "nothing".to_owned();
    };
    let digit = |text: &String| {
        let manifest: Value = serde_json::from_str(text).unwrap();
        manifest["data"]["at"].as_str().unwrap().to_owned()
    };
    let digits = desired.target.iter().chain(&desired.synced).map(digit);
    let stale = desired.provenance.stale.then(|| "stale".to_owned());
    digits.chain(stale).collect::<Vec<_>>().join(" ")
}

#[test]
fn the_target_and_the_last_sync_are_kept_apart_where_they_differ() {
    let store = store_at(Feed::Cluster, '2', '1');
    assert_eq!(held(&store), "2 1");
    let role = object("rbac.authorization.k8s.io/v1", "ClusterRole", "", "reader");
    let role = store.desired(&shop(), &role).unwrap();
    assert!(role.target.is_some() && role.synced.is_none());
    assert_eq!(role.provenance.revisions, ["2".repeat(40)]);
    assert_eq!(role.provenance.synced_revisions, ["1".repeat(40)]);
    let elsewhere = object("v1", "ConfigMap", "other", "settings");
    let elsewhere = store.desired(&shop(), &elsewhere).unwrap();
    assert!(elsewhere.target.is_none() && elsewhere.synced.is_none());
}

#[test]
fn a_sync_ends_the_pass_for_the_state_before_it_at_once() {
    let store = store_at(Feed::Cluster, '2', '1');
    tell(&store, Feed::Cluster, &application(2, '2', '2'));
    assert_eq!(held(&store), "2");
}

#[test]
fn only_a_new_revision_is_fetched_again() {
    let store = store_at(Feed::Cluster, '1', '1');
    tell(&store, Feed::Cluster, &application(2, '1', '1'));
    tell(&store, Feed::Argocd, &application(2, '1', '1'));
    assert_eq!(store.due(9), []);
    tell(&store, Feed::Cluster, &application(3, '2', '1'));
    assert_eq!(store.due(9), [shop()]);
}

#[test]
fn an_application_that_argo_cd_has_yet_to_compare_is_not_asked_for() {
    let mut new = application(1, '1', '1');
    new["status"] = json!({});
    for (source, due) in [(Source::Argocd, 0), (Source::Git, 1)] {
        let store = Store::new(source);
        tell(&store, Feed::Cluster, &new);
        assert_eq!(store.due(9).len(), due);
        tell(&store, Feed::Cluster, &application(2, '1', '1'));
        assert_eq!(store.due(9), [shop()]);
    }
}

#[test]
fn the_last_good_baseline_serves_until_the_source_is_back() {
    let store = store_at(Feed::Cluster, '1', '1');
    tell(&store, Feed::Cluster, &application(2, '2', '1'));
    fail(&store, Error::Forbidden);
    assert_eq!(held(&store), "1 stale");
    let summary = store.summary();
    assert_eq!((summary.stale, summary.failures.len()), (1, 1));

    fetch(&store);
    assert_eq!(held(&store), "2 1");
    let summary = store.summary();
    assert_eq!((summary.current, summary.failures.len()), (1, 0));
    assert_eq!(summary.age, Duration::ZERO);
}

#[test]
fn what_can_no_longer_be_rendered_has_no_baseline() {
    let store = store_at(Feed::Cluster, '1', '1');
    tell(&store, Feed::Cluster, &application(2, '2', '1'));
    fail(&store, Error::Unsupported("Jsonnet".to_owned()));
    assert_eq!(held(&store), "nothing");
    assert_eq!(store.summary().missing, 1);
}

#[test]
fn a_commit_that_arrives_during_a_fetch_is_not_lost() {
    let store = Store::new(Source::Git);
    tell(&store, Feed::Cluster, &application(1, '1', '1'));
    let job = store.start(&shop()).unwrap();
    tell(&store, Feed::Cluster, &application(2, '2', '2'));
    assert!(store.start(&shop()).is_none());
    store.finish(&job, Ok(fetched(&job)), REFRESH);
    assert_eq!(held(&store), "1 stale");
    assert_eq!(store.due(9), [shop()]);
}

#[test]
fn a_feed_that_lags_takes_nothing_back() {
    let store = store_at(Feed::Cluster, '1', '1');
    tell(&store, Feed::Cluster, &application(5, '2', '2'));
    fetch(&store);
    tell(&store, Feed::Argocd, &application(1, '1', '1'));
    assert_eq!(held(&store), "2");

    store.retain(Feed::Argocd, &HashSet::new());
    assert_eq!(held(&store), "2");
    store.remove(Feed::Cluster, &shop());
    assert_eq!(held(&store), "nothing");
    assert_eq!(store.listing(&settings()), Listed::NobodyToAsk);
}

#[test]
fn during_an_outage_only_the_cluster_vouches_for_a_baseline() {
    for (feed, expected) in [(Feed::Argocd, "1 stale"), (Feed::Cluster, "1")] {
        let store = store_at(feed, '1', '1');
        assert!(store.argocd_failed(&Error::Token));
        assert!(!store.argocd_failed(&Error::Token), "it is told once");
        assert_eq!(held(&store), expected);
        assert!(store.argocd_answered());
        assert_eq!(held(&store), "1");
    }
}

#[test]
fn a_tenants_application_cannot_claim_an_object_of_the_platforms() {
    let store = Store::new(Source::Applied);
    let mut tenants = application(1, '1', '1');
    tenants["metadata"]["namespace"] = json!("a-team");
    tell(&store, Feed::Cluster, &tenants);
    let listed_by = |name| Listed::By(AppName::new(name), "shop".to_owned());
    assert_eq!(store.listing(&settings()), listed_by("a-team_shop"));
    tell(&store, Feed::Cluster, &application(1, '1', '1'));
    assert_eq!(store.listing(&settings()), listed_by("shop"));
    let other = object("v1", "ConfigMap", "shop", "other");
    assert_eq!(store.listing(&other), Listed::No);
}

#[test]
fn an_application_that_moves_to_another_cluster_is_let_go() {
    let store = store_at(Feed::Cluster, '1', '1');
    let mut moved = application(2, '1', '1');
    moved["spec"]["destination"]["name"] = json!("eu-2");
    tell(&store, Feed::Cluster, &moved);
    assert_eq!(held(&store), "nothing");
    assert_eq!((store.due(9).len(), store.summary().elsewhere), (0, 1));
}

#[test]
fn a_fetch_that_outlives_its_application_is_not_taken_for_the_new_ones() {
    let store = Store::new(Source::Git);
    tell(&store, Feed::Cluster, &application(1, '1', '1'));
    let slow = store.start(&shop()).unwrap();
    store.remove(Feed::Cluster, &shop());
    tell(&store, Feed::Cluster, &application(2, '2', '2'));
    fetch(&store);
    store.finish(&slow, Ok(fetched(&slow)), REFRESH);
    assert_eq!(held(&store), "1 stale");
    assert_eq!(store.due(9), [shop()]);
}

#[test]
fn an_unknown_application_may_have_ignore_rules() {
    let is_unavailable = |store: &Store| {
        let facts = store.settings(&shop(), &settings(), &Installation::default());
        facts.application.is_unavailable()
    };
    assert!(is_unavailable(&Store::new(Source::Argocd)));
    assert!(is_unavailable(&Store::new(Source::Applied)));
    assert!(!is_unavailable(&store_at(Feed::Argocd, '1', '1')));
}
