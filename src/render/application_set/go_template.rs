//! Runs an ApplicationSet's Go templates in Helm, which has the same engine and the same Sprig functions.
//!
//! Each text becomes a named template of a small chart. The few things in which Helm differs from
//! the set controller are rewritten first.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::sync::LazyLock;
use std::time::Duration;

use regex::{Captures, Regex};
use serde_json::{Value, json};

use super::{Parameters, items, text};
use crate::json::yaml;
use crate::render::Error;
use crate::render::charts::HelmHome;

const TIMEOUT: Duration = Duration::from_mins(2);

/// Helm has these, and the set controller does not.
const HELMS_OWN: [&str; 7] =
    ["include", "tpl", "required", "lookup", "toToml", "fromJsonArray", "toYamlPretty"];

const CHART: &str = r#"
{{- define "normalize" }}
  {{- regexReplaceAll "[^-a-z0-9.]" (lower .) "-" | trunc 253 | trimAll "-." }}
{{- end }}
{{- $input := fromJson (.Files.Get "input.json") }}
results:
{{- range $input.jobs }}
- {{ include .template (index $input.parameters (int .parameters)) | toJson }}
{{- end }}
"#;

const STRING: &str = r#""(?:[^"\\]|\\.)*"|`[^`]*`"#;

/// One `{{ ... }}` of a template. A `}}` inside a string or a comment does not end it.
static ACTION: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(&format!(r"(?s)\{{\{{(?:-? ?/\*.*?\*/|{STRING}|.)*?\}}\}}")).ok());

/// The parts of an action that may need rewriting. Strings and comments match only to be passed over.
static TOKEN: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let lookup = r"index\s+(?<map>\.(?:metadata\.labels|metadata\.annotations|values))\s";
    let chain = r"(?<start>\$\w*)?(?<fields>(?:\.[A-Za-z_]\w*)+)";
    Regex::new(&format!(r"(?s)/\*.*?\*/|{STRING}|\)[.\w]+|{lookup}|{chain}|\$?\w+")).ok()
});

/// Fills each text with its parameters. With `is_strict`, a missing key is an error.
pub async fn run(texts: &[(String, &Parameters)], is_strict: bool) -> Result<Vec<String>, Error> {
    if texts.is_empty() {
        return Ok(Vec::new());
    }
    let (mut names, mut chart) = (BTreeMap::new(), String::new());
    let (mut jobs, mut all) = (Vec::new(), Vec::<&Parameters>::new());
    for (text, parameters) in texts {
        if !names.contains_key(text) {
            let name = format!("text-{}", names.len());
            let _ = writeln!(
                chart,
                "{{{{ define \"{name}\" }}}}{}{{{{ end }}}}",
                for_helm(text, is_strict)?
            );
            names.insert(text, name);
        }
        // Texts in a row share their parameters, which are then written only once.
        if !all.last().is_some_and(|last| std::ptr::eq(*last, *parameters)) {
            all.push(parameters);
        }
        jobs.push(json!({"template": names.get(text), "parameters": all.len() - 1}));
    }

    let home = HelmHome::new()?;
    let (directory, _) = (home.scratch.directory("set")?, home.scratch.directory("set/templates")?);
    for (name, content) in [
        ("Chart.yaml", "{apiVersion: v2, name: set, version: 1.0.0}".to_owned()),
        ("input.json", json!({"jobs": jobs, "parameters": all}).to_string()),
        ("templates/all.yaml", chart + CHART),
    ] {
        let path = directory.join(name);
        std::fs::write(&path, content).map_err(|cause| Error::file(&path, cause))?;
    }
    let finished = home.helm("helm template", &directory, TIMEOUT)?.args(["."]).run().await?;
    let output = match finished.rendered(&directory, BTreeSet::new, String::new()) {
        Err(Error::Build { message, .. }) => {
            // What comes before is a place in the chart above, which the user has never seen.
            let cause = message.rsplit_once(">: ").or(message.split_once("): "));
            let cause = cause.map_or(message.as_str(), |(_, cause)| cause);
            return Err(Error::Invalid(format!("its template fails: {cause}")));
        }
        output => output?,
    };
    let output = yaml::read_documents(&output).unwrap_or_default().pop().unwrap_or_default();
    let results = Vec::from_iter(items(&output["results"]).iter().map(|it| text(it).to_owned()));
    if results.len() != texts.len() {
        return Err(Error::Invalid("its template has an `end` too many".to_owned()));
    }
    Ok(results)
}

/// Whether `parameters` have every field that `text` names.
pub fn can_fill(text: &str, parameters: &Parameters) -> bool {
    let mut has_all = true;
    rewritten(text, |token| {
        if let Some(fields) = token.name("fields").or(token.name("map")) {
            let mut names = fields.as_str().split('.').skip(1);
            let first = names.next().and_then(|name| parameters.get(name));
            has_all &= first.and_then(|it| names.try_fold(it, Value::get)).is_some();
        }
        String::new()
    });
    has_all
}

fn for_helm(text: &str, is_strict: bool) -> Result<String, Error> {
    let mut unknown = None;
    let text =
        rewritten(text, |token| match (&token[0], token.name("map"), token.name("fields")) {
            ("normalize", ..) => "include \"normalize\"".to_owned(),
            // The controller holds these as maps of strings, where a missing key gives an empty one.
            (_, Some(map), _) => format!("get (default dict {}) ", map.as_str()),
            (_, _, Some(fields)) if is_strict => {
                checked(token.name("start").map_or("", |it| it.as_str()), fields.as_str())
            }
            (word, ..) => {
                if HELMS_OWN.contains(&word) {
                    unknown = Some(word.to_owned());
                }
                word.to_owned()
            }
        });
    match unknown {
        Some(name) => {
            Err(Error::Invalid(format!("its template fails: there is no function {name}")))
        }
        None => Ok(text),
    }
}

/// Rewrites a chain such as `.a.b` so that it fails on a missing key, as with `missingkey=error`. Helm has no
/// switch for that. `start` is the variable before the chain, if there is one.
fn checked(start: &str, fields: &str) -> String {
    let (mut checks, mut chain) = (String::new(), start.to_owned());
    for name in fields.split('.').skip(1) {
        let map = if chain.is_empty() { "." } else { &chain };
        let _ = write!(
            checks,
            r#"(or (hasKey {map} "{name}") (fail "map has no entry for key {name}")) "#
        );
        chain.extend([".", name]);
    }
    format!("(and {checks}{chain})")
}

fn rewritten(text: &str, mut replace: impl FnMut(&Captures<'_>) -> String) -> String {
    let (Some(action), Some(token)) = (&*ACTION, &*TOKEN) else { return text.to_owned() };
    let in_action = |found: &Captures<'_>| token.replace_all(&found[0], &mut replace).into_owned();
    action.replace_all(text, in_action).into_owned()
}
