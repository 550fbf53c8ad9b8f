//! `helm template`, with Argo CD's arguments (`helmTemplate` in its repository server).
//!
//! From weakest to strongest: the chart's values, value files in order, inline values, parameters.

pub mod probe;
mod values;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde_json::Value;

use super::Error;
use super::charts::HelmHome;
use super::error::named;
use super::source::{PreparedSource, RenderContext, objects};
use super::tree::FileTree;
use crate::argo::application::{AppSource, Helm, SourceSpec};

pub const CHART_FILE: &str = "Chart.yaml";

pub async fn template(
    render: RenderContext<'_>,
    source: &AppSource,
    declared: &SourceSpec,
    mut place: PreparedSource,
    options: &Helm,
) -> Result<Vec<Value>, Error> {
    let mut home = HelmHome::new()?;
    let mut inputs = values::ValueFiles::new(options, &place.environment)?;
    inputs.read_own(render, &place)?;
    if inputs.has_borrowed(render) {
        // A chart from a chart repository holds nobody up, and would be downloaded twice.
        let kept = source.is_chart().then_some(place);
        inputs.read_borrowed(render).await?;
        place = match kept {
            Some(place) => place,
            None => render.place(source, declared).await?.0,
        };
    }
    let mut arguments = inputs.into_arguments(&home.scratch)?;
    arguments.extend(parameters(options, &place));
    arguments.extend(release(render, options)?);

    let run = |home: &HelmHome, place: &PreparedSource| {
        Ok::<_, Error>(
            home.helm("helm template", &place.directory, render.timeout)?
                .args(&arguments)
                .args(["--", "."])
                .run(),
        )
    };
    let probe = render.shows_values.then(|| probe::Probe::add(&mut place)).transpose()?;
    let mut finished = run(&home, &place)?.await?;
    if finished.complains_of(", but missing in charts") {
        add_dependencies(render, &place, options, &mut home)?;
        place.mark_dirty();
        home.helm("helm dependency build", &place.directory, render.timeout)?.output().await?;
        finished = run(&home, &place)?.await?;
    }
    drop((probe, place));
    objects(finished.output()?).await
}

fn release(render: RenderContext<'_>, options: &Helm) -> Result<Vec<String>, Error> {
    let or = |given: &str, default: &str| if given.is_empty() { default } else { given }.to_owned();
    let name = or(&options.release_name, render.plan.name.name());
    // Helm runs the name as a template, with functions that read the environment.
    if name.contains("{{") {
        return Err(Error::Unsupported("a release name that is a template".to_owned()));
    }
    let namespace = or(&options.namespace, &render.snapshot.namespace);
    let (version, apis) = render.capabilities(&options.kube_version, &options.api_versions);
    let valued =
        [("name-template", name.as_str()), ("namespace", &namespace), ("kube-version", version)];
    let valued = valued.into_iter().chain(apis.iter().map(|api| ("api-versions", api.as_str())));
    let switches = [
        ("--include-crds", !options.skip_crds),
        ("--skip-tests", options.skip_tests),
        ("--skip-schema-validation", options.skip_schema_validation),
    ];
    Ok((valued.filter(|(_, value)| !value.is_empty()))
        .map(|(flag, value)| format!("--{flag}={value}"))
        .chain(switches.iter().filter(|(_, is_on)| *is_on).map(|(flag, _)| (*flag).to_owned()))
        .collect())
}

/// Of two parameters with one name, the last counts.
fn parameters(options: &Helm, place: &PreparedSource) -> Vec<String> {
    let by_name: BTreeMap<_, _> = (options.parameters.iter())
        .map(|it| ((if it.force_string { "set-string" } else { "set" }, &it.name), &it.value))
        .collect();
    (by_name.into_iter())
        .map(|((flag, name), value)| {
            format!("--{flag}={name}={}", escape_commas(&place.environment.expand(value)))
        })
        .collect()
}

/// To Helm a comma starts the next parameter, except in a `{list}`.
fn escape_commas(value: &str) -> String {
    if value.starts_with('{') && value.ends_with('}') {
        return value.to_owned();
    }
    value.replace("\\,", ",").replace(',', "\\,")
}

fn add_dependencies(
    render: RenderContext<'_>,
    place: &PreparedSource,
    options: &Helm,
    home: &mut HelmHome,
) -> Result<(), Error> {
    let tree = &place.files.tree;
    let urls = dependencies(tree, &place.directory)?;
    for url in urls.iter().filter(|url| !url.is_empty()) {
        if let Some(path) = url.strip_prefix("file://") {
            tree.inside(&place.directory.join(path))
                .ok_or_else(|| Error::Escapes(format!("the dependency {}", named(url))))?;
        } else if url.contains("://") {
            let login = render.setting.credentials.login(url, &render.plan.project)?;
            home.add(url, &login, options.pass_credentials)?;
        } else {
            return Err(Error::Unsupported(format!(
                "a dependency on the repository alias {}",
                named(url)
            )));
        }
    }
    Ok(())
}

/// The repositories of the dependencies of the chart in `directory`.
pub fn dependencies(tree: &FileTree, directory: &Path) -> Result<BTreeSet<String>, Error> {
    let mut urls = BTreeSet::new();
    for file in [CHART_FILE, "Chart.lock", "requirements.yaml", "requirements.lock"] {
        let path = directory.join(file);
        let listed = if path.is_file() { tree.read_yaml(&path)? } else { Value::Null };
        let dependencies =
            listed.get("dependencies").and_then(Value::as_array).into_iter().flatten();
        urls.extend(dependencies.filter_map(|it| Some(it.get("repository")?.as_str()?.to_owned())));
    }
    Ok(urls)
}
