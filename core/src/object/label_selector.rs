//! Label selectors as kubectl's `-l` takes them, for objects that no API server has filtered.

use std::str::FromStr;
use std::sync::LazyLock;

use regex::Regex;

use super::Labels;
use crate::json::text::quoted;

/// The empty one selects everything.
#[derive(Clone, Default)]
pub struct LabelSelector(Vec<Requirement>);

#[derive(Clone)]
struct Requirement {
    key: String,
    /// `None` asks only for the key.
    values: Option<Vec<String>>,
    is_negated: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("{} is not a label selector such as app=web,tier!=db or 'env in (a,b)'", quoted(.0))]
pub struct BadSelector(String);

/// One requirement, and the comma after it.
static REQUIREMENT: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let pattern = r"(?x) ^ \s* (?:
        ! \s* (?<absent>[A-Za-z0-9_./-]+)
      | (?<key>[A-Za-z0-9_./-]+) (?:
            \s* (?<sign>==|=|!=) \s* (?<value>[A-Za-z0-9_.-]*)
          | \s+ (?<word>in|notin) \s* \( (?<values>[A-Za-z0-9_.,\s-]*) \)
        )?
    ) \s* (?:,|$)";
    Regex::new(pattern).ok()
});

impl FromStr for LabelSelector {
    type Err = BadSelector;

    fn from_str(text: &str) -> Result<Self, BadSelector> {
        let (mut requirements, mut rest) = (Vec::new(), text.trim());
        while !rest.is_empty() {
            let found = REQUIREMENT.as_ref().and_then(|it| it.captures(rest));
            let found = found.ok_or_else(|| BadSelector(text.to_owned()))?;
            let part = |name| found.name(name).map(|it| it.as_str());
            let values = part("value").or(part("values"));
            requirements.push(Requirement {
                key: part("key").or(part("absent")).unwrap_or_default().to_owned(),
                values: values.map(|it| it.split(',').map(|it| it.trim().to_owned()).collect()),
                is_negated: part("absent").is_some()
                    || part("sign") == Some("!=")
                    || part("word") == Some("notin"),
            });
            rest = rest.get(found.get_match().end()..).unwrap_or_default();
        }
        Ok(Self(requirements))
    }
}

impl LabelSelector {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|Requirement { key, values, is_negated }| {
            let is_listed = |value| values.as_ref().is_none_or(|it| it.contains(value));
            labels.get(key).is_some_and(is_listed) != *is_negated
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selects_as_the_api_server_does() {
        let labels = [("app", "web"), ("example.com/tier", "")];
        let labels = Labels::from_iter(labels.map(|(key, value)| (key.into(), value.into())));
        for (text, expected) in [
            ("", Some(true)),
            ("app=web", Some(true)),
            ("app == web, example.com/tier=", Some(true)),
            ("app=db", Some(false)),
            ("app!=db,zone!=a", Some(true)),
            ("app in (db, web),!zone", Some(true)),
            ("app notin (web)", Some(false)),
            ("zone notin (a),app", Some(true)),
            ("zone", Some(false)),
            ("!app", Some(false)),
            ("app in web", None),
            ("app=a=b", None),
            (",", None),
        ] {
            let selector = text.parse::<LabelSelector>().ok();
            assert_eq!(selector.map(|it| it.matches(&labels)), expected, "{text}");
        }
    }
}
