//! One object under judgement: its structure, and the baseline that it is compared with.
//!
//! The baseline is what driftlock knows of Git's manifest. It comes from a source (Argo CD's API or Git
//! itself), or else from what the last sync left on the object: the last-applied annotation or managedFields.

use super::Inputs;
use crate::argo::{Applied, Baseline, Evidence};
use crate::compare::{Leaf, Pass, TooManyDifferences, Walk};
use crate::json::text::printable;
use crate::json::{Document, Json, JsonError};
use crate::kinds::{Quirks, Removal, alias_path};
use crate::object::{Inferred, KindSchema, ObjectRef, Owner, Owners, Path, Segment, Shape};

/// Why an object could not be judged. It quotes nothing of the object.
#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("the request lacks its object")]
    NoObject,
    #[error("in the object, {}", JsonError::TooDeep)]
    TooDeep,
    #[error(transparent)]
    TooManyDifferences(#[from] TooManyDifferences),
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
            let owned: Vec<_> = owners.iter().flat_map(Owners::iter).map(Owner::fields).collect();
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
pub struct Case<'a> {
    pub object: &'a ObjectRef,
    /// The special cases of the object's kind.
    pub quirks: &'static Quirks,
    pub inputs: &'a Inputs<'a>,
    pub structure: Structure<'a>,
}

impl<'a> Case<'a> {
    pub fn new(inputs: &'a Inputs<'a>, versions: &[Option<Json<'_>>]) -> Self {
        let object = &inputs.subject.object;
        Self {
            object,
            quirks: Quirks::of(object),
            inputs,
            structure: Structure::new(inputs.schema, object, versions),
        }
    }

    pub fn shape(&self) -> Shape<'_> {
        self.structure.kind().shape()
    }

    /// The other path under which a writer may set `path`: a deprecated field, or a Secret's `stringData`.
    pub fn alias_of(&self, path: &[Segment]) -> Option<Path> {
        alias_path(self.object, self.shape(), path)
    }

    /// The entries that own `path` under either of its names, latest first.
    pub fn owners_of<'o, 'j>(
        &self,
        owners: &'o Owners<'j>,
        path: &[Segment],
    ) -> Vec<&'o Owner<'j>> {
        let alias = self.alias_of(path);
        let owns = |owner: &&Owner<'_>| {
            owner.owns(path, self.shape())
                || (alias.as_ref()).is_some_and(|it| owner.fields().at(it).is_some())
        };
        owners.iter().rev().filter(owns).collect()
    }

    /// Answers which fields Kubernetes would let go from `object`.
    pub fn removal<'o>(&'o self, object: Json<'o>) -> Removal<'o> {
        Removal { object, quirks: self.quirks, shape: self.shape() }
    }

    pub fn walk(&self, pass: Pass) -> Walk<'_> {
        Walk::new(self.object, self.shape(), pass)
    }

    /// Where `live` differs from `git`.
    pub fn drift(&self, live: Json<'_>, git: Json<'_>) -> Result<Vec<Leaf>, Unreadable> {
        Ok(self.walk(Pass::Live).run(git, live, git)?)
    }

    /// Git's state from a source, if one has the object.
    pub fn desired(&self) -> Result<Option<Baseline<'a>>, Unreadable> {
        let baseline = self.inputs.desired.as_ref().map(Baseline::of_desired).transpose();
        Ok(baseline.map_err(Unreadable::Manifest)?.flatten())
    }

    /// The baseline that the last sync left on `object`.
    pub fn applied(&self, object: Json<'_>) -> Result<Baseline<'a>, Unreadable> {
        (Applied::of(object, self.shape()).and_then(Baseline::of_applied))
            .map_err(Unreadable::LastApplied)
    }

    /// The manifest in the last-applied of `object`. It is returned only if Git has moved on since the last
    /// sync, and `baseline` comes from a source that has the newer revision but not the synced one.
    pub fn last_sync_from_object(
        &self,
        baseline: &Baseline<'_>,
        object: Json<'_>,
    ) -> Option<Document<'static>> {
        let is_needed = baseline.evidence.is_none()
            && baseline.synced.is_none()
            && self.inputs.is_ahead_of_last_sync;
        if !is_needed {
            return None;
        }
        let applied = Applied::of(object, self.shape()).ok()?;
        if applied.evidence != Evidence::LastApplied {
            return None;
        }
        Some(Baseline::of_applied(applied).ok()?.target)
    }

    /// The best baseline for the stored `object`.
    pub fn baseline(&self, object: Json<'_>) -> Result<Baseline<'a>, Unreadable> {
        self.desired()?.map_or_else(|| self.applied(object), Ok)
    }
}
