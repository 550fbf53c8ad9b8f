//! What a schema says about one place in an object.
//!
//! Much of it is about whether `{}`, null, `0`, `false` or `""` differs from an absent field. That depends on
//! the `Dialect`: built-in kinds pass through Go types, which drop most such values, custom resources are
//! stored as sent, and Argo CD rewrites its Applications from Go types. No schema says it, so names decide.

use super::{Dialect, Form, ListKind, Schema, Type, TypeId};
use crate::json::Json;
use crate::object::Segment;
use crate::object::defaults::Implied;

/// Fields where `0`, `false` or `""` differs from nothing: pointers, in Go. Custom resources embed
/// the built-in types, so the names hold for them too.
fn keeps_zero(name: &str) -> bool {
    matches!(
        name,
        "allocateLoadBalancerNodePorts"
            | "allowPrivilegeEscalation"
            | "attachRequired"
            | "automountServiceAccountToken"
            | "backoffLimit"
            | "backoffLimitPerIndex"
            | "completions"
            | "defaultMode"
            | "enableServiceLinks"
            | "enabled"
            | "failedJobsHistoryLimit"
            | "fsGroup"
            | "hostUsers"
            | "maxSurge"
            | "maxUnavailable"
            | "minAvailable"
            | "minReplicas"
            | "parallelism"
            | "privileged"
            | "readOnlyRootFilesystem"
            | "replicas"
            | "revisionHistoryLimit"
            | "runAsGroup"
            | "runAsNonRoot"
            | "runAsUser"
            | "stabilizationWindowSeconds"
            | "startingDeadlineSeconds"
            | "storageClassName"
            | "successfulJobsHistoryLimit"
            | "terminationGracePeriodSeconds"
            | "tolerationSeconds"
            | "ttlSecondsAfterFinished"
            | "weight"
    )
}

/// More such fields, for built-in kinds only. Custom resources also use these names for plain values.
const BUILTIN_KEEPS_ZERO: &[&str] = &["immutable", "optional", "partition", "suspend"];

/// Structs of custom resources that say nothing when empty. A controller that writes the object
/// back from Go types adds them. Any other may be a switch, as `selfSigned: {}` is.
const INERT_WHEN_EMPTY: &[&str] = &[
    "affinity",
    "annotations",
    "labels",
    "limits",
    "metadata",
    "requests",
    "resources",
    "securityContext",
    "spec",
    "status",
    "strategy",
    "template",
    "updateStrategy",
];

/// The structs of an Application that act even when empty. Argo CD drops or ignores the others.
const APPLICATION_SWITCHES: &[&str] =
    &["automated", "managedNamespaceMetadata", "plugin", "valuesObject"];

/// Switches of custom resources that are off unless set. Setting one to `false` is then no added field.
const OFF_BY_DEFAULT: &[&str] = &["paused", "suspend"];

/// A controller rewrites a `metav1.Duration` of `48h` as `48h0m0s`. CRDs do not mark that type, so it is
/// guessed from these words in a field's name.
const DURATION_WORDS: &[&str] =
    &["after", "before", "delay", "duration", "interval", "period", "timeout", "ttl"];

/// Where a value sits in its parent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Role {
    Field,
    /// A key of free-form JSON, which may be a map's or a struct's.
    FreeKey,
    MapKey,
    Item,
}

/// What a `0`, `false` or `""` is worth at some place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Zero {
    Meaningful,
    /// A writer may drop it, but adding it may override a default that only its controller knows.
    Droppable,
    Absent,
}

/// A type, together with what its place adds to it.
#[derive(Clone, Copy, Debug)]
pub struct Shape<'s> {
    schema: &'s Schema,
    dialect: Dialect,
    id: TypeId,
    role: Role,
    implied: Option<&'s Implied>,
    required: bool,
    zero: Zero,
    presence_matters: bool,
    is_free_form: bool,
}

impl<'s> Shape<'s> {
    pub(super) fn root(schema: &'s Schema, dialect: Dialect, id: TypeId) -> Self {
        Self {
            schema,
            dialect,
            is_free_form: false,
            id,
            role: Role::Field,
            implied: None,
            required: false,
            zero: Zero::Meaningful,
            presence_matters: false,
        }
    }

    fn ty(self) -> Option<&'s Type> {
        self.schema.types.get(self.id.0)
    }

    fn form(self) -> &'s Form {
        self.ty().map_or(&Form::Any, |ty| &ty.form)
    }

    fn element(self, id: TypeId, role: Role) -> Self {
        Self {
            role,
            presence_matters: true,
            is_free_form: role == Role::MapKey && id == TypeId::ANY && !self.is_builtin(),
            ..Self::root(self.schema, self.dialect, id)
        }
    }

    /// The shape of the field or map key `name`.
    pub fn field(self, name: &str) -> Self {
        let role = match self.form() {
            Form::Map(values) => return self.element(*values, Role::MapKey),
            Form::Struct => Role::Field,
            _ => Role::FreeKey,
        };
        let dialect = self.dialect;
        let field = self.ty().and_then(|ty| ty.fields.get(name));
        let id = match field.map_or(TypeId::ANY, |field| field.ty) {
            TypeId::ANY if dialect != Dialect::Builtin => guess_type(name),
            id => id,
        };
        let child = Self::root(self.schema, self.dialect, id);
        let presence_matters = match (dialect, child.form()) {
            (_, Form::Map(_)) => false,
            (Dialect::Builtin, Form::Any) => true,
            (Dialect::Builtin, _) => child.ty().is_some_and(|ty| ty.presence_matters),
            (Dialect::Custom, _) => !INERT_WHEN_EMPTY.contains(&name),
            (Dialect::Application, Form::Any) if role == Role::FreeKey && !self.is_inferred() => {
                true
            }
            (Dialect::Application, _) => APPLICATION_SWITCHES.contains(&name),
        };
        let zero = match dialect {
            _ if keeps_zero(name) => Zero::Meaningful,
            // Free-form Helm values are not rewritten, and a `false` there overrides the chart.
            Dialect::Application if role == Role::Field || self.is_inferred() => Zero::Absent,
            Dialect::Builtin if BUILTIN_KEEPS_ZERO.contains(&name) => Zero::Meaningful,
            Dialect::Custom if OFF_BY_DEFAULT.contains(&name) => Zero::Absent,
            _ => Zero::Droppable,
        };
        let is_unnamed =
            role == Role::FreeKey || (field.is_none() && self.ty().is_some_and(|it| it.is_open));
        Self {
            // Go writes `creationTimestamp: null` into embedded objects, and that null means nothing.
            is_free_form: is_unnamed
                && dialect != Dialect::Builtin
                && zero != Zero::Absent
                && name != "creationTimestamp",
            role,
            implied: field.and_then(|field| field.implied.as_ref()),
            required: field.is_some_and(|field| field.required),
            zero,
            presence_matters,
            ..child
        }
    }

    /// Whether this is a struct that is known only from managedFields, for want of a real schema.
    fn is_inferred(self) -> bool {
        matches!(self.form(), Form::Any) && self.ty().is_some_and(|ty| !ty.fields.is_empty())
    }

    /// The shape of a list's items.
    pub fn item(self) -> Self {
        match self.form() {
            Form::List(items, _) => self.element(*items, Role::Item),
            _ => self.element(TypeId::ANY, Role::Item),
        }
    }

    pub fn child(self, segment: &Segment) -> Self {
        segment.name().map_or_else(|| self.item(), |name| self.field(name))
    }

    /// The shape at the end of `path`.
    pub fn at(self, path: &[Segment]) -> Self {
        path.iter().fold(self, Self::child)
    }

    /// How items are matched. A list that the schema does not know is atomic.
    pub fn list_kind(self) -> &'s ListKind {
        match self.form() {
            Form::List(_, kind) => kind,
            _ => &ListKind::Atomic,
        }
    }

    /// What the server puts here when the writer puts nothing.
    pub fn implied(self) -> Option<&'s Implied> {
        self.implied
    }

    /// Whether the object is stored through the API server's own Go types.
    pub fn is_builtin(self) -> bool {
        self.dialect == Dialect::Builtin
    }

    pub fn is_quantity(self) -> bool {
        matches!(self.form(), Form::Quantity)
    }

    /// The step, in billionths, to which the API server rounds a quantity up. In a map of resources, such as
    /// `limits`, it is a thousandth.
    pub fn quantity_step(self) -> u128 {
        if self.is_builtin() && self.role == Role::MapKey { 1_000_000 } else { 1 }
    }

    pub fn is_base64(self) -> bool {
        matches!(self.form(), Form::Bytes)
    }

    pub fn is_duration(self) -> bool {
        matches!(self.form(), Form::Duration)
    }

    /// Whether this is a list item or a map key, rather than a field of a struct.
    pub fn is_element(self) -> bool {
        self.role != Role::Field
    }

    /// Whether server-side apply gives this whole struct or map one owner.
    pub fn is_atomic(self) -> bool {
        self.ty().is_some_and(|ty| ty.atomic)
    }

    /// Whether `value`, which stands here, has one owner however much it holds.
    pub fn is_owned_whole(self, value: Json<'_>) -> bool {
        if value.is_array() {
            matches!(self.list_kind(), ListKind::Atomic | ListKind::Unordered)
        } else {
            !value.is_object() || self.is_atomic()
        }
    }

    /// The part of `path` that field ownership can tell apart: up to the first atomic value on it.
    pub fn ownable(self, path: &[Segment]) -> &[Segment] {
        let mut shape = self;
        let is_inside = |segment: &Segment| {
            let parent = shape;
            shape = shape.child(segment);
            parent.is_atomic() || matches!(segment, Segment::Index(_))
        };
        let end = path.iter().position(is_inside);
        end.and_then(|end| path.get(..end)).unwrap_or(path)
    }

    /// Whether this holds independent entries, rather than fields that belong together.
    pub fn is_collection(self) -> bool {
        matches!(self.form(), Form::Map(_) | Form::List(_, ListKind::Keyed { .. } | ListKind::Set))
    }

    pub fn is_required(self) -> bool {
        self.required
    }

    /// The fields that a writer has to give, since they have no default.
    pub fn required_fields(self) -> impl Iterator<Item = &'s str> {
        let fields = self.ty().into_iter().flat_map(|ty| &ty.fields);
        fields
            .filter(|(_, field)| field.required && field.implied.is_none())
            .map(|(name, _)| &**name)
    }

    /// Whether a CRD has a rule that taking `path` out of this value might break.
    pub fn has_rule_about(self, path: &[Segment]) -> bool {
        let has_rule = self.ty().is_some_and(|ty| ty.rules.overlap(path));
        match path.split_first() {
            Some((first, rest)) => has_rule || self.child(first).has_rule_about(rest),
            // A removed value's own rules no longer run, unless a default takes its place.
            None => has_rule && self.implied.is_some(),
        }
    }

    /// Whether this is in free-form JSON, which is stored as sent. A null or `[]` there can switch
    /// something off, as in Helm values.
    pub fn is_free_form(self) -> bool {
        self.is_free_form
    }

    /// `value`, unless it is a null that says nothing here.
    pub fn present(self, value: Option<Json<'_>>) -> Option<Json<'_>> {
        value.filter(|it| self.is_free_form || !it.is_null())
    }

    /// Whether `{}` here differs from nothing, as `namespaceSelector: {}` does.
    pub fn presence_matters(self) -> bool {
        self.presence_matters
    }

    /// Whether the scalar `value` says no more than its absence would.
    pub fn means_absent(self, value: Json<'_>) -> bool {
        let is_blank = self.role == Role::Field && value.raw() == "\"\"";
        self.implied.is_none()
            && match self.zero {
                Zero::Meaningful => false,
                Zero::Droppable => is_blank,
                Zero::Absent => value.is_zero(),
            }
    }

    /// Whether a writer that goes through Go types would leave `value` out.
    pub fn may_drop(self, value: Json<'_>) -> bool {
        self.zero != Zero::Meaningful && value.is_zero()
    }
}

/// The type of a custom resource's field that its schema leaves open.
fn guess_type(name: &str) -> TypeId {
    let has_word = |word: &&str| {
        let mut windows = name.as_bytes().windows(word.len());
        windows.any(|window| window.eq_ignore_ascii_case(word.as_bytes()))
    };
    match name {
        "limits" | "requests" => TypeId::QUANTITIES,
        _ if DURATION_WORDS.iter().any(has_word) => TypeId::DURATION,
        _ => TypeId::ANY,
    }
}
