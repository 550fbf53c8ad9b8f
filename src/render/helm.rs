//! `helm template`, with Argo CD's arguments (`helmTemplate` in its repository server).
//!
//! From weakest to strongest: the chart's values, value files in order, inline values, parameters.

pub mod probe;
mod values;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::charts::HelmHome;
use super::error::named;
use super::source::{PreparedSource, RenderContext, objects, referenced};
use super::tree::FileTree;
use super::{Error, failure};
use crate::argo::application::{AppSource, Helm, SourceSpec};
use crate::json::text::shell_word;
use crate::json::yaml;

pub const CHART_FILE: &str = "Chart.yaml";

/// Renders the chart at `place`. `declared` is the source as the Application writes it, and `options` are its
/// Helm settings after any `.argocd-source.yaml`.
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
        // Borrowed value files lie in another source (`$ref/...`), which may need the same repository's lock.
        // So a Git checkout is released here and taken again. A downloaded chart holds no lock, and is kept.
        let kept = source.is_chart().then_some(place);
        inputs.read_borrowed(render).await?;
        place = match kept {
            Some(place) => place,
            None => render.place(source, declared).await?.0,
        };
    }
    let given = inputs.contents();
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
    // Dependencies are downloaded only if Helm misses them, since a chart may already contain them.
    if finished.complains_of(", but missing in charts") {
        add_dependencies(render, &place, options, &mut home)?;
        place.mark_dirty();
        home.helm("helm dependency build", &place.directory, render.timeout)?.output().await?;
        finished = run(&home, &place)?.await?;
    }
    let values = || strings_among_values(&given, options, &place);
    let command = command_line(render, source, declared, options);
    let output = finished.rendered(place.files.tree.root(), values, command)?;
    // The repository is released before the output is parsed, so that other renders need not wait.
    drop((probe, place));
    objects(output).await
}

/// The strings to hide in Helm's error. A chart may quote any value, and any may be meant for a Secret.
fn strings_among_values(
    given: &[Vec<u8>],
    options: &Helm,
    place: &PreparedSource,
) -> BTreeSet<String> {
    let own = place.files.tree.read(&place.directory.join("values.yaml")).unwrap_or_default();
    let mut strings = BTreeSet::from_iter(options.parameters.iter().map(|it| it.value.clone()));
    for content in given.iter().chain([&own]) {
        let whole = || vec![String::from_utf8_lossy(content).into()];
        for document in yaml::read_documents(content).unwrap_or_else(|_| whole()) {
            failure::collect_strings(&document, &mut strings);
        }
    }
    strings
}

/// The render as a user would type it at the repository's root. It leaves out inline values.
fn command_line(
    render: RenderContext<'_>,
    source: &AppSource,
    declared: &SourceSpec,
    options: &Helm,
) -> String {
    let or = |given: &str, default: &str| if given.is_empty() { default } else { given }.to_owned();
    let mut words = vec![or(&options.release_name, render.plan.name.name())];
    let repository = failure::without_passwords(source.repository());
    if !source.is_chart() {
        words.push(format!("./{}", declared.path));
    } else if repository.starts_with("http") {
        words.extend([source.chart().to_owned(), format!("--repo={repository}")]);
    } else if repository.starts_with("oci://") {
        words.push(repository);
    } else {
        words.push(format!("oci://{repository}/{}", source.chart()));
    }
    if source.is_chart() {
        words.push(format!("--version={}", source.revision));
    }
    words.push(format!("--namespace={}", or(&options.namespace, &render.snapshot.namespace)));
    for file in &options.value_files {
        let path = match (referenced(render.snapshot, file), file.strip_prefix('/')) {
            (Some((_, path)), _) | (None, Some(path)) => PathBuf::from(path),
            (None, None) => Path::new(&declared.path).join(file),
        };
        words.push(format!("--values={}", path.display()));
    }
    let has_inline = !options.values.is_empty()
        || options.values_object.is_some()
        || !options.parameters.is_empty()
        || !options.file_parameters.is_empty();
    let note = if has_inline { " # and the Application's inline values" } else { "" };
    format!(
        "helm template {}{note}",
        Vec::from_iter(words.iter().map(|it| shell_word(it))).join(" ")
    )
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

/// The `--set` and `--set-string` flags. Of two of one kind with the same name, the last counts.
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

/// Tells `home` of each dependency's repository, and checks that a `file://` one is inside the checkout.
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
        } else if !home.add_users_alias(url) {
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
