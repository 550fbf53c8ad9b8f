//! A scan's result as OpenReports: one bounded `Report` for each namespace that has drift, and one
//! `ClusterReport`. They hold paths and never values.
//!
//! This is `scan --report`. A gap is something that could not be scanned, and becomes a result of `error`.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use http::StatusCode;
use kube::Client;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Drifted, Scan};
use crate::cluster::api::{self, ApiError, Verb};
use crate::cluster::{ApiKind, Discovery, Pages};
use crate::commands::{Extent, Gap};
use crate::json::Json;
use crate::json::text::shortened;
use crate::judge::unmanaged::{Cause, Unmanaged};
use crate::kinds::Severity;
use crate::object::ObjectRef;

const API_VERSION: &str = "openreports.io/v1alpha1";
const NAME: &str = "driftlock";
const MANAGED_BY: &str = "app.kubernetes.io/managed-by";

/// With texts of bounded length, this keeps a Report far below etcd's limit of 1.5 MiB.
const MAX_RESULTS: usize = 250;
const MAX_TEXT_BYTES: usize = 500;

#[derive(Debug, thiserror::Error)]
pub enum ReportError {
    #[error(
        "--report needs the Report and ClusterReport CRDs of {API_VERSION}, which this cluster lacks"
    )]
    NotInstalled,
    #[error("cannot list the existing Reports: {0}")]
    List(ApiError),
}

/// What became of the Reports.
#[derive(Default)]
pub struct Published {
    pub written: usize,
    pub deleted: usize,
    /// By namespace, which is empty for the `ClusterReport`.
    pub failures: Vec<(String, ApiError)>,
}

pub struct Reports<'a> {
    client: &'a Client,
    namespaced: &'a ApiKind,
    cluster_wide: &'a ApiKind,
}

impl<'a> Reports<'a> {
    pub fn new(client: &'a Client, kinds: &'a Discovery) -> Result<Self, ReportError> {
        let kind = |name| kinds.exactly(API_VERSION, name).ok_or(ReportError::NotInstalled);
        Ok(Self { client, namespaced: kind("Report")?, cluster_wide: kind("ClusterReport")? })
    }

    /// Makes the Reports of `namespace`, or of the whole cluster if that is empty, say what was found.
    pub async fn publish(&self, namespace: &str, scan: &Scan) -> Result<Published, ReportError> {
        let (drifted, gaps) = (&scan.objects, &scan.not_scanned);
        let mut results = BTreeMap::<String, Vec<Value>>::new();
        // Gaps come first, so that no number of findings pushes one out of its Report.
        for gap in gaps {
            let home = match &gap.extent {
                Extent::Object(object) => &object.namespace,
                _ => namespace,
            };
            results.entry(home.to_owned()).or_default().push(error(gap));
        }
        for entry in drifted {
            results.entry(entry.object.namespace.clone()).or_default().extend(failures(entry));
        }
        for found in &scan.unmanaged {
            let object = &found.object;
            // A scan of one namespace keeps its Namespace object there, and leaves the ClusterReport alone.
            let home = if object.namespace.is_empty() { namespace } else { &object.namespace };
            results.entry(home.to_owned()).or_default().push(unmanaged(found));
        }
        // What could not be read this time is not known to be clean: its earlier results stay.
        let judged: HashSet<_> = (drifted.iter().map(|entry| &entry.object))
            .chain(scan.unmanaged.iter().map(|found| &found.object))
            .collect();
        let is_open = |result: &Value| {
            let application = result.pointer("/properties/application").and_then(Value::as_str);
            let object =
                result.pointer("/resources/0").and_then(|it| ObjectRef::deserialize(it).ok());
            application.zip(object).is_some_and(|(application, object)| {
                !judged.contains(&object) && gaps.iter().any(|gap| gap.hides(&object, application))
            })
        };
        for (namespace, open) in
            self.existing(namespace, is_open).await.map_err(ReportError::List)?
        {
            results.entry(namespace).or_default().extend(open);
        }

        let mut published = Published::default();
        for (namespace, results) in results {
            let outcome = if results.is_empty() {
                self.delete(&namespace).await.map(|()| published.deleted += 1)
            } else {
                self.write(&namespace, results, scan.clean.get(&namespace).copied().unwrap_or(0))
                    .await
                    .map(|()| published.written += 1)
            };
            published.failures.extend(outcome.err().map(|error| (namespace, error)));
        }
        Ok(published)
    }

    /// The namespaces that have a Report of ours, each with the results that `keep` accepts.
    async fn existing(
        &self,
        namespace: &str,
        keep: impl Fn(&Value) -> bool,
    ) -> Result<Vec<(String, Vec<Value>)>, ApiError> {
        let (labels, fields) = (format!("{MANAGED_BY}={NAME}"), format!("metadata.name={NAME}"));
        let query = [("labelSelector", labels.as_str()), ("fieldSelector", &fields)];
        let read = |report: Json<'_>| {
            let results = report.items_of("results");
            (ObjectRef::of(report).namespace, results.map(Json::to_value).filter(&keep).collect())
        };
        let mut existing = Vec::new();
        for kind in
            [self.namespaced].into_iter().chain(namespace.is_empty().then_some(self.cluster_wide))
        {
            let pages = Pages::new(self.client, &kind.collection(namespace), &query, api::JSON);
            existing.extend(pages.collect(&read).await?);
        }
        Ok(existing)
    }

    fn kind_for(&self, namespace: &str) -> &ApiKind {
        if namespace.is_empty() { self.cluster_wide } else { self.namespaced }
    }

    /// A Report holds no time of the scan, so applying an unchanged one writes nothing to etcd.
    async fn write(
        &self,
        namespace: &str,
        mut results: Vec<Value>,
        clean: usize,
    ) -> Result<(), ApiError> {
        let kind = self.kind_for(namespace);
        let count =
            |outcome: &str| results.iter().filter(|result| result["result"] == outcome).count();
        let summary = json!({"pass": clean, "fail": count("fail"), "warn": 0, "error": count("error"), "skip": 0});
        let severity =
            |it: &Value| it.get("severity").and_then(|it| Severity::deserialize(it).ok());
        // Gaps have no severity, so they stay first. The findings follow, the worst first.
        results.sort_by_cached_key(|it| severity(it).map(Reverse));
        results.truncate(MAX_RESULTS);
        let report = json!({
            "apiVersion": API_VERSION,
            "kind": kind.name,
            "metadata": {"name": NAME, "labels": {MANAGED_BY: NAME}},
            "source": NAME,
            "configuration": {"limits": {"maxResults": MAX_RESULTS, "statusFilter": ["fail", "error"]}},
            "summary": summary,
            "results": results,
        });
        let path = format!("{}?fieldManager={NAME}&force=true", kind.path(namespace, NAME));
        api::write(self.client, Verb::Apply, &path, &report).await.map(drop)
    }

    async fn delete(&self, namespace: &str) -> Result<(), ApiError> {
        let path = self.kind_for(namespace).path(namespace, NAME);
        match api::write(self.client, Verb::Delete, &path, &json!({})).await {
            Err(error) if !error.is(StatusCode::NOT_FOUND) => Err(error),
            _ => Ok(()),
        }
    }
}

fn failures(entry: &Drifted) -> impl Iterator<Item = Value> {
    entry.findings.iter().map(move |found| {
        let path = found.drift.finding.path.to_string();
        let path = shortened(&path, MAX_TEXT_BYTES);
        let object = &entry.object;
        let mut result = json!({
            "policy": "hidden-drift",
            "rule": found.drift.finding.change,
            "category": "Configuration drift",
            "result": "fail",
            "severity": found.drift.finding.severity,
            "message": format!("{path} differs from Git, and Argo CD does not show it"),
            "resources": [{
                "apiVersion": object.api_version, "kind": object.kind, "namespace": object.namespace,
                "name": object.name, "uid": entry.uid,
            }],
            "properties": {
                "application": shortened(entry.application.as_str(), MAX_TEXT_BYTES),
                "baseline": shortened(&entry.baseline.to_string(), MAX_TEXT_BYTES),
                "path": path,
                "origin": found.drift.origin,
                "manager": found.drift.manager.as_deref().unwrap_or_default(),
            },
        });
        if let Some(user) = &found.drift.user {
            result["properties"]["user"] = json!(user);
        }
        if let Some(time) = found.drift.time {
            result["timestamp"] = json!({"seconds": time.as_second(), "nanos": 0});
        }
        result
    })
}

fn unmanaged(found: &Unmanaged) -> Value {
    let object = &found.object;
    let message = match found.cause {
        Cause::Created => "It was made by hand, and is not in Git",
        Cause::Recreated => "It was made again without Argo CD's mark",
        Cause::LeftBehind => "Its Application has been deleted",
        Cause::Scaled => "It was scaled by hand, and Git omits its replicas",
        Cause::Edited => "It was edited by hand, and Git does not declare it",
    };
    let joined = |texts: Vec<String>| shortened(&texts.join(", "), MAX_TEXT_BYTES).into_owned();
    let application = found.application.as_ref().map_or("", |it| it.as_str());
    let mut result = json!({
        "policy": "unmanaged",
        "rule": found.cause,
        "category": "Configuration drift",
        "result": "fail",
        "severity": found.severity,
        "message": message,
        "resources": [{
            "apiVersion": object.api_version, "kind": object.kind, "namespace": object.namespace,
            "name": object.name,
        }],
        "properties": {
            "application": shortened(application, MAX_TEXT_BYTES),
            "path": joined(found.paths.iter().map(ToString::to_string).collect()),
            "neededBy": joined(found.needed_by.iter().map(ToString::to_string).collect()),
            "manager": found.manager.as_deref().unwrap_or_default(),
            "user": found.user.as_deref().unwrap_or_default(),
        },
    });
    if let Some(time) = found.time {
        result["timestamp"] = json!({"seconds": time.as_second(), "nanos": 0});
    }
    result
}

fn error(gap: &Gap) -> Value {
    let (message, resources) = match &gap.extent {
        Extent::Object(object) => (gap.reason.clone(), vec![object]),
        extent => (format!("{extent}: {}", gap.reason), Vec::new()),
    };
    json!({
        "policy": "hidden-drift",
        "result": "error",
        "message": format!("not scanned: {}", shortened(&message, MAX_TEXT_BYTES)),
        "resources": resources,
    })
}
