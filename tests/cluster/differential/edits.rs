//! Random edits that follow a kind's OpenAPI schema. The API server refuses the senseless ones.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Map, Value, json};

use crate::support::{Cluster, manifests, openapi, repository};

/// How many levels of optional fields a new value has at most.
const DEPTH: usize = 3;

/// No struct has a field of these names.
const MAP_KEYS: [&str; 3] = ["a", "b", "example.com/note"];

pub fn is_map_key(name: &str) -> bool {
    MAP_KEYS.contains(&name)
}

/// The objects of `tests/fixtures/differential.yaml`, each with its kind's types.
pub struct Subjects {
    all: Vec<(Value, BTreeMap<String, Value>)>,
    made: usize,
    rng: Rng,
}

impl Subjects {
    pub fn new(cluster: &Cluster, seed: u64) -> Self {
        let file = repository("tests/fixtures/differential.yaml");
        let list = manifests::from_yaml(&std::fs::read_to_string(file).unwrap()).remove(0);
        let with_types = |it: &Value| (it.clone(), openapi::definitions_of(cluster, it));
        Self {
            all: list["items"].as_array().unwrap().iter().map(with_types).collect(),
            made: 0,
            rng: Rng::with_seed(seed),
        }
    }

    /// Manifests with new names, and an editor for each. Every subject comes twice, since kubectl
    /// is slow to start.
    pub fn batch(&mut self) -> (Vec<Value>, Vec<Editor<'_>>) {
        let twice = self.all.iter().chain(&self.all);
        let named = twice.map(|(manifest, types)| {
            let mut manifest = manifest.clone();
            self.made += 1;
            manifest["metadata"]["name"] = json!(format!("case-{}", self.made));
            let rng = self.rng.fork();
            (manifest, Editor { types, rng })
        });
        named.unzip()
    }
}

pub struct Editor<'a> {
    types: &'a BTreeMap<String, Value>,
    pub rng: Rng,
}

impl<'a> Editor<'a> {
    /// Adds, changes, removes, repeats or moves one thing in `object`.
    pub fn edit(&mut self, object: &mut Value) {
        let is_its_kind = |node: &&Value| {
            let kind = &node["x-kubernetes-group-version-kind"][0];
            kind["kind"] == object["kind"]
        };
        let root = self.types.values().find(is_its_kind).unwrap();
        let mut places = Vec::new();
        self.collect(object, root, String::new(), &mut places);
        let (pointer, node) = self.rng.choice(places).unwrap();
        let name = pointer.rsplit('/').next().unwrap();
        match object.pointer_mut(&pointer).unwrap() {
            Value::Object(fields) => self.edit_fields(fields, node, name),
            Value::Array(items) => self.edit_items(items, node, name),
            Value::Bool(flag) => *flag = !*flag,
            scalar => *scalar = self.invent(node, name, DEPTH),
        }
    }

    fn resolve(&self, node: &'a Value) -> &'a Value {
        openapi::reference(node).map_or(node, |name| &self.types[name])
    }

    /// Every value that a person may edit, as a JSON pointer, with its schema.
    fn collect(
        &self,
        value: &Value,
        node: &'a Value,
        pointer: String,
        places: &mut Vec<(String, &'a Value)>,
    ) {
        let schema = self.resolve(node);
        for (name, field) in value.as_object().into_iter().flatten() {
            if is_editable(&pointer, name) {
                let node =
                    (schema["properties"].get(name)).unwrap_or(&schema["additionalProperties"]);
                let token = name.replace('~', "~0").replace('/', "~1");
                self.collect(field, node, format!("{pointer}/{token}"), places);
            }
        }
        for (index, item) in value.as_array().into_iter().flatten().enumerate() {
            self.collect(item, &schema["items"], format!("{pointer}/{index}"), places);
        }
        if pointer != "/metadata" {
            places.push((pointer, node));
        }
    }

    fn edit_fields(&mut self, fields: &mut Map<String, Value>, node: &'a Value, name: &str) {
        let present = fields.keys().filter(|key| *key != "metadata" && *key != "status");
        let present = self.rng.choice(Vec::from_iter(present.cloned()));
        match present {
            Some(key) if self.rng.u8(..3) == 0 => drop(fields.remove(&key)),
            _ => self.add_field(fields, node, name, DEPTH),
        }
    }

    fn add_field(
        &mut self,
        fields: &mut Map<String, Value>,
        node: &'a Value,
        name: &str,
        depth: usize,
    ) {
        let schema = self.resolve(node);
        if let Some(properties) = schema["properties"].as_object() {
            let absent = properties.iter().filter(|(key, _)| !fields.contains_key(*key));
            if let Some((key, node)) = self.rng.choice(Vec::from_iter(absent)) {
                fields.insert(key.clone(), self.invent(node, key, depth));
            }
        } else {
            let keys = match name {
                "limits" | "requests" | "hard" => ["cpu", "memory", "ephemeral-storage"],
                _ => MAP_KEYS,
            };
            let key = self.rng.choice(keys).unwrap();
            let value = self.invent(&schema["additionalProperties"], key, depth);
            fields.insert(key.to_owned(), value);
        }
    }

    fn edit_items(&mut self, items: &mut Vec<Value>, node: &'a Value, name: &str) {
        let node = &self.resolve(node)["items"];
        let (one, other) = (self.rng.usize(..items.len().max(1)), self.rng.usize(..=items.len()));
        match self.rng.u8(..5) {
            0 if one < items.len() => drop(items.remove(one)),
            1 => items.reverse(),
            // A near copy shares some of its keys with the original.
            2 if one < items.len() => {
                let mut copy = items[one].clone();
                if let Value::Object(fields) = &mut copy {
                    self.edit_fields(fields, node, name);
                }
                items.insert(other, copy);
            }
            _ => items.insert(other, self.invent(node, name, DEPTH)),
        }
    }

    /// A value for the field `name`. Zero values are frequent, since they are the subtle ones.
    fn invent(&mut self, node: &'a Value, name: &str, depth: usize) -> Value {
        let schema = self.resolve(node);
        if let Some(words) = node["enum"].as_array() {
            return self.rng.choice(words).unwrap().clone();
        }
        match schema["type"].as_str() {
            Some("object") => {
                let mut fields = Map::new();
                for key in schema["required"].as_array().into_iter().flatten() {
                    let key = key.as_str().unwrap();
                    let value =
                        self.invent(&schema["properties"][key], key, depth.saturating_sub(1));
                    fields.insert(key.to_owned(), value);
                }
                for _ in 0..self.rng.usize(..=depth.min(2)) {
                    self.add_field(&mut fields, node, name, depth - 1);
                }
                fields.into()
            }
            Some("array") => json!([self.invent(&schema["items"], name, depth)]),
            Some("boolean") => json!(self.rng.bool()),
            Some("integer") => json!(self.rng.choice([0, 1, 3, 10, 30, 80, 420])),
            Some("string") if schema["format"] == "byte" => {
                json!(self.rng.choice(["", "MQ==", "Mw=="]))
            }
            Some("string") => json!(self.rng.choice(words_for(name))),
            // A quantity, a number or a string, or free-form JSON.
            _ => self
                .rng
                .choice([json!(0), json!(1), json!("1"), json!("100m"), json!("25%")])
                .unwrap(),
        }
    }
}

/// The server's own bookkeeping is left alone.
fn is_editable(parent: &str, name: &str) -> bool {
    match parent {
        "" => !["apiVersion", "kind", "status"].contains(&name),
        "/metadata" => ["labels", "annotations"].contains(&name),
        _ => true,
    }
}

fn words_for(name: &str) -> &'static [&'static str] {
    match name {
        "image" => &["web", "web:2", "proxy:1", "proxy:latest"],
        "ip" | "externalIPs" | "nameservers" => &["192.0.2.1"],
        "cidr" | "loadBalancerSourceRanges" => &["192.0.2.0/24"],
        "mountPath" | "path" => &["/", "/etc/web", "/other"],
        "operator" => &["Exists"],
        "schedule" => &["@hourly"],
        "timeZone" => &["Etc/UTC"],
        _ => &["", "a", "web", "scratch", "other", "default"],
    }
}
