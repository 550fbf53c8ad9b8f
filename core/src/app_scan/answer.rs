//! Reads the answer of Argo CD's `managed-resources` route.

use serde::Deserialize;

use super::NotScanned;
use crate::json::Document;
use crate::object::ObjectRef;

/// As the query parameter `fields`, this leaves out the half of the answer that is not read.
pub const ANSWER_FIELDS: &str = "items.liveState,items.targetState";

/// One object of an Application, as Argo CD's last comparison saw it. A Secret's values are masked.
pub struct ManagedResource {
    pub object: ObjectRef,
    /// `None` if the cluster lacks it.
    pub live: Option<Document<'static>>,
    /// Git's manifest as JSON. `None` if the object awaits pruning.
    pub target: Option<String>,
}

/// Unknown fields are refused, so that an error's body cannot pass for an Application without objects.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Answer {
    items: Option<Vec<Item>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Item {
    live_state: Option<String>,
    target_state: Option<String>,
}

pub fn read_answer(answer: &str) -> Result<Vec<ManagedResource>, NotScanned> {
    const UNREADABLE: NotScanned = NotScanned::Unreadable("a list of managed resources");
    let answer: Answer = serde_json::from_str(answer).map_err(|_| UNREADABLE)?;
    let mut resources = Vec::new();
    for item in answer.items.unwrap_or_default() {
        let [live, target] = [item.live_state, item.target_state]
            .map(|state| state.filter(|text| !text.is_empty() && text != "null"));
        // Unlike `parse`, this accepts an object that is nested too deeply, so the others are still read.
        let live = live.map(|text| Document::parse_wrapped(text, 0));
        let live = live.transpose().map_err(|_| UNREADABLE)?;
        let object = match (&live, &target) {
            (Some(live), _) => ObjectRef::of(live.root()),
            (None, Some(target)) => ObjectRef::of(
                Document::parse_wrapped(target.as_str(), 0).map_err(|_| UNREADABLE)?.root(),
            ),
            (None, None) => continue,
        };
        resources.push(ManagedResource { object, live, target });
    }
    Ok(resources)
}
