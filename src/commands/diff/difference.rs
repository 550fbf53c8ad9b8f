//! The differences that `driftlock diff` reports for an object, and how their secret values are hidden.

use serde::Serialize;
use serde_json::Value;
use serde_with::skip_serializing_none;

use super::secret_values::SecretValues;
use crate::app_scan::ChangedLine;
use crate::commands::validation::Violation;
use crate::compare::{Change, Visibility};
use crate::object::{ObjectRef, Path};
use crate::policy::Grant;

#[derive(Serialize)]
pub struct InvalidField {
    pub object: ObjectRef,
    #[serde(flatten)]
    pub problem: Violation,
}

#[derive(Serialize)]
pub struct ChangedObject {
    pub object: ObjectRef,
    pub differences: Vec<Difference>,
}

#[skip_serializing_none]
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Difference {
    pub path: Path,
    pub change: Change,
    pub from: Option<Value>,
    pub to: Option<Value>,
    /// The lines or items that differ, if the values are long.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lines: Vec<ChangedLine>,
    pub visibility: Option<Visibility>,
    pub manager: Option<String>,
    pub exception: Option<Grant>,
    pub remark: Option<Explanation>,
}

/// What there is to know about a difference beyond its values. The variants from `NotArgos` on
/// say why a field would stay in the cluster after a sync.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Explanation {
    /// One side spells out what the API server fills in on the other.
    OnlyDefault,
    /// This part of the proposed change makes some live drift go away.
    ResolvesDrift,
    /// This live drift goes away with the proposed change.
    ResolvedByThisChange,
    /// A sync touches only what Argo CD wrote.
    NotArgos,
    /// A sync removes the key from `stringData`, and it is stored in `data`.
    StringData,
    /// The API server restores it from its deprecated alias.
    Alias,
    /// Server-side apply keeps what another manager also owns.
    CoOwned,
    /// Client-side apply removes only what last-applied has.
    NoLastApplied,
}

/// The differences of one object, by part of the report. `ApplicationDiff` describes each part.
#[derive(Default)]
pub(super) struct ObjectDifferences {
    pub this_change: Vec<Difference>,
    pub not_yet_synced: Vec<Difference>,
    pub live_drift: Vec<Difference>,
    pub left_behind: Vec<Difference>,
    pub only_defaults: Vec<Difference>,
    /// The object's mode is `disabled`.
    pub is_disabled: bool,
    /// It has fields of a program that may be a controller, which `live_drift` leaves out.
    pub is_undecided: bool,
}

impl Difference {
    pub(super) fn new(path: Path, change: Change) -> Self {
        Self {
            path,
            change,
            from: None,
            to: None,
            lines: Vec::new(),
            visibility: None,
            manager: None,
            exception: None,
            remark: None,
        }
    }

    /// Whether it touches render input that is written in the Application itself, such as Helm values.
    /// The values are searched too, since a difference may hold a whole source.
    fn is_of_inline_setting(&self) -> bool {
        const INLINE: [&str; 6] =
            ["helm", "patches", "plugin", "jsonnet", "templatePatch", "generators"];
        let mut texts =
            Vec::from_iter([&self.from, &self.to].into_iter().flatten().map(Value::to_string));
        texts.extend(self.lines.iter().map(|it| it.text.clone()));
        INLINE.iter().any(|name| {
            self.path.iter().any(|it| it.name() == Some(name))
                || texts.iter().any(|it| it.contains(&format!("\"{name}\":")))
        })
    }
}

impl ChangedObject {
    /// These settings of an Application or ApplicationSet go into a render, which may make a Secret of them.
    fn inline_settings(&mut self) -> impl Iterator<Item = &mut Difference> {
        let is_argos = self.object.group() == "argoproj.io";
        self.differences.iter_mut().filter(move |it| is_argos && it.is_of_inline_setting())
    }

    /// Hides the values of all inline settings, since not every reader of the output may read the cluster.
    pub fn hide_inline_settings(&mut self) {
        for difference in self.inline_settings() {
            (difference.from, difference.to) = (None, None);
            difference.lines.clear();
        }
    }

    /// Hides only the values that may hold one of `secrets`. This applies to every output format.
    pub(super) fn hide_inline_secrets(&mut self, secrets: &SecretValues) {
        for Difference { path, from, to, lines, .. } in self.inline_settings() {
            if [&*from, &*to].into_iter().flatten().any(|it| secrets.may_be_in(path, it)) {
                (*from, *to) = (None, None);
            }
            for line in lines {
                if secrets.may_be_in(path, &line.text.as_str().into()) {
                    "***".clone_into(&mut line.text);
                }
            }
        }
    }
}
