//! The edits of `tests/fixtures/edits.yaml`, replayed from the requests that an API server made of them.

use serde_json::{Value, json};

use crate::recorded::{answers, widget_crd};
use crate::support::{Scratch, SyncMode, manifests, table};

fn review(mut request: Value) -> Value {
    let patch: json_patch::Patch = serde_json::from_value(request["object"].take()).unwrap();
    request["object"] = request["oldObject"].clone();
    json_patch::patch(&mut request["object"], &patch).unwrap();
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
}

#[test]
fn every_edit_gets_its_verdict() {
    let (cases, scratch, widget) = (table::cases(), Scratch::new(), widget_crd());
    let application = scratch.write("crd.json", manifests::application_crd().to_string());
    let flags = ["--mode=enforce", "--crd", &widget, "--crd", &application];
    let mut wrong = Vec::new();
    for sync in SyncMode::ALL {
        let text = std::fs::read_to_string(table::recording(sync)).unwrap();
        let rows: Vec<Value> = text.lines().map(|it| it.parse().unwrap()).collect();
        let (mut reviews, mut expected) = (Vec::new(), Vec::new());
        for case in &cases {
            let row = rows.iter().find(|row| row["script"] == case.script());
            let row = row.unwrap_or_else(|| panic!("{} is new: run `make edits`", case.name));
            let requests = row["requests"].as_array().unwrap();
            reviews.extend(requests.iter().cloned().map(review));
            expected.extend((1..requests.len()).map(|_| (&case.name, Vec::new())));
            expected.push((&case.name, case.denial(sync)));
        }
        assert_eq!(reviews.len(), expected.len());
        for (answer, (name, expected)) in answers(&reviews, &flags).iter().zip(expected) {
            let lines = table::denied_lines(answer["message"].as_str().unwrap_or_default());
            wrong.extend((lines != expected).then(|| format!("{sync:?} {name}: {lines:?}")));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}
