//! Puts parameters into each string of a template, in either of an ApplicationSet's two syntaxes.

use serde_json::{Map, Value};

use super::{Parameters, go_template, items};
use crate::render::Error;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Syntax {
    /// `{{path.basename}}` stands for the parameter of that very name.
    Plain,
    /// `is_strict` is the option `missingkey=error`.
    Go { is_strict: bool },
}

impl Syntax {
    pub fn of(spec: &Value) -> Self {
        if spec["goTemplate"] != true {
            return Self::Plain;
        }
        Self::Go {
            is_strict: items(&spec["goTemplateOptions"]).contains(&"missingkey=error".into()),
        }
    }

    /// Fills each template with its parameters. All are taken at once, since Go's syntax costs a run of Helm.
    pub async fn fill(self, jobs: &[(&Value, &Parameters)]) -> Result<Vec<Value>, Error> {
        // This first walk only collects the strings. The second puts in their results in the same order.
        let mut texts = Vec::new();
        for (template, parameters) in jobs {
            replaced(template, &mut |text| {
                texts.push((text.to_owned(), *parameters));
                String::new()
            });
        }
        let results = match self {
            Self::Plain => texts.iter().map(|(text, parameters)| plain(text, parameters)).collect(),
            Self::Go { is_strict } => go_template::run(&texts, is_strict).await?,
        };
        let mut results = results.into_iter();
        let mut next = |_: &str| results.next().unwrap_or_default();
        Ok(jobs.iter().map(|(template, _)| replaced(template, &mut next)).collect())
    }
}

/// `value`, with `replace` called on each key and string that has a `{{` tag.
fn replaced(value: &Value, replace: &mut dyn FnMut(&str) -> String) -> Value {
    match value {
        Value::String(text) if text.contains("{{") => replace(text).into(),
        Value::Array(items) => items.iter().map(|it| replaced(it, replace)).collect(),
        Value::Object(fields) => {
            let mut new = Map::new();
            for (name, field) in fields {
                let name = if name.contains("{{") { replace(name) } else { name.clone() };
                new.insert(name, replaced(field, replace));
            }
            new.into()
        }
        other => other.clone(),
    }
}

/// Replaces each `{{name}}` with that parameter. A tag that names no parameter stays as it is.
fn plain(mut text: &str, parameters: &Parameters) -> String {
    let mut filled = String::new();
    while let Some((before, rest)) = text.split_once("{{")
        && let Some((tag, after)) = rest.split_once("}}")
    {
        match parameters.get(tag.trim()).and_then(Value::as_str) {
            Some(value) => filled.extend([before, value]),
            None => filled.extend([before, "{{", tag, "}}"]),
        }
        text = after;
    }
    filled + text
}
