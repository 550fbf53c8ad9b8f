//! What a judgement is given beside the object, and the baseline that it picks from that.

use jiff::Timestamp;

use super::Subject;
use super::delta::{Leaf, Pass, Walk};
use crate::argo::{Applied, Baseline, Desired, Ignores, Installation, Provenance, Source};
use crate::object::text::printable;
use crate::object::{
    Inferred, Json, JsonError, KindSchema, ObjectRef, Owner, Owners, Path, Segment, Shape,
    alias_path,
};
use crate::policy::Effective;

/// Everything that a judgement needs to know of the world.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub installation: &'a Installation,
    pub schema: Option<KindSchema<'a>>,
    /// Git's state from a source. Without it, the baseline is `applied`.
    pub desired: Option<&'a Desired>,
    pub ignores: &'a Ignores,
    pub policy: &'a Effective<'a>,
    /// For `/scale`, the object being scaled.
    pub parent: Option<Json<'a>>,
    pub now: Timestamp,
}

/// Why an object could not be judged. It quotes nothing of the object.
#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("the request lacks its object")]
    NoObject,
    #[error("in the object, {}", JsonError::TooDeep)]
    TooDeep,
    #[error("it differs from Git in too many places")]
    TooManyDifferences,
    #[error("its last-applied annotation is broken ({0})")]
    LastApplied(JsonError),
    #[error("Git's manifest of it is broken ({0})")]
    Manifest(JsonError),
    #[error("Git declares it as {}, which cannot be compared with this version", printable(.0))]
    OtherVersion(String),
    #[error("it shows no trace of a sync, so what Git declares is not known")]
    NoBaseline,
}

/// The schema of a kind or, for want of one, what its objects reveal.
pub enum Structure<'a> {
    Known(KindSchema<'a>),
    Inferred(Inferred),
}

impl<'a> Structure<'a> {
    pub fn new(
        schema: Option<KindSchema<'a>>,
        object: &ObjectRef,
        versions: &[Option<Json<'_>>],
    ) -> Self {
        let infer = || {
            let owners: Vec<_> = versions.iter().copied().map(Owners::of).collect();
            let owned: Vec<_> = owners
                .iter()
                .flat_map(Owners::iter)
                .map(Owner::fields)
                .collect();
            Self::Inferred(Inferred::new(object, &owned))
        };
        schema.map_or_else(infer, Self::Known)
    }

    pub fn kind(&self) -> KindSchema<'_> {
        match self {
            Self::Known(kind) => *kind,
            Self::Inferred(inferred) => inferred.kind(),
        }
    }
}

/// One object under judgement.
pub(super) struct Case<'a> {
    pub object: &'a ObjectRef,
    pub context: &'a Context<'a>,
    pub structure: Structure<'a>,
}

impl<'a> Case<'a> {
    pub fn new(
        subject: &'a Subject,
        context: &'a Context<'a>,
        versions: &[Option<Json<'_>>],
    ) -> Self {
        Self {
            object: &subject.object,
            context,
            structure: Structure::new(context.schema, &subject.object, versions),
        }
    }

    pub fn shape(&self) -> Shape<'_> {
        self.structure.kind().shape()
    }

    pub fn alias_of(&self, path: &[Segment]) -> Option<Path> {
        alias_path(self.object, self.shape(), path)
    }

    pub fn walk(&self, pass: Pass) -> Walk<'_> {
        Walk::new(self.object, self.shape(), pass)
    }

    /// Where `live` differs from `git`.
    pub fn drift(&self, live: Json<'_>, git: Json<'_>) -> Result<Vec<Leaf>, Unreadable> {
        self.walk(Pass::Live).run(git, live, git)
    }

    /// Git's state from a source, if one has the object.
    pub fn desired(&self) -> Result<Option<Baseline<'a>>, Unreadable> {
        let baseline = self.context.desired.map(Baseline::of_desired).transpose();
        Ok(baseline.map_err(Unreadable::Manifest)?.flatten())
    }

    pub fn applied(&self, object: Json<'_>) -> Result<Baseline<'a>, Unreadable> {
        (Applied::of(object, self.shape()).and_then(Baseline::of_applied))
            .map_err(Unreadable::LastApplied)
    }

    /// The best baseline for the stored `object`.
    pub fn baseline(&self, object: Json<'_>) -> Result<Baseline<'a>, Unreadable> {
        self.desired()?.map_or_else(|| self.applied(object), Ok)
    }
}

impl Context<'_> {
    /// Where the baseline comes from, without reading it.
    pub(super) fn provenance(&self) -> Provenance {
        match self.desired {
            Some(desired) if desired.target.is_some() || desired.synced.is_some() => {
                desired.provenance.clone()
            }
            _ => Provenance::unversioned(Source::Applied),
        }
    }
}
