//! A directory of plain manifests (`findManifests` in Argo CD's repository server).

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use memchr::memmem;
use serde_json::Value;

use super::Error;
use super::tree::{FileTree, files_below};
use crate::argo::Glob;
use crate::argo::application::Directory;
use crate::json::yaml;

const SKIP_MARKER: &str = "+argocd:skip-file-rendering";

/// The files in `directory` that may hold manifests, after the source's `include` and `exclude`.
pub fn files(directory: &Path, options: &Directory) -> Result<Vec<PathBuf>, Error> {
    let glob = |pattern: &str| (!pattern.is_empty()).then(|| Glob::new(pattern));
    let (include, exclude) = (glob(&options.include), glob(&options.exclude));
    let mut files = files_below(directory, options.recurse)?;
    files.retain(|path| {
        let name = path.strip_prefix(directory).unwrap_or(path).to_string_lossy();
        let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
        ["yaml", "yml", "json", "jsonnet"].contains(&extension)
            && !exclude.as_ref().is_some_and(|glob| glob.matches(&name))
            && include.as_ref().is_none_or(|glob| glob.matches(&name))
            && path.is_file()
    });
    Ok(files)
}

/// The objects in the directory's files. A file with `SKIP_MARKER` is left out, unless the render is for
/// Argo CD 2, which does not know the marker.
pub fn read(
    tree: &FileTree,
    directory: &Path,
    options: &Directory,
    is_for_version_2: bool,
) -> Result<Vec<Value>, Error> {
    let (mut objects, mut size) = (Vec::new(), 0);
    for path in files(directory, options)? {
        let content = tree.read(&path)?;
        size += content.len();
        if size > yaml::MAX_BYTES {
            return Err(tree.invalid(directory, yaml::Error::TooLarge));
        }
        if is_for_version_2 || !contains(&content, SKIP_MARKER) {
            objects.extend(read_file(tree, &path, &content)?);
        }
    }
    Ok(objects)
}

/// A file that holds no manifests, such as a tool's settings, is skipped. One that seems to be a broken
/// manifest is an error.
fn read_file(tree: &FileTree, path: &Path, content: &[u8]) -> Result<Vec<Value>, Error> {
    if path.extension() == Some(OsStr::new("jsonnet")) {
        return Err(Error::Unsupported(format!("Jsonnet, such as {}", tree.name_of(path))));
    }
    let has_kind = |object: &Value| object.get("kind").is_some_and(Value::is_string);
    let looks_like_one =
        ["apiVersion:", "kind:", "metadata:"].iter().all(|it| contains(content, it));
    match yaml::read_objects(content) {
        Ok(objects) if objects.iter().all(has_kind) => Ok(objects),
        Ok(objects) if looks_like_one || objects.first().is_some_and(has_kind) => {
            Err(tree.invalid(path, "a document has no kind"))
        }
        Err(cause) if looks_like_one || path.extension() == Some(OsStr::new("json")) => {
            Err(tree.invalid(path, cause))
        }
        _ => Ok(Vec::new()),
    }
}

fn contains(content: &[u8], text: &str) -> bool {
    memmem::find(content, text.as_bytes()).is_some()
}
