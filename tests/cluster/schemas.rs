//! Generates the tables of built-in kinds from the API server's OpenAPI, and fails when one is stale.
//!
//! They cover every supported Kubernetes: `make schemas` adds what the one at hand serves.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use regex::Regex;
use serde_json::{Map, Value, json};

use crate::support::manifests::from_yaml;
use crate::support::{Cluster, Scratch, openapi, repository};

const TABLE: &str = "core/src/object/schema/builtin.json";
const SETTLED: &str = "core/src/object/defaults/settled_fields.txt";
const FIELDS: &str = "src/commands/validation/builtin_fields.json";
const ARGOCD_FIELDS: &str = "src/commands/validation/argocd_fields.json";
/// The minor version whose word counts where versions disagree about a field.
const NEWEST: u32 = 37;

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

fn served_types(cluster: &Cluster) -> BTreeMap<String, Value> {
    let roots = openapi::builtin_roots(cluster);
    let types = roots.iter().flat_map(|root| openapi::definitions(cluster, root));
    types.filter(|(name, _)| !name.ends_with("List")).collect()
}

/// Fails unless the file already holds `lines`.
fn check_shipped(file: &str, lines: &str) {
    if std::env::var_os("DRIFTLOCK_REGENERATE").is_some() {
        fs::write(repository(file), lines).unwrap();
    }
    let shipped = fs::read_to_string(repository(file)).unwrap();
    let difference = lines.lines().zip(shipped.lines()).find(|(wanted, shipped)| wanted != shipped);
    assert!(shipped == lines, "{file} lacks what is served: run `make schemas`\n{difference:#?}");
}

#[test]
fn the_table_of_built_in_kinds_has_all_that_the_api_server_serves() {
    let cluster = Cluster::shared();
    let mut shipped: Value = serde_json::from_slice(&fs::read(repository(TABLE)).unwrap()).unwrap();
    let shipped = serde_json::from_value(shipped["components"]["schemas"].take()).unwrap();
    let served = served_types(cluster).into_iter().map(|(name, it)| (name, cut_down(&it).into()));
    let [older, mut types]: [BTreeMap<String, Value>; 2] = if cluster.minor_version() < NEWEST {
        [served.collect(), shipped]
    } else {
        [shipped, served.collect()]
    };
    for (name, old) in older {
        let new = types.entry(name).or_insert(old.clone());
        for (field, node) in old["properties"].as_object().into_iter().flatten() {
            if new["properties"].get(field).is_none() {
                new["properties"][field] = node.clone();
            }
        }
    }
    // One type a line, so that an upgrade reads as a diff.
    let lines = Vec::from_iter(types.iter().map(|(name, it)| format!("{}:{it}", json!(name))));
    let table = format!("{{\"components\":{{\"schemas\":{{\n{}\n}}}}}}\n", lines.join(",\n"));
    check_shipped(TABLE, &table);
}

/// What `nonconformities` reads of a node, and no more.
fn names_and_types(node: &Value) -> Value {
    if let Some(name) = openapi::reference(node) {
        return json!({"$ref": name});
    }
    let mut kept = Map::new();
    for (key, value) in node.as_object().into_iter().flatten() {
        let value = match key.as_str() {
            "properties" => value
                .as_object()
                .unwrap()
                .iter()
                .map(|(name, it)| (name, names_and_types(it)))
                .collect(),
            "items" | "additionalProperties" => names_and_types(value),
            "required" => {
                let has_no_default =
                    |it: &&Value| node["properties"][it.as_str().unwrap()].get("default").is_none();
                value.as_array().unwrap().iter().filter(has_no_default).cloned().collect()
            }
            "format" if value == "int-or-string" || value == "byte" => value.clone(),
            "type" | "enum" | "x-kubernetes-preserve-unknown-fields" => value.clone(),
            "x-kubernetes-group-version-kind" if node["properties"].get("metadata").is_some() => {
                value.clone()
            }
            _ => continue,
        };
        if value != json!([]) {
            kept.insert(key.clone(), value);
        }
    }
    kept.into()
}

#[test]
fn the_fields_that_diff_validates_without_a_cluster_are_those_of_the_newest_api_server() {
    let cluster = Cluster::shared();
    let shipped: Value = serde_json::from_slice(&fs::read(repository(FIELDS)).unwrap()).unwrap();
    let (minor, types) = (cluster.minor_version(), served_types(cluster));
    if shipped["minorVersion"].as_u64().is_some_and(|it| it > minor.into()) {
        let deployment = "io.k8s.api.apps.v1.Deployment";
        return assert_eq!(shipped["schemas"][deployment], names_and_types(&types[deployment]));
    }
    let lines = Vec::from_iter(
        types.iter().map(|(name, it)| format!("{}:{}", json!(name), names_and_types(it))),
    );
    check_shipped(
        FIELDS,
        &format!("{{\"minorVersion\":{minor},\"schemas\":{{\n{}\n}}}}\n", lines.join(",\n")),
    );
}

/// Moves each struct below `node` into `types`, once. A set's CRD repeats its template many times.
fn move_structs(node: &mut Value, name: &str, types: &mut BTreeMap<String, Value>) {
    let mut move_out = |name: &str, child: &mut Value| {
        move_structs(child, name, types);
        if child.get("properties").is_some() {
            let known = types.iter().find(|(_, it)| *it == child).map(|(name, _)| name.clone());
            let name = known.unwrap_or_else(|| format!("{name}.{}", types.len()));
            types.insert(name.clone(), std::mem::replace(child, json!({"$ref": name})));
        }
    };
    for (key, child) in node.as_object_mut().unwrap() {
        match key.as_str() {
            "properties" => {
                child.as_object_mut().unwrap().iter_mut().for_each(|(name, it)| move_out(name, it));
            }
            "items" | "additionalProperties" => move_out(name, child),
            _ => {}
        }
    }
}

#[test]
#[ignore = "needs Argo CD's source: set ARGOCD_SRC and run `make schemas`"]
fn the_fields_of_argo_cds_kinds_are_those_of_its_crds() {
    let (source, mut types) = (std::env::var("ARGOCD_SRC").unwrap(), BTreeMap::new());
    for kind in ["Application", "ApplicationSet", "AppProject"] {
        let file = format!("{source}/manifests/crds/{}-crd.yaml", kind.to_lowercase());
        let crd = from_yaml(&fs::read_to_string(file).unwrap()).remove(0);
        let version = &crd["spec"]["versions"][0];
        let mut root = names_and_types(&version["schema"]["openAPIV3Schema"]);
        root["properties"]["status"] = json!({});
        root["x-kubernetes-group-version-kind"] =
            json!([{"group": "argoproj.io", "version": version["name"], "kind": kind}]);
        move_structs(&mut root, kind, &mut types);
        types.insert(kind.to_owned(), root);
    }
    let lines = Vec::from_iter(types.iter().map(|(name, it)| format!("{}:{it}", json!(name))));
    check_shipped(ARGOCD_FIELDS, &format!("{{\n{}\n}}\n", lines.join(",\n")));
}

#[test]
fn the_list_of_settled_fields_has_those_behind_no_feature_gate() {
    let gated = Regex::new(r"(?i)\b(alpha|beta|feature.?gate)\b").unwrap();
    let shipped = fs::read_to_string(repository(SETTLED)).unwrap();
    let types = served_types(Cluster::shared());
    let fields = types.values().filter_map(|it| it["properties"].as_object()).flatten();
    let is_gated = |field: &Value| gated.is_match(field["description"].as_str().unwrap_or(""));
    let settled = fields.filter(|(_, field)| !is_gated(field)).map(|(name, _)| name.as_str());
    let names = BTreeSet::from_iter(settled.chain(shipped.lines()));
    check_shipped(SETTLED, &(Vec::from_iter(names).join("\n") + "\n"));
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
