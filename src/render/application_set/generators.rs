//! The ApplicationSet generators that need only Git and the list of clusters. Each gives one map of
//! parameters for each Application.
//!
//! "The controller" is Argo CD's ApplicationSet controller, whose results these must match. Without
//! `goTemplate` (`Syntax::Plain`), parameters are flat strings under dotted names. With it, they are nested.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde_json::{Map, Value, json};

use super::template::Syntax;
use super::{GeneratorInputs, Parameters, go_template, items, text};
use crate::argo::Glob;
use crate::json::yaml;
use crate::render::error::named;
use crate::render::{Error, RegisteredCluster};

/// The limit for one matrix, since nested matrices multiply their sizes.
const MOST_APPLICATIONS: usize = 20_000;

pub struct Generators<'a, I> {
    pub syntax: Syntax,
    pub inputs: &'a I,
}

impl<I: GeneratorInputs> Generators<'_, I> {
    /// Runs one item of a list of `generators`.
    pub async fn run(&self, generator: &Value) -> Result<Vec<Parameters>, Error> {
        let mut all = Vec::new();
        for (kind, spec) in generator.as_object().into_iter().flatten() {
            let found = match kind.as_str() {
                _ if spec.is_null() => continue,
                "selector" => continue,
                "list" => self.list(spec)?,
                "git" if items(&spec["directories"]).is_empty() => self.files(spec).await?,
                "git" => self.directories(spec).await?,
                "clusters" => self.clusters(spec).await?,
                "matrix" => Box::pin(self.matrix(spec)).await?,
                "merge" => Box::pin(self.merge(spec)).await?,
                other => return Err(Error::Unsupported(format!("the generator {}", named(other)))),
            };
            all.extend(found);
        }
        all.retain(|it| selects(&generator["selector"], &flattened(it)));
        Ok(all)
    }

    fn list(&self, spec: &Value) -> Result<Vec<Parameters>, Error> {
        let mut all = maps(items(&spec["elements"]), "an element of its list")?;
        if self.syntax == Syntax::Plain {
            for element in &mut all {
                if let Some(Value::Object(values)) = element.remove("values") {
                    element.extend(
                        values.into_iter().map(|(name, it)| (format!("values.{name}"), it)),
                    );
                }
                if !element.values().all(Value::is_string) {
                    return Err(invalid(
                        "without goTemplate, a list's elements may hold only strings",
                    ));
                }
            }
        }
        let more = first_document(text(&spec["elementsYaml"]).as_bytes(), "its elementsYaml")?;
        all.extend(maps(items(&more), "an item of its elementsYaml")?);
        Ok(all)
    }

    async fn directories(&self, spec: &Value) -> Result<Vec<Parameters>, Error> {
        let files =
            self.inputs.files(text(&spec["repoURL"]), text(&spec["revision"]), &|_| false).await?;
        let mut directories = BTreeSet::new();
        for file in files.keys() {
            directories.extend(file.match_indices('/').filter_map(|(end, _)| file.get(..end)));
        }
        // Here `*` stays within one name.
        let compile = |pattern: &str| Vec::from_iter(pattern.split('/').map(Glob::new));
        let rules = PathRules::of(&spec["directories"], compile);
        directories.retain(|directory| {
            let names = Vec::from_iter(directory.split('/'));
            let fits = |globs: &Vec<Glob>| {
                globs.len() == names.len()
                    && globs.iter().zip(&names).all(|(it, name)| it.matches(name))
            };
            !names.iter().any(|it| it.starts_with('.')) && rules.take(fits)
        });
        let all = directories.into_iter().map(|it| self.path_parameters(spec, it, None));
        self.with_values(spec, all.collect()).await
    }

    async fn files(&self, spec: &Value) -> Result<Vec<Parameters>, Error> {
        // As for `git ls-files`: `*` crosses slashes, and a directory stands for all that it holds.
        let compile = |pattern: &str| {
            let pattern = pattern.trim_start_matches("./").trim_end_matches('/');
            let is_literal = !pattern.contains(['*', '?', '[']);
            [
                Glob::new(pattern),
                if is_literal { Glob::new(&format!("{pattern}/*")) } else { Glob::Nothing },
            ]
        };
        let rules = PathRules::of(&spec["files"], compile);
        let is_wanted = |file: &str| rules.take(|globs| globs.iter().any(|it| it.matches(file)));
        let files =
            self.inputs.files(text(&spec["repoURL"]), text(&spec["revision"]), &is_wanted).await?;
        let mut all = Vec::new();
        for (file, content) in files.iter().filter(|(file, _)| is_wanted(file)) {
            let objects = match first_document(content, &named(file))? {
                Value::Null => vec![Map::new()],
                Value::Array(objects) => maps(&objects, &format!("an item of {}", named(file)))?,
                object => maps(&[object], &named(file))?,
            };
            let (directory, name) = file.rsplit_once('/').unwrap_or((".", file));
            for mut parameters in objects {
                if self.syntax == Syntax::Plain {
                    parameters = flattened(&parameters)
                        .into_iter()
                        .map(|(key, it)| (key, it.into()))
                        .collect();
                }
                parameters.extend(self.path_parameters(spec, directory, Some(name)));
                all.push(parameters);
            }
        }
        self.with_values(spec, all).await
    }

    fn path_parameters(&self, spec: &Value, directory: &str, file: Option<&str>) -> Parameters {
        let mut parts = Map::new();
        for (key, name) in [("basename", directory.rsplit('/').next()), ("filename", file)] {
            if let Some(name) = name {
                parts.insert(key.to_owned(), name.into());
                parts.insert(format!("{key}Normalized"), normalized(name).into());
            }
        }
        let prefix = text(&spec["pathParamPrefix"]);
        if self.syntax == Syntax::Plain {
            let path = if prefix.is_empty() { "path".to_owned() } else { format!("{prefix}.path") };
            let mut all =
                Map::from_iter(parts.into_iter().map(|(key, it)| (format!("{path}.{key}"), it)));
            for (position, name) in directory.split('/').enumerate() {
                all.insert(format!("{path}[{position}]"), name.into());
            }
            all.insert(path, directory.into());
            return all;
        }
        parts.insert("path".to_owned(), directory.into());
        parts.insert("segments".to_owned(), directory.split('/').collect());
        match prefix {
            "" => Map::from_iter([("path".to_owned(), parts.into())]),
            prefix => Map::from_iter([(prefix.to_owned(), json!({"path": parts}))]),
        }
    }

    async fn clusters(&self, spec: &Value) -> Result<Vec<Parameters>, Error> {
        let selector = &spec["selector"];
        let has_selector = !items(&selector["matchExpressions"]).is_empty()
            || selector["matchLabels"].as_object().is_some_and(|it| !it.is_empty());
        let mut all = Vec::new();
        for cluster in self.inputs.clusters().await? {
            let is_implicit = cluster.is_implicit();
            let RegisteredCluster { name, server, project, mut labels, annotations, .. } = cluster;
            labels.insert("argocd.argoproj.io/secret-type".to_owned(), "cluster".to_owned());
            // Argo CD's own cluster is implicit if it has no Secret. Then no selector matches it.
            if (is_implicit && has_selector) || !selects(selector, &labels) {
                continue;
            }
            let own = [
                ("nameNormalized", normalized(&name)),
                ("name", name),
                ("server", server),
                ("project", project),
            ];
            let mut parameters = Map::from_iter(own.map(|(key, it)| (key.to_owned(), it.into())));
            if !is_implicit {
                let metadata = json!({"labels": labels, "annotations": annotations});
                parameters.insert("metadata".to_owned(), metadata);
            }
            if self.syntax == Syntax::Plain {
                parameters =
                    flattened(&parameters).into_iter().map(|(key, it)| (key, it.into())).collect();
            }
            all.push(parameters);
        }
        let all = self.with_values(spec, all).await?;
        if spec["flatList"] == true {
            return Ok(vec![Map::from_iter([("clusters".to_owned(), json!(all))])]);
        }
        Ok(all)
    }

    /// Adds the generator's `values`, which are templates themselves.
    async fn with_values(
        &self,
        spec: &Value,
        mut all: Vec<Parameters>,
    ) -> Result<Vec<Parameters>, Error> {
        let values = &spec["values"];
        if values.as_object().is_none_or(Map::is_empty) {
            return Ok(all);
        }
        let filled = self.syntax.fill(&Vec::from_iter(all.iter().map(|it| (values, it)))).await?;
        for (parameters, values) in all.iter_mut().zip(filled) {
            if self.syntax == Syntax::Plain {
                let values = values.as_object().into_iter().flatten();
                parameters.extend(values.map(|(name, it)| (format!("values.{name}"), it.clone())));
            } else {
                parameters.insert("values".to_owned(), values);
            }
        }
        Ok(all)
    }

    /// Pairs each result of the first generator with each of the second. The second may use the first one's
    /// parameters, so it runs once for each distinct way in which they fill it.
    async fn matrix(&self, spec: &Value) -> Result<Vec<Parameters>, Error> {
        let [first, second] = items(&spec["generators"]) else {
            return Err(invalid("a matrix needs exactly two generators"));
        };
        let outer = self.run(first).await?;
        let (templates, later): (Vec<_>, Vec<_>) =
            outer.iter().map(|it| self.split_values(second, it)).unzip();
        let filled = self.syntax.fill(&Vec::from_iter(templates.iter().zip(&outer))).await?;
        let (mut all, mut known) = (Vec::new(), HashMap::new());
        for ((outer, mut generator), later) in outer.iter().zip(filled).zip(later) {
            json_patch::merge(&mut generator, &later);
            if !known.contains_key(&generator) {
                known.insert(generator.clone(), self.run(&generator).await?);
            }
            for inner in known.get(&generator).into_iter().flatten() {
                let differs =
                    |(key, it): &(&String, &Value)| inner.get(*key).is_some_and(|own| own != *it);
                if self.syntax == Syntax::Plain
                    && let Some((key, _)) = outer.iter().find(differs)
                {
                    return Err(invalid(&format!(
                        "both generators of a matrix give {}",
                        named(key)
                    )));
                }
                all.push(overridden(inner, outer));
            }
            if all.len() > MOST_APPLICATIONS {
                return Err(Error::Unsupported(format!(
                    "more than {MOST_APPLICATIONS} Applications"
                )));
            }
        }
        Ok(all)
    }

    /// Splits off the `values` of `generator` that `outer` cannot fill, since they need the generator's own
    /// parameters. Returns the rest of the generator, and a merge patch that puts them back.
    fn split_values(&self, generator: &Value, outer: &Parameters) -> (Value, Value) {
        let (mut now, mut later) = (generator.clone(), json!({}));
        if self.syntax == Syntax::Plain {
            return (now, later);
        }
        for (kind, spec) in now.as_object_mut().into_iter().flatten() {
            if let Some(Value::Object(values)) = spec.get_mut("values") {
                values.retain(|name, value| {
                    let is_ready = go_template::can_fill(text(value), outer);
                    if !is_ready {
                        json_patch::merge(&mut later, &json!({kind: {"values": {name: value}}}));
                    }
                    is_ready
                });
            }
        }
        (now, later)
    }

    async fn merge(&self, spec: &Value) -> Result<Vec<Parameters>, Error> {
        let (keys, generators) = (items(&spec["mergeKeys"]), items(&spec["generators"]));
        if keys.is_empty() || generators.len() < 2 {
            return Err(invalid("a merge needs mergeKeys and at least two generators"));
        }
        let mut merged = BTreeMap::new();
        for (position, generator) in generators.iter().enumerate() {
            let mut seen = BTreeSet::new();
            for parameters in self.run(generator).await? {
                let key = json!(Vec::from_iter(keys.iter().map(|it| parameters.get(text(it)))))
                    .to_string();
                if !seen.insert(key.clone()) {
                    return Err(invalid("a generator of a merge gives the same mergeKeys twice"));
                }
                if position == 0 {
                    merged.insert(key, parameters);
                } else if let Some(base) = merged.get_mut(&key) {
                    *base = overridden(base, &parameters);
                }
            }
        }
        Ok(merged.into_values().collect())
    }
}

/// The paths of a Git generator, each with whether it excludes.
struct PathRules<T>(Vec<(T, bool)>);

impl<T> PathRules<T> {
    fn of(rules: &Value, compile: impl Fn(&str) -> T) -> Self {
        Self(
            items(rules)
                .iter()
                .map(|it| (compile(text(&it["path"])), it["exclude"] == true))
                .collect(),
        )
    }

    /// Whether a path is selected: some rule fits it, and none that fits excludes it.
    fn take(&self, fits: impl Fn(&T) -> bool) -> bool {
        let fitting = Vec::from_iter(self.0.iter().filter(|(pattern, _)| fits(pattern)));
        !fitting.is_empty() && fitting.iter().all(|(_, excludes)| !excludes)
    }
}

fn invalid(reason: &str) -> Error {
    Error::Invalid(reason.to_owned())
}

fn first_document(content: &[u8], what: &str) -> Result<Value, Error> {
    let documents =
        yaml::read_documents(content).map_err(|cause| invalid(&format!("{what}: {cause}")))?;
    Ok(documents.into_iter().next().unwrap_or_default())
}

fn maps(values: &[Value], what: &str) -> Result<Vec<Parameters>, Error> {
    let maps: Option<Vec<_>> = values.iter().map(|it| it.as_object().cloned()).collect();
    maps.ok_or_else(|| invalid(&format!("{what} is not a map")))
}

fn overridden(base: &Parameters, top: &Parameters) -> Parameters {
    let mut merged = base.clone();
    for (name, value) in top {
        json_patch::merge(merged.entry(name).or_insert(Value::Null), value);
    }
    merged
}

/// `SanitizeName` in the controller.
fn normalized(name: &str) -> String {
    let name = name.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-");
    name.get(..253).unwrap_or(&name).trim_matches(['-', '.']).to_owned()
}

/// Each scalar under its dotted path, as Go prints it.
fn flattened(parameters: &Parameters) -> BTreeMap<String, String> {
    let mut flat = BTreeMap::new();
    let mut waiting = Vec::from_iter(parameters.iter().map(|(key, it)| (key.clone(), it)));
    while let Some((key, value)) = waiting.pop() {
        let printed = match value {
            Value::Object(fields) => {
                waiting.extend(fields.iter().map(|(name, it)| (format!("{key}.{name}"), it)));
                continue;
            }
            Value::Array(items) => {
                waiting
                    .extend(items.iter().enumerate().map(|(at, it)| (format!("{key}.{at}"), it)));
                continue;
            }
            Value::String(text) => text.clone(),
            Value::Number(number) => go_float(number.as_f64().unwrap_or_default()),
            Value::Bool(switch) => switch.to_string(),
            Value::Null => "<nil>".to_owned(),
        };
        flat.insert(key, printed);
    }
    flat
}

/// The controller reads every number as a float, so that a million becomes `1e+06`.
fn go_float(number: f64) -> String {
    let scientific = format!("{number:e}");
    let (digits, exponent) = scientific.split_once('e').unwrap_or_default();
    match exponent.parse::<i32>() {
        Ok(exponent) if !(-4..6).contains(&exponent) => format!("{digits}e{exponent:+03}"),
        _ => number.to_string(),
    }
}

fn selects(selector: &Value, labels: &BTreeMap<String, String>) -> bool {
    let mut wanted = selector["matchLabels"].as_object().into_iter().flatten();
    let holds = |expression: &Value| {
        let value = labels.get(text(&expression["key"]));
        let is_listed = value.is_some_and(|it| items(&expression["values"]).contains(&json!(it)));
        match text(&expression["operator"]) {
            "In" => is_listed,
            "NotIn" => !is_listed,
            "Exists" => value.is_some(),
            _ => value.is_none(),
        }
    };
    wanted.all(|(key, value)| labels.get(key).is_some_and(|it| it == text(value)))
        && items(&selector["matchExpressions"]).iter().all(holds)
}
