//! The result of `driftlock suggest` as YAML that can be applied: a policy with allow rules for
//! controllers, and comments with the evidence and with what mode `enforce` would still deny.

use std::fmt;

use serde_json::json;

use crate::commands::suggest::{Denial, Proposal, Role, Rule};
use crate::json::text::{counted, printable, shell_word};
use crate::json::yaml;

pub struct Commented<'a>(pub &'a Proposal);

/// One line of comment, which no text can break out of.
fn comment(f: &mut fmt::Formatter<'_>, text: &str) -> fmt::Result {
    writeln!(f, "# {}", printable(text))
}

impl fmt::Display for Commented<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let period = self.0.period.map(|(first, last)| format!(", from {first} to {last}"));
        comment(
            f,
            &format!("Read {}{}.", counted(self.0.records, "record"), period.unwrap_or_default()),
        )?;
        if self.0.unreadable > 0 {
            comment(f, &format!("Skipped {}.", counted(self.0.unreadable, "damaged line")))?;
        }
        self.write_policy(f)?;
        if !self.0.argocd_users.is_empty() {
            writeln!(
                f,
                "\n# These users write as Argo CD's field manager, a name that anyone can borrow."
            )?;
            comment(f, "If Argo CD does sync as them, give `driftlock serve`:")?;
            for user in &self.0.argocd_users {
                comment(f, &format!("  --argocd-user {}", shell_word(user)))?;
            }
        }
        self.write_denials(f)
    }
}

impl Commented<'_> {
    fn write_policy(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(mut heading) = self.0.policy.as_object().cloned() else {
            return comment(f, "No controller needs an allow rule.");
        };
        comment(f, "Check that each writer should make these edits, then apply. It sets no mode.")?;
        // The spec is written by hand below, so that each rule can have its evidence as a comment.
        heading.remove("spec");
        writeln!(f, "{}spec:\n  allow:", yaml::document(&heading.into()))?;
        for Rule { allow, evidence } in &self.0.rules {
            f.write_str("  ")?;
            comment(f, evidence)?;
            // In the order of a sentence: who, on what, where.
            let fields = [
                ("users", &allow.users),
                ("managers", &allow.managers),
                ("kinds", &allow.kinds),
                ("paths", &allow.paths),
            ];
            let given = fields.iter().filter(|(_, list)| list.is_some());
            let text: String =
                given.map(|&(key, list)| yaml::document(&json!({key: list}))).collect();
            for (position, line) in text.lines().enumerate() {
                writeln!(f, "  {} {line}", if position == 0 { '-' } else { ' ' })?;
            }
        }
        Ok(())
    }

    fn write_denials(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.still_denied.is_empty() {
            return writeln!(f, "\n# Enforce would then deny none of these records' edits.");
        }
        writeln!(f, "\n# Enforce would still deny:")?;
        for denials in self.0.still_denied.chunk_by(|a, b| a.user == b.user) {
            for (position, Denial { user, role, path, count, example, .. }) in
                denials.iter().enumerate()
            {
                let role = match role {
                    Role::Controller => "a controller; these edits need your own decision",
                    Role::Person => "a person",
                    Role::ArgocdUi => "people, through Argo CD's UI or API",
                };
                if position == 0 {
                    comment(f, &format!("  {user} ({role})"))?;
                }
                comment(f, &format!("    {path}: {}, as in {example}", counted(*count, "time")))?;
            }
        }
        Ok(())
    }
}
