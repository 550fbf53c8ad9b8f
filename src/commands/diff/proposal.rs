//! One Application's manifests before and with the proposed change.
//!
//! The base is where the change left the Application's branch. `driftlock diff` compares with that, and not
//! with the branch's head, so that commits merged since do not count as part of the change.

use std::collections::BTreeSet;
use std::path::Path;

use super::manifests::{ComparedSide, LocalFiles, Revision};
use crate::argo::{Application, Snapshot};
use crate::commands::Inspector;
use crate::render::{Error, git_repository};

#[derive(Clone, Copy)]
pub enum ProposedChange<'a> {
    /// A branch, tag, commit or chart version, and the position of the source that it is for, from 1.
    Revision(&'a str, Option<usize>),
    /// A working copy, or a directory in one.
    Local(&'a Path),
}

#[derive(Default)]
pub struct ProposedManifests {
    /// `None` for a new Application.
    pub base: Option<Revision>,
    /// `None` for one that is deleted.
    pub proposed: Option<Revision>,
    /// Why the proposal does not build, though the base does. Both then have no manifests here.
    pub build_error: Option<Error>,
    pub warnings: Vec<String>,
}

impl ProposedManifests {
    /// For an Application that the user has named.
    pub async fn of_named(
        inspector: &Inspector,
        application: &Application,
        proposal: ProposedChange<'_>,
    ) -> Result<Self, Error> {
        let (renderer, plan) = inspector.sources.renderer(application).await?;
        let editable = application.editable();
        let (snapshot, directory) = match proposal {
            ProposedChange::Revision(revision, position) => (
                renderer.resolve(&plan, revised(editable.clone(), revision, position)?).await?,
                None,
            ),
            ProposedChange::Local(directory) => {
                (renderer.resolve_local(&plan, editable.clone(), directory).await?, Some(directory))
            }
        };
        let head = renderer.resolve(&plan, editable).await?;
        let mut warnings = Vec::new();
        let fork = renderer.fork_point(&plan, &snapshot, head.clone(), directory).await;
        let fork = fork.unwrap_or_else(|cause| {
            warnings.push(unknown_fork(&cause));
            head
        });
        if fork == snapshot {
            warnings.push("the proposed revision is part of the branch already".to_owned());
        }
        let old = ComparedSide { application, snapshot: fork, local: LocalFiles::None };
        let local = directory.map_or(LocalFiles::None, LocalFiles::Directory);
        let new = ComparedSide { application, snapshot, local };
        let mut manifests = Self::between(inspector, Some(&old), Some(&new)).await?;
        manifests.warnings.extend(warnings);
        Ok(manifests)
    }

    pub async fn between(
        inspector: &Inspector,
        old: Option<&ComparedSide<'_>>,
        new: Option<&ComparedSide<'_>>,
    ) -> Result<Self, Error> {
        let empty = |side: &ComparedSide<'_>| Revision {
            snapshot: side.snapshot.clone(),
            ..Revision::default()
        };
        let (mut all, mut is_base_broken) = (Self::default(), false);
        if let Some(old) = old {
            all.base = Some(match old.render(inspector).await {
                // Argo CD could not build the base either. The change may mend that, so it is no error.
                Err(cause) if cause.is_fault_of_sources() => {
                    all.warnings.push(format!("it does not build without this change: {cause}"));
                    is_base_broken = true;
                    empty(old)
                }
                base => base?,
            });
        }
        let Some(new) = new else { return Ok(all) };
        let proposed = match new.render(inspector).await {
            Err(cause) if cause.is_fault_of_sources() && !is_base_broken => {
                let (base, proposed) = (old.map(empty), Some(empty(new)));
                return Ok(Self { base, proposed, build_error: Some(cause), ..all });
            }
            proposed => proposed?,
        };
        all.proposed = Some(match (old, &all.base) {
            (Some(old), Some(base)) if !is_base_broken => {
                proposed.without_random_changes(inspector, base, [old, new]).await?
            }
            _ => proposed,
        });
        Ok(all)
    }

    pub fn changes_nothing(&self) -> bool {
        let empty = Revision::default();
        let [base, proposed] = [&self.base, &self.proposed].map(|it| it.as_ref().unwrap_or(&empty));
        self.build_error.is_none() && base.has_same_manifests(proposed)
    }
}

pub fn unknown_fork(cause: &Error) -> String {
    format!(
        "where this change left the branch is not known, so it is compared with the branch's head: {cause}"
    )
}

/// `position` is counted from 1. Without it, the revision is for the one Git repository.
fn revised(
    mut snapshot: Snapshot,
    revision: &str,
    position: Option<usize>,
) -> Result<Snapshot, Error> {
    let count = snapshot.sources.len();
    let repositories: BTreeSet<_> = snapshot.sources.iter().filter_map(git_repository).collect();
    if !position.map_or(count == 1 || repositories.len() == 1, |it| (1..=count).contains(&it)) {
        return Err(Error::Invalid(format!(
            "the Application has {count} sources: say which the revision is for, from 1 to {count}"
        )));
    }
    for (index, source) in snapshot.sources.iter_mut().enumerate() {
        if position.map_or(count == 1 || !source.is_chart(), |it| it == index + 1) {
            revision.clone_into(&mut source.revision);
        }
    }
    Ok(snapshot)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_revision_is_for_the_one_git_repository_unless_a_position_is_given() {
        let chart = json!({"repoURL": "https://charts.example.com", "chart": "web", "targetRevision": "1.0.0"});
        let git = |name| json!({"repoURL": format!("https://git.example.com/{name}"), "targetRevision": "main"});
        let revisions = |sources: &[serde_json::Value], position| {
            let sources = sources.iter().cloned().map(Into::into).collect();
            let snapshot = revised(Snapshot { sources, namespace: String::new() }, "x", position);
            snapshot.map_or_else(|error| error.to_string(), |it| it.revisions().join(" "))
        };
        assert_eq!(revisions(std::slice::from_ref(&chart), None), "x");
        assert_eq!(revisions(&[chart.clone(), git("a"), git("a.git")], None), "1.0.0 x x");
        assert_eq!(revisions(&[chart, git("a")], Some(1)), "x main");
        assert!(revisions(&[git("a"), git("b")], None).contains("from 1 to 2"));
        assert!(revisions(&[git("a")], Some(2)).contains("from 1 to 1"));
    }
}
