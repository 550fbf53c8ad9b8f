//! The dry run with which `driftlock status` proves that the API server reaches the guard.
//!
//! Each webhook answers it with a warning, the only thing that the API server passes back from a
//! call that succeeds. Whoever may create a ConfigMap can read it, so it holds nothing of any object.

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::tokens::Caller;
use crate::argo::{Flags, TRACKING_ID};
use crate::json::text::shortened;
use crate::judge::{Operation, Request};
use crate::policy::Mode;
use crate::record::Webhook;

const NAME: &str = "driftlock-probe";
const WITHHELD: &str = "(shown only to whoever may list webhook configurations)";

/// A ConfigMap with Argo CD's tracking label and annotation, so that it passes the same match conditions as a
/// real edit.
pub fn config_map(namespace: &str, tracking_label: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {
            "name": NAME,
            "labels": {tracking_label: NAME},
            "annotations": {TRACKING_ID: format!("{NAME}:/ConfigMap:{namespace}/{NAME}")},
        },
    })
}

pub fn is_probe(request: &Request<'_>) -> bool {
    request.dry_run
        && request.name == NAME
        && request.operation == Operation::Create
        && request.kind.name == "ConfigMap"
}

/// What the replica that took the call says of itself.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Report {
    pub version: String,
    /// Whether the call proved that it came from the API server.
    pub caller: Option<Caller>,
    pub default_mode: Mode,
    /// The mode of the probe's namespace, with the policy that sets it. The user may not be able to read
    /// policies.
    pub mode: Option<(Mode, Option<String>)>,
    /// Whether the probe should have reached a mutating webhook too.
    pub is_rewritten: bool,
    pub max_exception: SignedDuration,
    /// Where the guard has found an Argo CD.
    pub argocd_namespaces: Vec<String>,
    /// Without the users, which may be many.
    pub argocd_flags: Flags,
    pub argocd_clusters: Vec<String>,
    pub certificate_expires_at: Option<Timestamp>,
    pub failing_watches: Vec<String>,
    /// Why the last look-up of a Pod or of its rights got no answer.
    pub access_review_failure: Vec<String>,
    /// Why the rules of the mutating webhooks could not be written.
    pub rules_failure: Vec<String>,
    pub history_failure: Vec<String>,
    /// Unknown users that have written under Argo CD's field manager. They may need `--argocd-user`.
    pub suspected_argocd_users: Vec<String>,
    /// Where the guard learns what Git declares.
    pub baseline_source: String,
    pub baseline_problems: Vec<String>,
    /// Limits on what the guard knows that may well be intended, and so are no problems.
    pub baseline_notes: Vec<String>,
}

impl Report {
    /// The API server cuts warnings once they pass 4,096 characters together.
    const MAX_JSON_BYTES: usize = 1400;
    const MAX_LINE: usize = 240;

    fn lists(&mut self) -> [&mut Vec<String>; 7] {
        [
            &mut self.rules_failure,
            &mut self.history_failure,
            &mut self.access_review_failure,
            &mut self.failing_watches,
            &mut self.suspected_argocd_users,
            &mut self.baseline_problems,
            &mut self.baseline_notes,
        ]
    }

    /// The lists that can name other tenants' users, Applications and repositories.
    fn private_lists(&mut self) -> [&mut Vec<String>; 3] {
        [&mut self.suspected_argocd_users, &mut self.baseline_problems, &mut self.baseline_notes]
    }

    pub fn has_private_details(&self) -> bool {
        !(self.suspected_argocd_users.is_empty()
            && self.baseline_problems.is_empty()
            && self.baseline_notes.is_empty())
    }

    /// Leaves only the fact that something is wrong.
    pub fn withhold_private_details(&mut self) {
        for list in self.private_lists().into_iter().filter(|it| !it.is_empty()) {
            *list = vec![WITHHELD.to_owned()];
        }
    }

    pub fn to_warning(&self, webhook: Webhook) -> String {
        let mut report = self.clone();
        for line in report.lists().into_iter().flatten() {
            *line = shortened(line, Self::MAX_LINE).to_string();
        }
        let json = loop {
            let json = serde_json::to_vec(&report).unwrap_or_default();
            match report.lists().into_iter().max_by_key(|list| list.len()) {
                Some(longest) if json.len() > Self::MAX_JSON_BYTES && longest.len() > 1 => {
                    longest.pop()
                }
                _ => break json,
            };
        };
        prefix(webhook) + &BASE64_STANDARD.encode(json)
    }

    /// Reads the report of `webhook` out of a `Warning` header. One that was cut is empty.
    pub fn from_warning(header: &str, webhook: Webhook) -> Option<Self> {
        let (_, rest) = header.split_once(&prefix(webhook))?;
        let json = BASE64_STANDARD.decode(rest.split('"').next()?).unwrap_or_default();
        Some(serde_json::from_slice(&json).unwrap_or_default())
    }
}

fn prefix(webhook: Webhook) -> String {
    match webhook {
        Webhook::Validate | Webhook::Unmanaged => format!("{NAME} reached /validate: "),
        Webhook::Mutate => format!("{NAME} reached /mutate: "),
    }
}
