//! The `$ARGOCD_APP_*` variables of Argo CD's build environment. An Application may use them in its Helm
//! parameters and value file paths, and in its Kustomize images, labels and annotations.

use super::Plan;
use crate::argo::Snapshot;
use crate::argo::application::AppSource;

#[derive(Clone)]
pub struct Environment(Vec<(&'static str, String)>);

impl Environment {
    pub fn new(plan: &Plan, snapshot: &Snapshot, source: &AppSource, path: &str) -> Self {
        let revision = source.revision.as_str();
        let start = |length| revision.get(..length).unwrap_or(revision);
        let variables = [
            ("ARGOCD_APP_NAME", plan.instance.as_str()),
            ("ARGOCD_APP_NAMESPACE", &snapshot.namespace),
            ("ARGOCD_APP_PROJECT_NAME", &plan.project),
            ("ARGOCD_APP_REVISION", revision),
            ("ARGOCD_APP_REVISION_SHORT", start(7)),
            ("ARGOCD_APP_REVISION_SHORT_8", start(8)),
            ("ARGOCD_APP_SOURCE_REPO_URL", source.repository()),
            ("ARGOCD_APP_SOURCE_PATH", path),
            ("ARGOCD_APP_SOURCE_TARGET_REVISION", source.target_revision()),
        ];
        Self(variables.map(|(name, value)| (name, value.to_owned())).into())
    }

    /// Replaces `$NAME` and `${NAME}` as Go's `os.Expand` does. An unknown variable is empty, and `$$` is a
    /// dollar sign.
    pub fn expand(&self, mut text: &str) -> String {
        let mut expanded = String::new();
        while let Some((before, after)) = text.split_once('$') {
            expanded.push_str(before);
            let (name, rest) = variable(after);
            expanded.push_str(match name {
                Some("$") | None => "$",
                Some(name) => {
                    self.0.iter().find(|(known, _)| *known == name).map_or("", |(_, value)| value)
                }
            });
            text = rest;
        }
        expanded + text
    }
}

/// Splits the text after a `$` into the variable's name, if there is one, and the rest.
fn variable(text: &str) -> (Option<&str>, &str) {
    if let Some(braced) = text.strip_prefix('{') {
        let (name, rest) = braced.split_once('}').unwrap_or(("", braced));
        return (Some(name), rest);
    }
    let length = if text.starts_with(|c: char| "*#$@!?-".contains(c) || c.is_ascii_digit()) {
        1
    } else {
        text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len())
    };
    let (name, rest) = text.split_at(length);
    (Some(name).filter(|name| !name.is_empty()), rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn expands_as_go_does_and_never_from_the_process() {
        let environment = Environment(vec![("ARGOCD_APP_NAME", "shop".to_owned())]);
        for (text, expected) in [
            ("$ARGOCD_APP_NAME-a ${ARGOCD_APP_NAME}b", "shop-a shopb"),
            ("$HOME${PATH}.", "."),
            ("$$ARGOCD_APP_NAME", "$ARGOCD_APP_NAME"),
            ("$(POD) 5$ $12 é$é $", "$(POD) 5$ 2 é$é $"),
            ("a${}b${c", "abc"),
        ] {
            assert_eq!(environment.expand(text), expected, "{text}");
        }
    }
}
