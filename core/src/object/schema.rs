//! The structure of kinds: list keys, defaults, and where equality is more than equal text.

mod infer;
mod openapi;
mod rules;
mod shape;

use std::sync::{Arc, LazyLock};

pub use infer::Inferred;
pub use shape::Shape;

use super::defaults::Implied;
use super::{Path, Segment, starts_with_fields};
use crate::json::JsonError;

/// The built-in kinds, cut down from the API server's OpenAPI. A test regenerates it.
const BUILTIN_TABLE: &str = include_str!("schema/builtin.json");

/// Why a CRD or an OpenAPI document gave no schema.
#[derive(Debug, thiserror::Error)]
pub enum SchemaError {
    #[error("the document is not UTF-8")]
    NotUtf8,
    #[error(transparent)]
    Json(#[from] JsonError),
    #[error("the document has no `{0}`")]
    Missing(&'static str),
}

/// The types of some kinds: one CRD's, one API group's, or all built-in ones.
///
/// Plain scalar fields are left out, which keeps the largest CRDs small.
#[derive(Debug)]
pub struct Schema {
    /// The types that every schema starts with, then its own.
    types: Vec<Type>,
    kinds: Vec<Kind>,
}

/// How objects reach storage, which decides what an empty or zero value means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Dialect {
    /// Through the API server's Go types.
    Builtin,
    /// As they were sent.
    Custom,
    /// Argo CD's Application. Argo CD rewrites it from Go types on every click of Sync, which drops zero
    /// values.
    Application,
}

impl Dialect {
    fn of_custom(group: &str, kind: &str) -> Self {
        match (group, kind) {
            ("argoproj.io", "Application") => Self::Application,
            _ => Self::Custom,
        }
    }
}

#[derive(Debug)]
struct Kind {
    api_version: String,
    name: String,
    dialect: Dialect,
    root: TypeId,
    /// What `/scale` writes, where that is not `spec.replicas`.
    replicas: Option<Path>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct TypeId(usize);

// These are positions in `Schema::types`, in the order in which `Schema::new` adds them.
impl TypeId {
    const ANY: Self = Self(0);
    const QUANTITY: Self = Self(1);
    const DURATION: Self = Self(2);
    const QUANTITIES: Self = Self(3);
    const BYTES: Self = Self(4);
}

#[derive(Debug, Default)]
struct Type {
    form: Form,
    fields: foldhash::HashMap<Box<str>, Field>,
    /// Server-side apply gives the whole value one owner.
    atomic: bool,
    /// It also takes fields that it does not name.
    is_open: bool,
    /// The fields that a CRD's validation rules at this place look at.
    rules: rules::Reads,
    /// For a built-in struct: `{}` says something that its absence does not.
    presence_matters: bool,
}

#[derive(Debug, Default)]
enum Form {
    /// A scalar, or free-form JSON.
    #[default]
    Any,
    Quantity,
    Duration,
    /// Base64.
    Bytes,
    Struct,
    Map(TypeId),
    List(TypeId, ListKind),
}

/// How the items of a list are told apart.
#[derive(Debug)]
pub enum ListKind {
    /// By position. The list is replaced as a whole.
    Atomic,
    /// The list is replaced as a whole, and the server may reorder it.
    Unordered,
    /// By their own values.
    Set,
    Keyed {
        /// Sorted.
        keys: Vec<Box<str>>,
        /// The one key that client-side apply matches items by. Items can share it, as 53/TCP and 53/UDP do.
        merge_key: Option<Box<str>>,
    },
}

#[derive(Debug)]
struct Field {
    ty: TypeId,
    implied: Option<Implied>,
    required: bool,
}

impl Field {
    fn new(ty: TypeId) -> Self {
        Self { ty, implied: None, required: false }
    }
}

impl Type {
    fn of(form: Form) -> Self {
        Self { form, ..Self::default() }
    }
}

impl Schema {
    fn new() -> Self {
        let quantities = Form::Map(TypeId::QUANTITY);
        let shared = [Form::Any, Form::Quantity, Form::Duration, quantities, Form::Bytes];
        Self { types: shared.map(Type::of).into(), kinds: Vec::new() }
    }

    fn add(&mut self, ty: Type) -> TypeId {
        self.types.push(ty);
        TypeId(self.types.len() - 1)
    }

    /// The built-in kinds that this binary knows without a cluster.
    pub fn builtin() -> &'static Arc<Self> {
        static BUILTIN: LazyLock<Arc<Schema>> = LazyLock::new(|| {
            let table = Schema::from_openapi(BUILTIN_TABLE.as_bytes());
            Arc::new(table.unwrap_or_else(|_| Schema::new()))
        });
        &BUILTIN
    }

    pub fn kind(&self, api_version: &str, name: &str) -> Option<KindSchema<'_>> {
        let mut kinds = self.kinds.iter();
        let kind = kinds.find(|kind| kind.name == name && kind.api_version == api_version)?;
        Some(KindSchema { schema: self, kind })
    }
}

/// The schema of one version of one kind.
#[derive(Clone, Copy, Debug)]
pub struct KindSchema<'s> {
    schema: &'s Schema,
    kind: &'s Kind,
}

impl<'s> KindSchema<'s> {
    /// The shape of a whole object.
    pub fn shape(self) -> Shape<'s> {
        Shape::root(self.schema, self.kind.dialect, self.kind.root)
    }

    pub fn is_replicas(self, path: &[Segment]) -> bool {
        let is_usual = || path.len() == 2 && starts_with_fields(path, &["spec", "replicas"]);
        (self.kind.replicas.as_deref()).map_or_else(is_usual, |replicas| replicas == path)
    }

    /// The field that `/scale` writes.
    pub fn replicas_path(self) -> Path {
        let usual = || Path::of_fields(&["spec", "replicas"]);
        self.kind.replicas.clone().unwrap_or_else(usual)
    }
}
