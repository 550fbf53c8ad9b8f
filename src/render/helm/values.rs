//! The files that Helm reads for an Application: value files, inline values and file parameters.
//!
//! Helm is given copies. It splits its arguments at commas, so a path could smuggle in another.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use globset::GlobBuilder;

use crate::argo::application::Helm;
use crate::render::Error;
use crate::render::environment::Environment;
use crate::render::error::named;
use crate::render::source::{PreparedSource, RenderContext, referenced};
use crate::render::tree::{FileTree, Scratch, files_below};

pub struct ValueFiles<'a> {
    options: &'a Helm,
    environment: Environment,
    all: Vec<ValueFile<'a>>,
}

struct ValueFile<'a> {
    /// The path or glob, as the Application writes it.
    path: &'a str,
    /// The parameter that it sets. `None` for a value file.
    parameter: Option<&'a str>,
    is_glob: bool,
    /// The files that `path` stands for, with their content. It is empty until they are read.
    files: Vec<(PathBuf, Vec<u8>)>,
}

impl<'a> ValueFiles<'a> {
    pub fn new(options: &'a Helm, environment: &Environment) -> Result<Self, Error> {
        let value_files = options.value_files.iter().map(|path| (path.as_str(), None));
        let parameters =
            options.file_parameters.iter().map(|it| (it.path.as_str(), Some(it.name.as_str())));
        let mut inputs = Vec::new();
        for (path, parameter) in value_files.chain(parameters) {
            if environment.expand(path).contains("://") {
                return Err(Error::Unsupported(
                    "values from a URL, which no revision pins".to_owned(),
                ));
            }
            if let Some(name) =
                parameter.filter(|name| name.contains([',', '=']) || name.ends_with('\\'))
            {
                return Err(Error::Invalid(format!(
                    "the file parameter {} names more than one key",
                    named(name)
                )));
            }
            let is_glob = parameter.is_none() && path.contains(['*', '?', '[']);
            inputs.push(ValueFile { path, parameter, is_glob, files: Vec::new() });
        }
        Ok(Self { options, environment: environment.clone(), all: inputs })
    }

    /// Reads the files that lie in the chart's own source.
    pub fn read_own(
        &mut self,
        render: RenderContext<'_>,
        place: &PreparedSource,
    ) -> Result<(), Error> {
        for input in self.all.iter_mut().filter(|it| referenced(render.snapshot, it.path).is_none())
        {
            let path = self.environment.expand(input.path);
            input.read(&place.files.tree, &place.directory, &path, self.options)?;
        }
        Ok(())
    }

    /// Whether a file lies in another source of the Application, as `$values/prod.yaml` does.
    pub fn has_borrowed(&self, render: RenderContext<'_>) -> bool {
        self.all.iter().any(|input| referenced(render.snapshot, input.path).is_some())
    }

    /// Reads those that lie in another source of the Application.
    pub async fn read_borrowed(&mut self, render: RenderContext<'_>) -> Result<(), Error> {
        for input in &mut self.all {
            if let Some((source, path)) = referenced(render.snapshot, input.path) {
                let files = render.files(source).await?;
                input.read(
                    &files.tree,
                    files.tree.root(),
                    &self.environment.expand(path),
                    self.options,
                )?;
            }
        }
        Ok(())
    }

    /// The text of each file, and of the inline values.
    pub fn contents(&self) -> Vec<Vec<u8>> {
        let files = self.all.iter().flat_map(|it| &it.files).map(|(_, content)| content.clone());
        files.chain([self.inline().into()]).collect()
    }

    fn inline(&self) -> String {
        match &self.options.values_object {
            Some(values) => values.to_string(),
            None => self.options.values.clone(),
        }
    }

    /// Writes the copies, and returns Helm's flags for them. Each value file is passed once, and one that is
    /// named keeps its place in the order even if a glob finds it earlier.
    pub fn into_arguments(self, scratch: &Scratch) -> Result<Vec<String>, Error> {
        let is_named_values = |input: &&ValueFile<'_>| !input.is_glob && input.parameter.is_none();
        let named: HashSet<_> = (self.all.iter().filter(is_named_values))
            .flat_map(|input| input.files.iter().map(|(path, _)| path))
            .collect();
        let (mut seen, mut arguments) = (HashSet::new(), Vec::new());
        for input in &self.all {
            for (path, content) in &input.files {
                if let Some(name) = input.parameter {
                    arguments.push(format!("--set-file={name}={}", scratch.write(content)?));
                } else if !(input.is_glob && named.contains(path)) && seen.insert(path) {
                    arguments.push(format!("--values={}", scratch.write(content)?));
                }
            }
        }
        let inline = self.inline();
        if !inline.is_empty() {
            arguments.push(format!("--values={}", scratch.write(inline.as_bytes())?));
        }
        Ok(arguments)
    }
}

impl ValueFile<'_> {
    fn read(
        &mut self,
        tree: &FileTree,
        base: &Path,
        path: &str,
        options: &Helm,
    ) -> Result<(), Error> {
        let place = tree.resolve(base, path)?;
        let found = if self.is_glob {
            matches(tree, &place, path)?
        } else {
            Vec::from_iter(place.exists().then_some(place))
        };
        if found.is_empty() && !(options.ignore_missing_value_files && self.parameter.is_none()) {
            return Err(Error::Invalid(format!("the repository has no file {}", named(self.path))));
        }
        for path in found {
            let content = tree.read(&path)?;
            self.files.push((path, content));
        }
        Ok(())
    }
}

fn matches(tree: &FileTree, pattern: &Path, written: &str) -> Result<Vec<PathBuf>, Error> {
    // The order of the matches decides which value wins. For these patterns it is that of Argo CD's glob
    // library, which is not reproduced here.
    if written.contains("**") || written.contains('{') {
        return Err(Error::Unsupported(format!("the value file pattern {}", named(written))));
    }
    let within =
        |path: &Path| path.strip_prefix(tree.root()).unwrap_or(path).to_string_lossy().into_owned();
    let glob = GlobBuilder::new(&within(pattern)).literal_separator(true).build();
    let glob = glob.and_then(|glob| globset::GlobSet::new([glob]));
    let glob =
        glob.map_err(|_| Error::Invalid(format!("{} is not a valid pattern", named(written))))?;
    let is_literal = |path: &&Path| !within(path).contains(['*', '?', '[']);
    let Some(start) = pattern.ancestors().find(is_literal).filter(|start| start.is_dir()) else {
        return Ok(Vec::new());
    };
    let mut files = files_below(start, true)?;
    files.retain(|path| glob.is_match(within(path)));
    Ok(files)
}
