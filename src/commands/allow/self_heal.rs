//! Warns that Argo CD's self-heal may still revert an edit that `driftlock allow` has permitted. An exception
//! only makes the guard let the edit pass.

use std::collections::BTreeSet;

use anyhow::Context;
use kube::Client;

use super::ExceptionScope;
use crate::argo::{AppName, Application, Installation, Listed};
use crate::baselines::application_in_cluster;
use crate::cluster::api;
use crate::json::text::shell_word;
use crate::judge::Subject;

const MAY_REVERT: &str =
    "If self-heal is on, Argo CD will revert edits to fields that Git declares.";

/// What the user should know before editing.
#[derive(Default)]
pub struct SelfHeal {
    pub warnings: BTreeSet<String>,
}

impl SelfHeal {
    /// Adds the warnings for the objects of `scope`. Only a missing object is an error: in an incident, a
    /// user who may not read an Application must still get the exception.
    pub(super) async fn check(
        &mut self,
        client: &Client,
        scope: &ExceptionScope,
        installation: &Installation,
    ) -> anyhow::Result<()> {
        if scope.selector().is_none_or(|it| it.names.is_none() && it.applications.is_none()) {
            self.warnings.insert(MAY_REVERT.to_owned());
        }
        for (kind, object) in scope.objects() {
            let live =
                match api::find(client, &kind.path(&object.namespace, &object.name), api::METADATA)
                    .await
                {
                    Ok(live) => live.with_context(|| format!("{object} does not exist"))?,
                    Err(error) => {
                        self.warnings
                            .insert(format!("cannot read {object}: {error}. {MAY_REVERT}"));
                        continue;
                    }
                };
            match Subject::of(live.root(), object.clone(), installation, |_| Listed::NobodyToAsk) {
                Some(Subject { application, .. }) => {
                    let found =
                        application_in_cluster(client, &application, &installation.namespace).await;
                    self.note(&application, found.as_ref().ok());
                }
                None => drop(self.warnings.insert(format!(
                    "{object} has no mark of Argo CD's, so it may need no exception."
                ))),
            }
        }
        Ok(())
    }

    /// `application` is `None` if it could not be read.
    pub(super) fn note(&mut self, name: &AppName, application: Option<&Application>) {
        self.warnings.extend(match application.map(Application::heals_itself) {
            Some(false) => None,
            Some(true) => Some(format!(
                "application {name} has self-heal on. Argo CD will revert edits to fields that \
                 Git declares, such as an image, whatever the exception says. Added fields stay.\n\
                 To pause it: argocd app set {} --self-heal=false",
                shell_word(&name.for_argocd()),
            )),
            None => Some(format!("cannot read application {name}. {MAY_REVERT}")),
        });
    }
}
