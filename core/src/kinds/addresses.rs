//! The Services that a container's variables and arguments seem to name.

use crate::json::Json;
use crate::object::ObjectRef;

/// A variable whose name ends so holds an address, even if that is one bare word.
const ADDRESS_NAMES: &[&str] = &["ADDR", "ADDRESS", "ENDPOINT", "HOST", "HOSTNAME", "SERVER"];

/// The Services that `container`, which runs in `namespace`, may name. Some may be hosts outside the cluster.
pub(super) fn services_named_by(container: Json<'_>, namespace: &str) -> Vec<ObjectRef> {
    let mut found = Vec::new();
    let mut search = |text: &str, is_address: bool| {
        let words = text.split(|c: char| c.is_whitespace() || ",;=\"'".contains(c));
        found.extend(words.filter_map(|word| service_at(word, is_address, namespace)));
    };
    for variable in container.items_of("env") {
        let name = variable.str_at(&["name"]).unwrap_or_default();
        let is_address = ADDRESS_NAMES.iter().any(|it| name.ends_with(it));
        search(&variable.str_at(&["value"]).unwrap_or_default(), is_address);
    }
    for argument in container.items_of("command").chain(container.items_of("args")) {
        search(&argument.as_str().unwrap_or_default(), false);
    }
    found
}

/// The Service that `word` names as a host. A name without `.svc` counts only if it is known to be an
/// address: by `is_address`, a scheme or a port.
fn service_at(word: &str, is_address: bool, own_namespace: &str) -> Option<ObjectRef> {
    let after_scheme = word.split_once("://").map(|(_, rest)| rest);
    let authority = after_scheme.unwrap_or(word).rsplit('@').next()?.split('/').next()?;
    let (host, port) = authority.split_once(':').unwrap_or((authority, ""));
    let is_address = is_address || after_scheme.is_some() || port.parse::<u16>().is_ok();
    let (name, namespace) = match Vec::from_iter(host.split('.'))[..] {
        // The second form is one Pod of a headless Service, as in `db-0.db.shop.svc`.
        [name, namespace, "svc", ..] | [_, name, namespace, "svc", ..] => (name, namespace),
        [name, namespace] if is_address => (name, namespace),
        [name] if is_address => (name, own_namespace),
        _ => return None,
    };
    let is_label = |text: &str| {
        !text.is_empty() && text.bytes().all(|it| matches!(it, b'a'..=b'z' | b'0'..=b'9' | b'-'))
    };
    (is_label(name) && is_label(namespace)).then(|| ObjectRef {
        api_version: "v1".to_owned(),
        kind: "Service".to_owned(),
        namespace: namespace.to_owned(),
        name: name.to_owned(),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::json::Document;

    #[test]
    fn only_what_is_written_as_an_address_names_a_service() {
        for (name, value, expected) in [
            ("CACHE", "redis://user:a/b@cache/0", "shop/cache"),
            ("BROKERS", "a:9092,b.queue:9092", "shop/a queue/b"),
            ("DB_HOST", "db", "shop/db"),
            ("PEER", "db-0.db.data.svc.cluster.local", "data/db"),
            ("MODE", "debug", ""),
            ("API", "https://api.example.com", ""),
            ("API", "http://$(HOST):80", ""),
        ] {
            let container = json!({"env": [{"name": name, "value": value}]});
            let container = Document::from_value(&container).unwrap();
            let found = services_named_by(container.root(), "shop");
            let names = found.iter().map(|it| format!("{}/{}", it.namespace, it.name));
            assert_eq!(Vec::from_iter(names).join(" "), expected, "{value}");
        }
    }
}
