use serde_json::json;

use super::*;
use crate::json::Document;
use crate::object::Schema;

fn shape() -> Shape<'static> {
    Schema::builtin().kind("v1", "Pod").unwrap().shape()
}

fn pod(image: &str, env: &[&str]) -> Value {
    let mut pod = json!({"metadata": {"uid": "u-1"}, "spec": {"containers": [{"name": "web", "image": image}]}});
    if !env.is_empty() {
        pod["spec"]["containers"][0]["env"] =
            env.iter().map(|name| json!({"name": name})).collect();
    }
    pod
}

fn saved(before: &Value, after: &Value) -> Saved {
    let [before, after] = [before, after].map(|it| Document::from_value(it).unwrap());
    Saved::between(before.root(), after.root(), ObjectRef::default(), shape())
}

fn restored(saved: &Saved, live: &Value) -> Result<Value, Conflict> {
    saved.restored(Document::from_value(live).unwrap().root(), shape())
}

#[test]
fn an_item_goes_back_to_its_place_after_the_rest_has_moved_on() {
    let saved = saved(&pod("web:1", &["A", "DEBUG", "B"]), &pod("web:1", &["A", "B"]));
    let whole = pod("web:2", &["A", "DEBUG", "B", "C"]);
    assert_eq!(restored(&saved, &pod("web:2", &["A", "B", "C"])), Ok(whole.clone()));
    assert_eq!(restored(&saved, &whole), Ok(whole));
}

#[test]
fn a_list_that_went_is_merged_with_one_started_since() {
    let saved = saved(&pod("web:1", &["DEBUG"]), &pod("web:1", &[]));
    assert_eq!(restored(&saved, &pod("web:1", &["A"])), Ok(pod("web:1", &["DEBUG", "A"])));
}

#[test]
fn a_repeated_key_comes_back() {
    let (before, after) = (pod("web:1", &["A", "A"]), pod("web:1", &["A"]));
    assert_eq!(restored(&saved(&before, &after), &after), Ok(before));
}

#[test]
fn a_later_change_and_a_namesake_are_not_overwritten() {
    let saved = saved(&pod("web:0", &[]), &pod("web:1", &[]));
    let path = "spec.containers[name=web].image".parse().unwrap();
    assert_eq!(restored(&saved, &pod("web:2", &[])), Err(Conflict::Changed(path)));
    assert_eq!(restored(&saved, &json!({"metadata": {"uid": "u-2"}})), Err(Conflict::Namesake));
}

#[test]
fn version_1_stays_readable() {
    let file = br#"{"backupVersion": 1, "later": true, "objects": [{
        "object": {"apiVersion": "v1", "kind": "Pod", "namespace": "shop", "name": "web"}, "uid": "u-1",
        "changes": [{"path": "spec.containers[name=web].env[name=DEBUG]", "position": 0, "before": {"name": "DEBUG"}}]}]}"#;
    let backup = Backup::read(file).unwrap();
    assert_eq!(
        restored(&backup.objects[0], &pod("web:1", &["A"])),
        Ok(pod("web:1", &["DEBUG", "A"]))
    );
}

#[test]
fn other_files_are_refused_by_cause() {
    let refusal = |file: &str| Backup::read(file.as_bytes()).err().unwrap().to_string();
    assert_eq!(
        refusal(r#"{"backupVersion": 3}"#),
        "it has version 3, and this driftlock reads up to version 2"
    );
    for foreign in ["", "kind: Secret", r#"{"backupVersion": 1, "objects": "hunter2"}"#] {
        assert_eq!(refusal(foreign), "it is not a backup that `driftlock fix` wrote");
    }
}
