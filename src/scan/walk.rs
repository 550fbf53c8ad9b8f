//! Goes through a cluster's objects, several kinds at a time and a page of each.

use std::collections::BTreeSet;

use futures::{StreamExt, stream};
use http::StatusCode;
use indicatif::ProgressBar;

use super::inspector::Unfit;
use super::scope::Part;
use super::{Error, Extent, Gap, Inspector, Kind, Scan, Selection};
use crate::argo::AppName;
use crate::cluster::Pages;
use crate::cluster::api::{self, ApiError};
use crate::judge::Subject;
use crate::object::{Json, ObjectRef};

const KINDS_AT_ONCE: usize = 12;

pub struct Walk<'a> {
    pub inspector: &'a Inspector,
    pub selection: &'a Selection,
    pub progress: &'a ProgressBar,
    /// Whether findings carry their live values.
    pub with_values: bool,
}

/// What one kind gave.
#[derive(Default)]
struct Harvest {
    scan: Scan,
    applications: BTreeSet<AppName>,
}

impl Walk<'_> {
    pub async fn run(&self) -> Result<Scan, Error> {
        let Selection {
            scope,
            parts,
            unavailable,
        } = self.selection;
        self.progress.inc_length(parts.len() as u64);
        let mut harvests = stream::iter(parts)
            .map(|part| self.part(part))
            .buffer_unordered(KINDS_AT_ONCE);
        let (mut scan, mut applications, mut forbidden) = (Scan::default(), BTreeSet::new(), 0);
        while let Some((part, mut harvest, outcome)) = harvests.next().await {
            match outcome {
                Err(ApiError::Refused {
                    code: StatusCode::BAD_REQUEST,
                    message,
                }) if !scope.labels.is_empty() => {
                    return Err(Error::Selector(message));
                }
                // A kind whose CRD has just gone has no objects.
                Err(error) if !error.is(StatusCode::NOT_FOUND) => {
                    forbidden += usize::from(error.is(StatusCode::FORBIDDEN));
                    scan.not_scanned.push(Gap::of_kind(&part.kind, &error));
                }
                _ => {}
            }
            scan.absorb(harvest.scan);
            applications.append(&mut harvest.applications);
            self.progress.inc(1);
        }
        if scope.targets.is_empty() && forbidden > 0 && forbidden == parts.len() {
            return Err(Error::NoRights(scope.namespace.clone()));
        }
        let absent = scope
            .applications
            .iter()
            .find(|name| !applications.contains(name));
        if let Some(name) = absent.filter(|_| scan.not_scanned.is_empty()) {
            return Err(Error::UnknownApplication(
                name.clone(),
                scope.namespace.clone(),
            ));
        }
        for application in applications {
            let shortfall = self.inspector.shortfall(&application);
            scan.not_scanned.extend(
                shortfall.map(|reason| Gap::new(Extent::Application { application }, reason)),
            );
        }
        scan.not_scanned.extend_from_slice(unavailable);
        if !scan.objects.is_empty() {
            scan.warnings = self.inspector.caveats();
        }
        scan.sort();
        Ok(scan)
    }

    async fn part<'p>(&self, part: &'p Part) -> (&'p Part, Harvest, Result<(), ApiError>) {
        let (mut harvest, kind) = (Harvest::default(), &part.kind);
        let Some(name) = &part.name else {
            let outcome = self.list(kind, &mut harvest).await;
            return (part, harvest, outcome);
        };
        let object = ObjectRef {
            api_version: kind.api_version.clone(),
            kind: kind.name.clone(),
            namespace: if kind.namespaced {
                self.selection.scope.namespace.clone()
            } else {
                String::new()
            },
            name: name.clone(),
        };
        if let Err(reason) = self.one(&object, kind, &mut harvest).await {
            harvest
                .scan
                .not_scanned
                .push(Gap::new(Extent::Object(object), reason));
        }
        (part, harvest, Ok(()))
    }

    async fn one(
        &self,
        object: &ObjectRef,
        kind: &Kind,
        harvest: &mut Harvest,
    ) -> Result<(), Unfit> {
        let document = self.inspector.read(object).await?;
        let subject = self
            .inspector
            .subject(document.root(), kind)
            .ok_or(Unfit::Unmanaged)?;
        self.examine(document.root(), subject, harvest).await
    }

    async fn list(&self, kind: &Kind, harvest: &mut Harvest) -> Result<(), ApiError> {
        let scope = &self.selection.scope;
        let only_metadata = kind.is_made_by_controllers();
        let accept = if only_metadata {
            api::METADATA_LIST
        } else {
            api::JSON
        };
        let query = [("labelSelector", scope.labels.as_str())];
        let mut pages = Pages::new(
            &self.inspector.client,
            &kind.collection(&scope.namespace),
            &query,
            accept,
        );
        while let Some(page) = pages.next().await? {
            self.progress.set_message(kind.plural.clone());
            for item in page.items() {
                let Some(subject) = self.inspector.subject(item, kind) else {
                    continue;
                };
                let object = subject.object.clone();
                let outcome = if only_metadata {
                    self.one(&object, kind, harvest).await
                } else {
                    self.examine(item, subject, harvest).await
                };
                match outcome {
                    // It has been deleted or released since the list began.
                    Ok(()) | Err(Unfit::Absent | Unfit::Unmanaged) => {}
                    Err(reason) => harvest
                        .scan
                        .not_scanned
                        .push(Gap::new(Extent::Object(object), reason)),
                }
            }
        }
        Ok(())
    }

    async fn examine(
        &self,
        item: Json<'_>,
        subject: Subject,
        harvest: &mut Harvest,
    ) -> Result<(), Unfit> {
        if !self.selection.scope.includes(&subject.application) {
            return Ok(());
        }
        harvest.applications.insert(subject.application.clone());
        if self.inspector.is_disabled(&subject, item) {
            harvest.scan.disabled += 1;
            return Ok(());
        }
        let (live, inspection) = self.inspector.admit(item, subject).await?;
        harvest
            .scan
            .add(&live, live.shape()?, inspection, self.with_values);
        Ok(())
    }
}
