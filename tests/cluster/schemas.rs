//! Generates the table of built-in kinds from the API server's OpenAPI, and fails when it is stale.
//!
//! `make schemas` rewrites it.

use std::collections::BTreeMap;
use std::fs;

use serde_json::{Map, Value, json};

use crate::support::{Cluster, Scratch, openapi, repository};

const TABLE: &str = "src/object/schema/builtin.json";

/// What `Schema::from_openapi` reads of a node, and no more.
fn cut_down(node: &Value) -> Map<String, Value> {
    let mut kept = Map::new();
    if let Some(name) = openapi::reference(node) {
        kept.insert("$ref".to_owned(), json!(name));
    }
    for (key, value) in node.as_object().into_iter().flatten() {
        let value = match key.as_str() {
            "properties" => cut_down_fields(value).into(),
            "items" | "additionalProperties" => cut_down(value).into(),
            "default" if *value != json!({}) => value.clone(),
            "format" if value == "byte" => value.clone(),
            "x-kubernetes-list-type" if value == "set" => value.clone(),
            "x-kubernetes-map-type" if value == "atomic" => value.clone(),
            "x-kubernetes-group-version-kind"
            | "x-kubernetes-list-map-keys"
            | "x-kubernetes-patch-merge-key" => value.clone(),
            _ => continue,
        };
        kept.insert(key.clone(), value);
    }
    kept
}

/// Without the plain scalars.
fn cut_down_fields(properties: &Value) -> Map<String, Value> {
    let fields = properties.as_object().into_iter().flatten();
    fields
        .map(|(name, field)| (name, cut_down(field)))
        .filter(|(_, field)| !field.is_empty())
        .map(|(name, field)| (name.clone(), field.into()))
        .collect()
}

#[test]
fn the_table_of_built_in_kinds_is_the_api_servers() {
    let cluster = Cluster::shared();
    let roots = openapi::builtin_roots(cluster);
    let types: BTreeMap<_, _> = (roots.iter())
        .flat_map(|root| openapi::definitions(cluster, root))
        .filter(|(name, _)| !name.ends_with("List"))
        .collect();
    // One type a line, so that an upgrade reads as a diff.
    let lines: Vec<_> = (types.iter())
        .map(|(name, node)| format!("{}:{}", json!(name), json!(cut_down(node))))
        .collect();
    let table = format!("{{\"components\":{{\"schemas\":{{\n{}\n}}}}}}\n", lines.join(",\n"));

    if std::env::var_os("DRIFTLOCK_REGENERATE").is_some() {
        fs::write(repository(TABLE), &table).unwrap();
    }
    let shipped = fs::read_to_string(repository(TABLE)).unwrap();
    let difference =
        (table.lines().zip(shipped.lines())).find(|(served, shipped)| served != shipped);
    assert!(
        shipped == table,
        "{TABLE} is not that of Kubernetes {}: run `make schemas`\n{difference:#?}",
        cluster.get("/version").success()["gitVersion"]
    );
}

#[test]
fn review_gives_a_namespace_to_the_kinds_that_have_one() {
    let cluster = Cluster::shared();
    let (mut manifests, mut expected) = (Vec::new(), Vec::new());
    for root in openapi::builtin_roots(cluster) {
        let list = cluster.get(&format!("/{}", root.trim_start_matches('/'))).success();
        for resource in list["resources"].as_array().unwrap() {
            let is_writable = resource["verbs"].as_array().unwrap().contains(&json!("delete"));
            if is_writable && !resource["name"].as_str().unwrap().contains('/') {
                let name = format!("n{}", manifests.len());
                manifests.push(json!({"apiVersion": list["groupVersion"], "kind": resource["kind"], "metadata": {"name": name}}));
                let namespace = if resource["namespaced"] == true { "default" } else { "" };
                expected.push(json!([resource["kind"], namespace]));
            }
        }
    }
    let folder = Scratch::new();
    let file = folder.write(
        "all.json",
        json!({"apiVersion": "v1", "kind": "List", "items": manifests}).to_string(),
    );
    let reviews = cluster.driftlock(&["review", "-o", "json", &file, &file]).exits(0).json();
    let placed = (reviews["reviews"].as_array().unwrap().iter())
        .map(|it| json!([it["object"]["kind"], it["object"]["namespace"]]));
    assert!(expected.len() > 40);
    assert_eq!(Vec::from_iter(placed), expected);
}
