//! The commands that keep or remove a finding, for a user to paste.
//!
//! A finding is one path at which a live object differs from Git. Its `unsure` lists the doubts about
//! removing it. No flag overrides a final one.

use driftlock_core::app_scan::Found;
use driftlock_core::argo::AppName;
use driftlock_core::json::text::shell_word;
use driftlock_core::judge::Unsure;
use driftlock_core::kinds::Quirks;
use driftlock_core::object::{ObjectRef, starts_with_fields};
use serde::Serialize;

#[derive(Default, Serialize)]
pub struct Commands {
    adopt: Option<String>,
    fix: Option<String>,
    /// What else the user must know before running them.
    notes: Vec<String>,
}

impl Commands {
    pub fn for_field(application: &AppName, object: &ObjectRef, found: &Found) -> Self {
        let path = &found.drift.finding.path;
        let is_masked = Quirks::of(object).is_confidential && starts_with_fields(path, &["data"]);
        let selection = format!(
            "{} --via {} --app {} --path {}",
            target(object),
            if is_masked { "kubernetes" } else { "argocd" },
            shell_word(&application.for_argocd()),
            shell_word(&path.to_string()),
        );
        let mut commands = Self::adopting(object, &selection);
        if let Some(reason) = found.drift.unsure.iter().find(|it| it.is_final()) {
            commands.notes.push(format!("fix does not remove it, because {reason}."));
            return commands;
        }
        let manager = found.program().map(|it| format!(" --manager={}", shell_word(it)));
        commands.fix = Some(format!("driftlock fix {selection}{}", manager.unwrap_or_default()));
        if is_masked {
            let note =
                "Argo CD masks a Secret's values, so fix needs a kubeconfig for this cluster.";
            commands.notes.push(note.to_owned());
        }
        // The command settles two doubts itself: `--via kubernetes` reads the guard's policies, and
        // `--manager` names the program whose fields may go.
        let remains = |doubt: &&Unsure| match doubt {
            Unsure::PoliciesOutOfSight => !is_masked,
            Unsure::NoTool(manager) => found.program() != Some(manager),
            _ => true,
        };
        if let Some(doubt) = found.drift.unsure.iter().find(remains) {
            commands
                .notes
                .push(format!("fix leaves it unless you add --include-unknown, because {doubt}."));
        }
        commands
    }

    /// For an unmanaged object, which a person made outside Git.
    pub fn for_object(object: &ObjectRef, cluster: &str) -> Self {
        let selection = format!("{} --via kubernetes", target(object));
        let mut commands = Self::adopting(object, &selection);
        commands.fix = Some(format!("driftlock fix {selection} --unmanaged"));
        commands
            .notes
            .push(format!("For a whole object, use a kubeconfig for the cluster {cluster}."));
        commands
    }

    /// With only the `adopt` command, or for a Secret a note in its place.
    fn adopting(object: &ObjectRef, selection: &str) -> Self {
        if Quirks::of(object).is_confidential {
            let note = "adopt writes nothing of a Secret into Git.".to_owned();
            return Self { notes: vec![note], ..Self::default() };
        }
        Self { adopt: Some(format!("driftlock adopt {selection} --local .")), ..Self::default() }
    }
}

/// As for kubectl: `deployment.apps/web -n shop`.
fn target(object: &ObjectRef) -> String {
    let kind = object.group_kind().to_string().to_lowercase();
    let named = shell_word(&format!("{kind}/{}", object.name)).into_owned();
    if object.namespace.is_empty() {
        return named;
    }
    format!("{named} -n {}", shell_word(&object.namespace))
}
