//! An Application's own manifest in the working copy, where inline values can be edited.
//!
//! `driftlock adopt` may write an edit there, as into Helm values in the Application's source. The draft is
//! the working copy with the changes that it has accepted so far.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use super::draft::{Draft, FilePosition};
use crate::argo::Application;
use crate::argo::application::AppSource;
use crate::render::Error;

/// The one file that declares `application` just as Argo CD has it, or with more inline values from an
/// earlier adoption. If a template or a patch changes the manifest before Argo CD gets it, a render from that
/// file would prove nothing, so the file does not count.
pub fn file_of(application: &Application, draft: &Draft<'_>) -> Result<Option<PathBuf>, Error> {
    let is_template = |file: &Path| {
        let mut templates = file.ancestors().filter(|it| it.ends_with("templates"));
        templates.any(|it| draft.read(&it.with_file_name("Chart.yaml")).is_some())
    };
    let is_verbatim = |file: &PathBuf| {
        let (live, written) =
            (application.editable(), declared(application, draft, Some(file)).editable());
        live.sources.iter().zip(&written.sources).all(|(live, written)| agree(live, written))
    };
    let mut files = draft.copy.yaml_files()?;
    files.retain(|file| {
        find(application, draft, file).is_some() && !is_template(file) && is_verbatim(file)
    });
    Ok(if files.len() == 1 { files.pop() } else { None })
}

/// Whether both are the same source, except that `written` may have more inline Helm values.
fn agree(live: &AppSource, written: &AppSource) -> bool {
    let split = |source: &AppSource| {
        let mut settings = source.to_value();
        let mut helm =
            settings.as_object_mut().and_then(|it| it.remove("helm")).unwrap_or_default();
        let inline = ["values", "valuesObject"].map(|name| helm.as_object_mut()?.remove(name));
        let helm = Some(helm).filter(|it| it.as_object().is_some_and(|it| !it.is_empty()));
        ((source.revision.clone(), settings, helm), inline.map(Option::unwrap_or_default))
    };
    let ((live, few), (written, more)) = (split(live), split(written));
    live == written && few.iter().zip(&more).all(|(few, more)| is_within(few, more))
}

fn is_within(few: &Value, more: &Value) -> bool {
    match (few, more) {
        (Value::Null, _) => true,
        (Value::Object(few), Value::Object(more)) => {
            few.iter().all(|(name, it)| more.get(name).is_some_and(|other| is_within(it, other)))
        }
        (Value::Array(few), Value::Array(more)) => more.starts_with(few),
        (Value::String(few), Value::String(more)) => {
            let mut more = more.lines();
            few.lines().all(|line| more.any(|it| it == line))
        }
        _ => few == more,
    }
}

/// `application` with the spec that its manifest in `file` has by now.
pub fn declared(application: &Application, draft: &Draft<'_>, file: Option<&Path>) -> Application {
    let manifest = file.and_then(|file| find(application, draft, file));
    let spec = manifest.and_then(|it| Application::deserialize(it.value()).ok()).map(|it| it.spec);
    Application { spec: spec.unwrap_or_else(|| application.spec.clone()), ..application.clone() }
}

/// The manifest of `application` in `file`. Each cluster's Applications may have the same names, so the
/// destination must agree too.
pub fn find(application: &Application, draft: &Draft<'_>, file: &Path) -> Option<FilePosition> {
    let identity = |it: &Application| {
        let (sources, cluster) = (it.editable(), it.spec.destination.cluster().to_owned());
        (it.metadata.name.clone(), sources.sources.len(), cluster, sources.namespace)
    };
    draft.manifests(file, "Application").into_iter().find(|place| {
        Application::deserialize(place.value())
            .is_ok_and(|it| identity(&it) == identity(application))
    })
}

/// The source at `position` in the Application's own manifest, which is in `file`.
pub fn source(
    application: &Application,
    draft: &Draft<'_>,
    file: Option<&Path>,
    position: usize,
) -> Option<FilePosition> {
    let manifest = find(application, draft, file?)?;
    Some(if application.has_source_list() {
        manifest.at(&format!("/spec/sources/{position}"))
    } else {
        manifest.at("/spec/source")
    })
}
