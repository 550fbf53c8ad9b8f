//! The commands' decisions, with no cluster.

use std::collections::BTreeSet;

use serde_json::json;

use super::adopt::{choose, unmatched_patterns};
use super::fix::Choice;
use super::log::is_named;
use super::scan::{Drifted, Found, Program, Scan, Scope};
use super::{Extent, Gap, Outcome, listed};
use crate::argo::{AppName, Provenance, Source};
use crate::cluster::Discovery;
use crate::compare::{Change, Finding, Visibility};
use crate::json::Document;
use crate::judge::{Author, Disposition, Drift, Origin, Unsure};
use crate::object::ObjectRef;

fn kinds() -> Discovery {
    let resource = |plural: &str, kind: &str, scope: &str, short: &str| json!({"resource": plural, "responseKind": {"kind": kind}, "scope": scope, "shortNames": [short], "verbs": ["list", "update"]});
    let core = [
        resource("configmaps", "ConfigMap", "Namespaced", "cm"),
        resource("namespaces", "Namespace", "Cluster", "ns"),
    ];
    let apps = [resource("deployments", "Deployment", "Namespaced", "deploy")];
    let mut kinds = Discovery::default();
    for group in [
        json!({"metadata": {}, "versions": [{"version": "v1", "resources": core}]}),
        json!({"metadata": {"name": "apps"}, "versions": [{"version": "v1", "resources": apps}]}),
        json!({"metadata": {"name": "metrics.k8s.io"}, "versions": [{"version": "v1", "freshness": "Stale"}]}),
    ] {
        kinds.add_group(Document::from_value(&group).unwrap().root());
    }
    kinds
}

fn scope(namespace: &str, targets: &[&str], excluded: &[&str]) -> Scope {
    let owned = |words: &[&str]| words.iter().map(|it| (*it).to_owned()).collect();
    Scope {
        namespace: namespace.to_owned(),
        targets: owned(targets),
        excluded: owned(excluded),
        ..Scope::default()
    }
}

/// Each selected kind or object, then `?` for each API that does not answer. Or else the error.
fn selected(scope: Scope) -> String {
    let selection = match scope.select(&kinds()) {
        Ok(selection) => selection,
        Err(error) => return error.to_string(),
    };
    let mut words = Vec::new();
    for part in &selection.parts {
        words.push(match &part.name {
            Some(name) => format!("{}/{name}", part.kind.name),
            None => part.kind.name.clone(),
        });
    }
    words.extend(selection.unavailable.iter().map(|_| "?".to_owned()));
    words.join(" ")
}

#[test]
fn a_scope_selects_as_kubectl_does() {
    for (scope, expected) in [
        (scope("shop", &[], &[]), "ConfigMap Deployment ?"),
        (scope("", &[], &[]), "ConfigMap Namespace Deployment ?"),
        (scope("", &[], &["cm", "apps", "metrics.k8s.io"]), "Namespace"),
        (scope("shop", &["deploy,cm"], &[]), "ConfigMap Deployment"),
        (scope("shop", &["cm/b", "configmap/a", "cm/b"], &[]), "ConfigMap/a ConfigMap/b"),
        (scope("shop", &["cm/a", "configmaps", "cm/b"], &[]), "ConfigMap"),
        (scope("", &["ns/shop"], &[]), "Namespace/shop"),
        (scope("", &["cm/a"], &[]), "configmap/a names one object: pass -n with its namespace"),
        (scope("shop", &["cm/"], &[]), "cm/ lacks a name"),
        (scope("shop", &["depoly"], &[]), "the cluster has no kind called \"depoly\""),
    ] {
        assert_eq!(selected(scope), expected);
    }
}

#[test]
fn a_misspelt_exclusion_is_refused() {
    assert!(scope("", &[], &["cm", "metrics.k8s.io"]).check_exclusions(&kinds()).is_ok());
    let error = scope("", &[], &["secrtes"]).check_exclusions(&kinds()).unwrap_err();
    assert!(error.to_string().contains("none called \"secrtes\""), "{error}");
}

#[test]
fn the_policies_of_all_namespaces_count_once_a_cluster_scoped_kind_is_selected() {
    let reach = |targets| scope("shop", targets, &[]).select(&kinds()).unwrap().reach().to_owned();
    assert_eq!([reach(&["cm"]), reach(&["cm,ns"])], ["shop", ""]);
}

fn object(kind: &str) -> ObjectRef {
    ObjectRef {
        api_version: "v1".to_owned(),
        kind: kind.to_owned(),
        namespace: "shop".to_owned(),
        name: "settings".to_owned(),
    }
}

fn found(path: &str, author: Author, manager: &str, unsure: &[Unsure]) -> Found {
    let drift = Drift {
        finding: Finding::new(path.parse().unwrap(), Change::Added, Visibility::Hidden),
        origin: Origin::Edit,
        author,
        manager: Some(manager.to_owned()),
        user: None,
        time: None,
        disposition: Disposition::Open,
        unsure: BTreeSet::from_iter(unsure.iter().cloned()),
    };
    Found { drift, live: None, lines: Vec::new() }
}

/// A person has added `data.debug` to an object of `kind`, and a program `data.token`.
fn scan(kind: &str) -> Scan {
    let findings = vec![
        found("data.debug", Author::Person, "kubectl-edit", &[]),
        found("data.token", Author::Program, "rotator", &[Unsure::NoTool("rotator".to_owned())]),
    ];
    let drifted = Drifted {
        application: AppName::new("shop"),
        object: object(kind),
        baseline: Provenance::unversioned(Source::Applied),
        uid: String::new(),
        findings,
    };
    Scan { objects: vec![drifted], ..Scan::default() }
}

#[test]
fn fix_takes_what_it_is_unsure_of_only_when_told_and_never_what_must_stay() {
    let by_name = Choice { managers: vec!["rotator".to_owned()], ..Choice::default() };
    let choices =
        [Choice::default(), by_name, Choice { include_unknown: true, ..Choice::default() }];
    let rotators = Unsure::NoTool("rotator".to_owned());
    for (unsure, expected) in [
        (vec![], [true, true, true]),
        (vec![rotators.clone()], [false, true, true]),
        (vec![rotators, Unsure::UnreadApplication], [false, false, true]),
        (vec![Unsure::LooksDeclared], [false, false, false]),
        (vec![Unsure::HoldsExcused], [false, false, false]),
    ] {
        let found = found("data.token", Author::Person, "rotator", &unsure);
        let is_taken = choices.each_ref().map(|it| it.reason_to_leave(&found).is_none());
        assert_eq!(is_taken, expected, "{unsure:?}");
    }
}

#[test]
fn a_path_that_matches_nothing_is_named_by_fix_and_by_adopt() {
    let patterns = Vec::from(["data.debug", "data.dbeug"].map(|it| it.parse().unwrap()));
    let warning = ["no edit is at --path data.dbeug"];
    let mut scan = scan("ConfigMap");
    assert_eq!(unmatched_patterns(&patterns, &choose(&scan, Some(&patterns))), warning);

    assert_eq!(Choice { paths: patterns, ..Choice::default() }.narrow(&mut scan), Outcome::Found);
    assert_eq!(scan.warnings, warning);
    let paths = scan.objects[0].findings.iter().map(|it| it.drift.finding.path.to_string());
    assert_eq!(Vec::from_iter(paths), ["data.debug"]);
}

#[test]
fn adopt_takes_a_programs_field_only_by_its_path_and_nothing_of_a_secret() {
    let (wanted, left) = choose(&scan("ConfigMap"), None);
    assert_eq!((wanted.len(), left[0].paths[0].to_string()), (1, "data.token".to_owned()));
    assert!(left[0].reason.ends_with("--path takes it anyway"), "{}", left[0].reason);

    let everything = ["**".parse().unwrap()];
    assert!(choose(&scan("ConfigMap"), Some(&everything)).1.is_empty());
    let (wanted, left) = choose(&scan("Secret"), Some(&everything));
    assert!(wanted.is_empty() && left.iter().all(|it| it.reason.contains("nothing of a Secret")));
}

#[test]
fn only_a_programs_findings_are_counted_apart() {
    let scan = scan("ConfigMap");
    let programs = Program::all(&scan.objects, Found::program);
    assert_eq!(Vec::from_iter(programs.iter().map(|it| it.manager)), ["rotator"]);
}

#[test]
fn a_gap_hides_only_what_it_is_about() {
    let kind = |kind: &str| Extent::Kind { api_version: "v1".to_owned(), kind: kind.to_owned() };
    let application = |name| Extent::Application { application: AppName::new(name) };
    for (extent, hides) in [
        (Extent::Cluster {}, true),
        (Extent::Api { api_version: "apps/v1".to_owned() }, false),
        (kind("ConfigMap"), true),
        (kind("Secret"), false),
        (application("shop"), true),
        (application("billing"), false),
    ] {
        assert_eq!(
            Gap::new(extent.clone(), "").hides(&object("ConfigMap"), "shop"),
            hides,
            "{extent}"
        );
    }
}

#[test]
fn without_a_cluster_a_kind_goes_by_its_name_or_its_plural() {
    for (target, expected) in [
        ("configmaps", true),
        ("secret,ConfigMap/settings", true),
        ("configmap/other", false),
        ("configmap.example.com", false),
        ("cm", false),
    ] {
        assert_eq!(is_named(&object("ConfigMap"), target), expected, "{target}");
    }
}

#[test]
fn a_long_list_of_names_is_cut_and_counted() {
    let names = Vec::from_iter(('a'..='l').map(String::from));
    assert_eq!(listed(names.iter().map(String::as_str)), "a, b, c, d, e, f, g, h, i, j and 2 more");
    assert_eq!(listed(["b", "a\n", "b"]), "a\\n, b");
}
