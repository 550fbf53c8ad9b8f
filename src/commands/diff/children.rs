//! An Application's spec before and with the change that `driftlock diff` is given, as a parent Application
//! or an ApplicationSet declares it.

use serde_json::Value;

use super::branches::{ProposedBranches, When};
use super::manifests::{ComparedSide, LocalFiles};
use super::proposal::ProposedManifests;
use crate::argo::{AppName, Application};
use crate::commands::Inspector;
use crate::object::ObjectRef;
use crate::render::{Error, Manifest};

pub struct ApplicationSpecs {
    pub name: AppName,
    /// The Application whose manifests declare this one.
    pub parent: Option<AppName>,
    /// The name of the ApplicationSet that makes this one.
    pub set: Option<String>,
    pub before: Option<Application>,
    pub after: Option<Application>,
}

impl ApplicationSpecs {
    /// For one that keeps its spec.
    pub fn unchanged(name: AppName, application: &Application) -> Self {
        let set = application.application_set().map(str::to_owned);
        Self {
            name,
            parent: None,
            set,
            before: Some(application.clone()),
            after: Some(application.clone()),
        }
    }

    /// `sides` are its manifests before and with the change, and `home` is Argo CD's namespace. `None` if the
    /// proposed manifest cannot be read as an Application.
    pub fn of(object: &ObjectRef, sides: [Option<&Manifest>; 2], home: &str) -> Option<Self> {
        let read = |manifest: &Manifest| {
            let mut value: Value = serde_json::from_str(&manifest.text).ok()?;
            value.as_object_mut()?.remove("status");
            drop_nulls(&mut value);
            let mut application: Application = serde_json::from_value(value).ok()?;
            application.metadata.namespace.clone_from(&object.namespace);
            Some(application)
        };
        let after = match sides[1] {
            Some(manifest) => Some(read(manifest)?),
            None => None,
        };
        let name = AppName::qualified(&object.namespace, &object.name, home);
        Some(Self { name, parent: None, set: None, before: sides[0].and_then(read), after })
    }

    /// Whether the change alters its sources, their settings or its destination namespace.
    pub fn is_redeclared(&self) -> bool {
        self.before.as_ref().map(Application::editable)
            != self.after.as_ref().map(Application::editable)
    }

    /// Whether it is deleted without the finalizer that would delete its objects too.
    pub fn leaves_its_objects(&self) -> bool {
        let cascades = |it: &Application| {
            it.metadata.finalizers.iter().any(|it| it.starts_with("resources-finalizer"))
        };
        self.after.is_none() && !self.before.as_ref().is_some_and(cascades)
    }

    /// Takes from the Application in Argo CD what no manifest tells, such as its use of a plugin.
    pub fn add_status_of(&mut self, live: &Application) {
        for declared in [&mut self.before, &mut self.after].into_iter().flatten() {
            declared.status.clone_from(&live.status);
        }
    }

    pub async fn render(
        &self,
        inspector: &Inspector,
        branches: &ProposedBranches<'_>,
    ) -> Result<ProposedManifests, Error> {
        let local = branches.working_copy().await?.map_or(LocalFiles::None, LocalFiles::Clone);
        let mut sides = [None, None];
        for (side, (application, when)) in
            sides.iter_mut().zip([(&self.before, When::Before), (&self.after, When::After)])
        {
            if let Some(application) = application {
                let snapshot = branches.snapshot(application, when).await?;
                *side = Some(ComparedSide { application, snapshot, local });
            }
        }
        ProposedManifests::between(inspector, sides[0].as_ref(), sides[1].as_ref()).await
    }
}

/// Drops null fields, as the API server does. In Helm's values a null deletes a default, so it stays.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        Value::Object(fields) => fields.retain(|name, field| {
            if name != "valuesObject" {
                drop_nulls(field);
            }
            !field.is_null()
        }),
        _ => {}
    }
}
