//! The draft of `driftlock adopt`: the user's clone with the changes that have been accepted so far. They
//! stay in memory, so that each can be tested with a render before any file is written.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use memchr::memmem;
use serde_json::Value;

use crate::argo::Application;
use crate::commands::Inspector;
use crate::json::yaml::{self, EditError};
use crate::object::ObjectRef;
use crate::render::{self, FileContents, WorkingCopy};
use crate::rewrite::adopt::proof::RenderedObjects;

#[derive(Clone)]
pub struct Draft<'a> {
    pub copy: &'a WorkingCopy,
    /// The new content of each changed file. All other files are read from `copy`.
    pub files: FileContents,
}

/// A value in a file.
#[derive(Clone)]
pub struct FilePosition {
    pub file: PathBuf,
    /// Which of its YAML documents. `None` for the whole file as a string.
    index: Option<usize>,
    document: Rc<Value>,
    /// A JSON pointer into `document`.
    pointer: String,
}

/// One change to try: new values for some places.
pub type Candidate = Vec<(FilePosition, Value)>;

impl FilePosition {
    pub fn value(&self) -> &Value {
        self.document.pointer(&self.pointer).unwrap_or(&Value::Null)
    }

    pub fn text(&self, pointer: &str) -> &str {
        self.value().pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }

    pub fn at(&self, pointer: &str) -> Self {
        Self { pointer: [&self.pointer, pointer].concat(), ..self.clone() }
    }
}

impl<'a> Draft<'a> {
    pub fn new(copy: &'a WorkingCopy) -> Self {
        Self { copy, files: FileContents::new() }
    }

    pub fn read(&self, file: &Path) -> Option<Vec<u8>> {
        self.files.get(file).cloned().or_else(|| self.copy.read(file).ok().flatten())
    }

    /// The first document of `file`, which is null if there is none yet.
    pub fn first(&self, file: &Path) -> FilePosition {
        let documents = yaml::read_documents(&self.read(file).unwrap_or_default());
        let document = documents.into_iter().flatten().next().unwrap_or_default();
        FilePosition {
            file: file.to_owned(),
            index: Some(0),
            document: document.into(),
            pointer: String::new(),
        }
    }

    pub fn whole_text(&self, file: &Path) -> Option<FilePosition> {
        let document = Value::from(String::from_utf8(self.read(file)?).ok()?).into();
        Some(FilePosition { file: file.to_owned(), index: None, document, pointer: String::new() })
    }

    /// The manifests of this kind in `file`, those in a `List` too.
    pub fn manifests(&self, file: &Path, kind: &str) -> Vec<FilePosition> {
        // Only files that mention the kind are parsed. The search would miss it in UTF-16, which has zeros.
        let may_have =
            |it: &Vec<u8>| memmem::find(it, kind.as_bytes()).is_some() || it.contains(&0);
        let documents =
            self.read(file).filter(may_have).and_then(|it| yaml::read_documents(&it).ok());
        let mut places = Vec::new();
        for (index, document) in documents.into_iter().flatten().enumerate() {
            let items = document.get("items").and_then(Value::as_array).map_or(0, Vec::len);
            let (file, document) = (file.to_owned(), document.into());
            let whole = FilePosition { file, index: Some(index), document, pointer: String::new() };
            places.extend((0..items).map(|position| whole.at(&format!("/items/{position}"))));
            places.push(whole);
        }
        places.retain(|it| it.text("/kind") == kind);
        places
    }

    pub fn with(&self, candidate: &Candidate) -> Result<Self, (PathBuf, EditError)> {
        let (draft, errors) = self.with_possible(candidate);
        errors.into_iter().next().map_or(Ok(draft), Err)
    }

    /// With those of the new values whose documents can be edited, and why the others cannot.
    pub fn with_possible(&self, candidate: &Candidate) -> (Self, Vec<(PathBuf, EditError)>) {
        let (mut draft, mut errors) = (self.clone(), Vec::new());
        let mut documents = BTreeMap::<&PathBuf, BTreeMap<usize, Value>>::new();
        for (place, value) in candidate {
            let Some(index) = place.index else {
                draft.files.insert(place.file.clone(), value.as_str().unwrap_or_default().into());
                continue;
            };
            let document = documents.entry(&place.file).or_default().entry(index);
            let document = document.or_insert_with(|| Value::clone(&place.document));
            if let Some(old) = document.pointer_mut(&place.pointer) {
                old.clone_from(value);
            }
        }
        for (file, new) in documents {
            let (content, failed) = yaml::rewritten_all(&self.read(file).unwrap_or_default(), new);
            errors.extend(failed.into_iter().map(|it| (file.clone(), it)));
            draft.files.insert(file.clone(), content);
        }
        (draft, errors)
    }
}

/// What `application` renders from `draft`. A generated object whose name has a new hash gets back its name
/// from `known`, so that two renders can be compared.
pub async fn rendered(
    inspector: &Inspector,
    application: &Application,
    draft: &Draft<'_>,
    known: &[ObjectRef],
) -> Result<RenderedObjects, render::Error> {
    let (renderer, plan) = inspector.sources.renderer(application).await?;
    let snapshot = application.editable();
    let texts = draft.copy.render((&renderer, &plan, &snapshot), &draft.files).await?;
    RenderedObjects::new(texts, &snapshot.namespace, known)
        .map_err(|it| render::Error::Invalid(it.to_string()))
}
