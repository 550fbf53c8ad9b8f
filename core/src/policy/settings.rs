//! What the command line says about policy.

use jiff::{SignedDuration, Span, SpanRelativeTo};

use super::{Catalog, Controllers, Leftovers, Mode, UnmanagedAction};
use crate::argo::Installation;

/// The values that hold where no resource has an opinion, and the limits on resources.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The mode where neither a label nor a cluster policy sets one.
    pub default_mode: Mode,
    /// What happens to fields that were deleted in Git and that Kubernetes keeps, unless a cluster policy
    /// says.
    pub leftovers: Leftovers,
    /// Whether the edits of controllers pass, unless a cluster policy says.
    pub controllers: Controllers,
    /// What happens when a person creates an object of no Application, unless a cluster policy says.
    pub unmanaged: UnmanagedAction,
    /// An exception that expires later than this after its creation grants nothing.
    pub max_exception: SignedDuration,
    /// The allow rules for well-known controllers.
    pub catalog: Catalog,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            default_mode: Mode::default(),
            leftovers: Leftovers::default(),
            controllers: Controllers::default(),
            unmanaged: UnmanagedAction::default(),
            max_exception: SignedDuration::from_hours(24),
            catalog: Catalog::default(),
        }
    }
}

impl Settings {
    pub fn for_installation(&self, installation: &Installation) -> Self {
        Self { catalog: self.catalog.for_argocd_in(&installation.namespaces()), ..self.clone() }
    }
}

/// Reads `90m`, `1h30m` or `2d`.
pub fn duration(text: &str) -> Result<SignedDuration, &'static str> {
    let span = text.parse::<Span>().ok();
    span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok())
        .filter(|duration| !duration.is_negative())
        .ok_or("expected a duration such as 30m, 1h or 2d")
}
