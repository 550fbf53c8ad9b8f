//! Reads schemas from CRDs and from the API server's OpenAPI v3.

use std::borrow::Cow;
use std::collections::HashMap;

use super::rules::Reads;
use super::{Dialect, Field, Form, Kind, ListKind, Schema, SchemaError, Type, TypeId};
use crate::json::{Document, Json};
use crate::object::Segment;
use crate::object::defaults::{self, Implied};

/// The parts of `metadata` that can be edited. A CRD does not describe them.
const OBJECT_META: &str = r#"{"properties": {
    "labels": {"additionalProperties": {}},
    "annotations": {"additionalProperties": {}},
    "finalizers": {"items": {}, "x-kubernetes-list-type": "set"},
    "ownerReferences": {"items": {"x-kubernetes-map-type": "atomic"}, "x-kubernetes-list-map-keys": ["uid"]}
}}"#;

/// How the pattern starts that controller-gen writes for a `resource.Quantity`.
const QUANTITY_PATTERN: &str = r"^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)";

/// The title of the documents in which the API server publishes CRDs.
const CRD_TITLE: &str = "Kubernetes CRD Swagger";

/// References are followed by recursion, so a chain of them needs a limit as nesting does.
const MAX_TYPE_DEPTH: usize = 256;

impl Schema {
    /// The served versions of a `CustomResourceDefinition`.
    pub fn from_crd(crd: Json<'_>) -> Result<Self, SchemaError> {
        let spec = crd.get("spec").ok_or(SchemaError::Missing("spec"))?;
        let group = (spec.str_at(&["group"])).ok_or(SchemaError::Missing("spec.group"))?;
        let name = spec.str_at(&["names", "kind"]);
        let name = name.ok_or(SchemaError::Missing("spec.names.kind"))?;
        let versions = (spec.get("versions")).ok_or(SchemaError::Missing("spec.versions"))?;

        let mut schema = Self::new();
        let metadata = schema.add_object_meta();
        for version in versions.items() {
            let Some(version_name) = version.str_at(&["name"]) else {
                continue;
            };
            let root = schema.add_custom(version.at(&["schema", "openAPIV3Schema"]), metadata);
            let replicas = version.str_at(&["subresources", "scale", "specReplicasPath"]);
            schema.kinds.push(Kind {
                api_version: format!("{group}/{version_name}"),
                name: name.to_string(),
                dialect: Dialect::of_custom(&group, &name),
                root,
                replicas: replicas
                    .map(|path| path.split('.').skip(1).map(Segment::field).collect()),
            });
        }
        schema.types.shrink_to_fit();
        Ok(schema)
    }

    /// The kinds in one document of `/openapi/v3`. Built-in kinds also get the defaults that it omits.
    pub fn from_openapi(document: &[u8]) -> Result<Self, SchemaError> {
        let text = std::str::from_utf8(document).map_err(|_| SchemaError::NotUtf8)?;
        let document = Document::parse(text)?;
        let definitions = document.root().at(&["components", "schemas"]);
        let definitions = definitions.ok_or(SchemaError::Missing("components.schemas"))?;

        let title = document.root().at(&["info", "title"]);
        let mut schema = Self::new();
        let is_custom = title.is_some_and(|it| it.is_str(CRD_TITLE));
        let custom_metadata = is_custom.then(|| schema.add_object_meta());
        let mut reader = Reader::new(&mut schema, Some(definitions));
        for (name, definition) in definitions.entries() {
            if definition.at(&["properties", "metadata"]).is_none() || is_list(&name, definition) {
                continue;
            }
            let kinds = definition.get("x-kubernetes-group-version-kind");
            for kind in kinds.into_iter().flat_map(Json::items) {
                let text = |field| kind.str_at(&[field]).unwrap_or_default();
                let api_version = format!("{}/{}", text("group"), text("version"));
                let (root, dialect) = match custom_metadata {
                    Some(metadata) => (
                        reader.schema.add_custom(Some(definition), metadata),
                        Dialect::of_custom(&text("group"), &text("kind")),
                    ),
                    None => (reader.named(&name), Dialect::Builtin),
                };
                reader.schema.kinds.push(Kind {
                    api_version: api_version.trim_start_matches('/').to_owned(),
                    name: text("kind").into_owned(),
                    dialect,
                    root,
                    replicas: None,
                });
            }
        }
        schema.types.shrink_to_fit();
        Ok(schema)
    }

    fn add_custom(&mut self, node: Option<Json<'_>>, metadata: TypeId) -> TypeId {
        let root = node.map(|node| Reader::new(self, None).read(node, true));
        self.add_root(root.unwrap_or_default(), metadata)
    }

    pub(super) fn add_object_meta(&mut self) -> TypeId {
        Document::parse(OBJECT_META)
            .map_or(TypeId::ANY, |metadata| Reader::new(self, None).type_of(metadata.root()))
    }

    pub(super) fn add_root(&mut self, mut root: Type, metadata: TypeId) -> TypeId {
        root.form = Form::Struct;
        root.fields.insert("metadata".into(), Field::new(metadata));
        self.add(root)
    }
}

struct Reader<'r, 'a> {
    schema: &'r mut Schema,
    /// Only built-in types refer to each other, so this is empty for a custom kind.
    definitions: HashMap<Cow<'a, str>, Json<'a>>,
    resolved: HashMap<String, TypeId>,
    depth: usize,
}

impl<'r, 'a> Reader<'r, 'a> {
    fn new(schema: &'r mut Schema, definitions: Option<Json<'a>>) -> Self {
        Self {
            schema,
            definitions: definitions.into_iter().flat_map(Json::entries).collect(),
            resolved: HashMap::new(),
            depth: 0,
        }
    }

    fn named(&mut self, name: &str) -> TypeId {
        if name.ends_with(".resource.Quantity") {
            return TypeId::QUANTITY;
        }
        if let Some(id) = self.resolved.get(name) {
            return *id;
        }
        let Some(definition) = self.definitions.get(name).copied() else {
            return TypeId::ANY;
        };
        // The place is reserved first, since a type may contain itself.
        let id = self.schema.add(Type::default());
        self.resolved.insert(name.to_owned(), id);
        let is_kind = definition.get("x-kubernetes-group-version-kind").is_some();
        // A kind's `status` is never compared, so it is skipped. A claim's is kept, since it also appears in
        // the claim templates in a StatefulSet's spec.
        let mut ty = self.read(definition, is_kind && !name.ends_with(".PersistentVolumeClaim"));
        ty.presence_matters = defaults::presence_matters(name);
        for (field, implied) in defaults::of_type(name) {
            let field = ty.fields.entry(field.into());
            field.or_insert_with(|| Field::new(TypeId::ANY)).implied = Some(implied);
        }
        if let Some(field) = defaults::reordered_list(name).and_then(|list| ty.fields.get(list))
            && let Some(Type { form: Form::List(_, kind), .. }) =
                self.schema.types.get_mut(field.ty.0)
        {
            *kind = ListKind::Unordered;
        }
        if let Some(place) = self.schema.types.get_mut(id.0) {
            *place = ty;
        }
        id
    }

    fn type_of(&mut self, node: Json<'_>) -> TypeId {
        if self.depth >= MAX_TYPE_DEPTH {
            return TypeId::ANY;
        }
        self.depth += 1;
        let id = match reference(node) {
            Some(target) => self.named(target.rsplit('/').next().unwrap_or_default()),
            None => self.inline(node),
        };
        self.depth -= 1;
        id
    }

    fn inline(&mut self, node: Json<'_>) -> TypeId {
        let pattern = node.str_at(&["pattern"]);
        if pattern.is_some_and(|pattern| pattern.starts_with(QUANTITY_PATTERN)) {
            return TypeId::QUANTITY;
        }
        if node.get("format").is_some_and(|f| f.is_str("duration")) {
            return TypeId::DURATION;
        }
        if node.get("format").is_some_and(|f| f.is_str("byte")) {
            return TypeId::BYTES;
        }
        let ty = self.read(node, false);
        if matches!(ty.form, Form::Any) && !ty.atomic && ty.rules.is_empty() {
            return TypeId::ANY;
        }
        self.schema.add(ty)
    }

    fn read(&mut self, node: Json<'_>, skip_status: bool) -> Type {
        let mut fields = foldhash::HashMap::default();
        let form = if let Some(items) = node.get("items") {
            Form::List(self.type_of(items), list_kind(node))
        } else if let Some(properties) = node.get("properties") {
            for (name, property) in properties.entries() {
                if !(skip_status && name == "status")
                    && let Some(field) = self.field(node, &name, property)
                {
                    fields.insert(name.into(), field);
                }
            }
            Form::Struct
        } else if let Some(values) = node.get("additionalProperties").filter(|v| v.is_object()) {
            Form::Map(self.type_of(values))
        } else {
            Form::Any
        };
        Type {
            form,
            fields,
            atomic: (node.get("x-kubernetes-map-type")).is_some_and(|t| t.is_str("atomic")),
            is_open: node.get("x-kubernetes-preserve-unknown-fields").is_some(),
            rules: Reads::of(node),
            presence_matters: false,
        }
    }

    /// `None` for an optional scalar without a default, which is left out to keep the schema small.
    fn field(&mut self, parent: Json<'_>, name: &str, property: Json<'_>) -> Option<Field> {
        let is_builtin = !self.definitions.is_empty();
        // On a built-in kind, `default: {}` only marks a Go struct that is not a pointer, so it is dropped. A
        // zero default there is kept, since it is what an omitted field reads back as.
        let default = (property.get("default")).filter(|d| !(is_builtin && d.is_empty()));
        let mut required = parent.items_of("required");
        let field = Field {
            ty: self.type_of(property),
            implied: default.and_then(|default| Implied::value(default.raw())),
            required: !is_builtin && required.any(|field| field.is_str(name)),
        };
        (field.ty != TypeId::ANY || field.implied.is_some() || field.required).then_some(field)
    }
}

fn is_list(name: &str, definition: Json<'_>) -> bool {
    name.ends_with("List") && definition.at(&["properties", "items"]).is_some()
}

fn reference(node: Json<'_>) -> Option<Cow<'_, str>> {
    let wrapped = || node.get("allOf")?.items().next()?.str_at(&["$ref"]);
    node.str_at(&["$ref"]).or_else(wrapped)
}

/// A list is keyed if client-side or server-side apply matches its items by key. That apply leaves an added
/// item alone, so Argo CD may miss it.
fn list_kind(node: Json<'_>) -> ListKind {
    let merge_key = node.str_at(&["x-kubernetes-patch-merge-key"]).map(Box::from);
    let keys = node.get("x-kubernetes-list-map-keys");
    let keys = keys.into_iter().flat_map(Json::items);
    let mut keys: Vec<Box<str>> = keys.filter_map(Json::as_str).map(Box::from).collect();
    if keys.is_empty() {
        keys.extend(merge_key.clone());
    }
    keys.sort();
    if !keys.is_empty() {
        ListKind::Keyed { keys, merge_key }
    } else if (node.get("x-kubernetes-list-type")).is_some_and(|t| t.is_str("set")) {
        ListKind::Set
    } else {
        ListKind::Atomic
    }
}
