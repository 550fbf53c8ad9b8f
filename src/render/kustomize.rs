//! `kustomize build`, after the edits that Argo CD makes for an Application (`Build` in its
//! `util/kustomize`).

pub mod bounds;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde_json::Value;

use super::error::named;
use super::source::{PreparedSource, RenderContext, objects};
use super::{Error, offload};
use crate::argo::application::Kustomize;
use crate::json::text::shell_word;

pub const FILES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

pub async fn build(
    render: RenderContext<'_>,
    mut place: PreparedSource,
    options: Kustomize,
) -> Result<Vec<Value>, Error> {
    if !options.version.is_empty() {
        return Err(Error::Unsupported(format!(
            "with the Kustomize version {}",
            named(&options.version)
        )));
    }
    let mut flags = build_flags(&render.setting.build_options)?;
    let edits = edits(&place, &options)?;
    let inflates_charts = flags.iter().any(|flag| flag == "--enable-helm");
    let root = place.files.tree.root().to_owned();
    let path = Path::new(".").join(place.directory.strip_prefix(&root).unwrap_or(&place.directory));
    let words = flags.iter().cloned().chain([path.to_string_lossy().into_owned()]);
    let words = Vec::from_iter(words.map(|it| shell_word(&it).into_owned())).join(" ");
    let has_settings = !edits.is_empty() || !options.patches.is_empty();
    let note = if has_settings { " # after the Application's Kustomize settings" } else { "" };
    let command = format!("kustomize build {words}{note}");
    // Edits and downloaded charts change the shared checkout, which the next render has to restore.
    if inflates_charts || has_settings {
        place.mark_dirty();
    }
    for edit in edits {
        let edited = place.program("kustomize edit", render.timeout).args(edit).run().await?;
        edited.rendered(&root, BTreeSet::new, command.clone())?;
    }
    add_patches(&place, &options.patches)?;

    let is_unrestricted = flags.iter().any(|flag| flag.ends_with("LoadRestrictionsNone"));
    let (tree, directory) = (place.files.tree.clone(), place.directory.clone());
    // This is only a check: it fails if a kustomization names a path outside the checkout.
    offload(move || bounds::inputs(&tree, directory, is_unrestricted)).await?;
    if inflates_charts {
        let (version, apis) = render.capabilities(&options.kube_version, &options.api_versions);
        flags.push(format!("--helm-kube-version={version}"));
        flags.extend(apis.iter().map(|api| format!("--helm-api-versions={api}")));
    }
    let build = place.program("kustomize build", render.timeout).args(flags).args(["--", "."]);
    let output = build.run().await?.rendered(&root, BTreeSet::new, command)?;
    // The repository is released before the output is parsed, so that other renders need not wait.
    drop(place);
    objects(output).await
}

/// Argo CD's `kustomize.buildOptions`, without those that would let a repository run programs here.
/// A kustomization that needs one of them then fails to build.
fn build_flags(options: &str) -> Result<Vec<String>, Error> {
    let mut words = options.split_whitespace();
    let mut flags = Vec::new();
    while let Some(word) = words.next() {
        flags.push(match word.split_once('=').unwrap_or((word, "")) {
            ("--enable-alpha-plugins" | "--enable-exec", _) => continue,
            ("--enable-helm", "" | "true") => "--enable-helm".to_owned(),
            (flag @ ("--load-restrictor" | "--reorder"), "") => {
                format!("{flag}={}", words.next().unwrap_or_default())
            }
            ("--load-restrictor" | "--reorder", _) | (_, "false") => word.to_owned(),
            (flag, _) => {
                return Err(Error::Unsupported(format!(
                    "with the Kustomize option {}",
                    named(flag)
                )));
            }
        });
    }
    Ok(flags)
}

/// The arguments of each `kustomize edit`, in Argo CD's order.
fn edits(place: &PreparedSource, options: &Kustomize) -> Result<Vec<Vec<String>>, Error> {
    let expand = |text: &str| place.environment.expand(text);
    let one = |text: &str| Vec::from_iter((!text.is_empty()).then(|| text.to_owned()));
    let pairs = |map: &BTreeMap<String, String>, is_expanded: bool| {
        let pair = |(key, value): (_, &String)| {
            format!("{key}:{}", if is_expanded { expand(value) } else { value.clone() })
        };
        map.iter().map(pair).collect()
    };
    let replicas = options.replicas.iter().map(|it| match &it.count {
        Value::String(count) => format!("{}={count}", it.name),
        count => format!("{}={count}", it.name),
    });
    let mut components = Vec::new();
    for component in &options.components {
        let path = place.files.tree.resolve(&place.directory, component)?;
        components.extend(
            (path.exists() || !options.ignore_missing_components).then(|| component.clone()),
        );
    }
    let label_switches = [
        ("--force", options.force_common_labels),
        ("--without-selector", options.label_without_selector),
        ("--include-templates", options.label_include_templates),
    ];
    let edit = |command: [&str; 2], switches: &[(&str, bool)], operands: Vec<String>| {
        let switches = switches.iter().filter(|(_, is_on)| *is_on).map(|(switch, _)| *switch);
        let words = command.into_iter().chain(switches).chain(["--"]).map(str::to_owned);
        (!operands.is_empty()).then(|| words.chain(operands).collect())
    };
    let annotations = pairs(&options.common_annotations, options.common_annotations_envsubst);
    let edits = [
        edit(["set", "nameprefix"], &[], one(&options.name_prefix)),
        edit(["set", "namesuffix"], &[], one(&options.name_suffix)),
        edit(["set", "image"], &[], options.images.iter().map(|image| expand(image)).collect()),
        edit(["set", "replicas"], &[], replicas.collect()),
        edit(["add", "label"], &label_switches, pairs(&options.common_labels, true)),
        edit(["add", "annotation"], &[("--force", options.force_common_annotations)], annotations),
        edit(["set", "namespace"], &[], one(&options.namespace)),
        edit(["add", "component"], &[], components),
    ];
    Ok(edits.into_iter().flatten().collect())
}

/// Writes the Application's patches into the kustomization, since no `kustomize edit` takes a patch with all
/// its options.
fn add_patches(place: &PreparedSource, patches: &[Value]) -> Result<(), Error> {
    if patches.is_empty() {
        return Ok(());
    }
    let tree = &place.files.tree;
    let missing =
        || tree.invalid(&place.directory, "there is no kustomization to add the patches to");
    let path = bounds::kustomization_in(&place.directory).ok_or_else(missing)?;
    let Value::Object(mut kustomization) = tree.read_yaml(&path)? else {
        return Err(missing());
    };
    let own = kustomization.get("patches").and_then(Value::as_array).into_iter().flatten();
    let all = own.chain(patches).cloned().collect();
    kustomization.insert("patches".to_owned(), all);
    std::fs::write(&path, Value::Object(kustomization).to_string())
        .map_err(|cause| tree.invalid(&path, cause))
}
