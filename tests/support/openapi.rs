//! The API server's own description of its kinds.

use std::collections::BTreeMap;

use serde_json::Value;

use super::client::{api_root, text};
use super::{Client, wait_for};

/// The types of one API version by name. `root` is a path such as `apis/apps/v1`.
pub fn definitions(client: &Client, root: &str) -> BTreeMap<String, Value> {
    let mut document = wait_for(&format!("the OpenAPI of {root}"), || {
        let reply = client.get(&format!("/openapi/v3/{root}"));
        reply.succeeded().then(|| reply.json())
    });
    serde_json::from_value(document["components"]["schemas"].take()).unwrap()
}

/// The types of an object's API version.
pub fn definitions_of(client: &Client, object: &Value) -> BTreeMap<String, Value> {
    let root = api_root(text(&object["apiVersion"]));
    let name = format!(".{}", text(&object["kind"]));
    // A new CRD is described a moment after it is served.
    wait_for("the kind's schema", || {
        let types = definitions(client, root.trim_start_matches('/'));
        types.keys().any(|it| it.ends_with(&name)).then_some(types)
    })
}

/// The name of the type that a node of a schema stands for, if it is a reference.
pub fn reference(node: &Value) -> Option<&str> {
    let target = node["$ref"].as_str().or(node["allOf"][0]["$ref"].as_str());
    target?.rsplit('/').next()
}

/// The roots of the API versions that are part of Kubernetes itself.
pub fn builtin_roots(client: &Client) -> Vec<String> {
    let services = client.get("/apis/apiregistration.k8s.io/v1/apiservices");
    let services = services.success()["items"].take();
    let builtin = services.as_array().unwrap().iter().filter(|service| {
        service["metadata"]["labels"]["kube-aggregator.kubernetes.io/automanaged"] == "onstart"
    });
    let roots = builtin.map(|service| {
        let version = service["spec"]["version"].as_str().unwrap();
        match service["spec"]["group"].as_str() {
            Some(group) => format!("apis/{group}/{version}"),
            None => format!("api/{version}"),
        }
    });
    // The one group that no APIService stands for.
    roots.chain(["apis/apiregistration.k8s.io/v1".to_owned()]).collect()
}
