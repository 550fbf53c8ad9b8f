//! Goes through a cluster's objects, several kinds at a time and a page of each.
//!
//! Objects that Argo CD manages are judged. The others go to the search for unmanaged objects, which are
//! those that people made by hand. What cannot be scanned becomes a gap, and makes the result incomplete.

use futures::{StreamExt, stream};
use http::StatusCode;
use indicatif::ProgressBar;

use super::coverage::Visited;
use super::scope::Part;
use super::unmanaged::UnmanagedSearch;
use super::{Scan, Selection};
use crate::argo::AppName;
use crate::cluster::api::{self, ApiError};
use crate::cluster::{ApiKind, Pages};
use crate::commands::inspector::NotJudged;
use crate::commands::{Error, Extent, Gap, Inspector};
use crate::json::Json;
use crate::json::text::printable;
use crate::judge::Subject;
use crate::object::ObjectRef;

const KINDS_AT_ONCE: usize = 12;

pub struct ClusterScan<'a> {
    pub inspector: &'a Inspector,
    pub selection: &'a Selection,
    pub progress: &'a ProgressBar,
    /// Whether findings carry their live values.
    pub with_values: bool,
}

/// What one kind gave.
struct KindResult<'s> {
    scan: Scan,
    visited: Visited,
    /// All kinds share it.
    search: Option<&'s UnmanagedSearch<'s>>,
}

impl ClusterScan<'_> {
    pub async fn run(&self) -> Result<Scan, Error> {
        let Selection { scope, parts, unavailable } = self.selection;
        self.progress.inc_length(parts.len() as u64);
        let search =
            scope.with_unmanaged.then(|| UnmanagedSearch::new(self.inspector, self.selection));
        let results = stream::iter(parts).map(|part| self.part(part, search.as_ref()));
        let mut results = results.buffer_unordered(KINDS_AT_ONCE);
        let (mut scan, mut visited, mut forbidden) = (Scan::default(), Visited::default(), 0);
        while let Some((part, result, outcome)) = results.next().await {
            match outcome {
                Err(ApiError::Refused { code: StatusCode::BAD_REQUEST, message })
                    if !scope.labels.is_empty() =>
                {
                    return Err(Error::Selector(message));
                }
                // A kind whose CRD has just gone has no objects.
                Err(error) if !error.is(StatusCode::NOT_FOUND) => {
                    forbidden += usize::from(error.is(StatusCode::FORBIDDEN));
                    scan.not_scanned.push(Gap::of_kind(&part.kind, &error));
                }
                _ => {}
            }
            scan.absorb(result.scan);
            visited.absorb(result.visited);
            self.progress.inc(1);
        }
        drop(results);
        if scope.targets.is_empty() && forbidden > 0 && forbidden == parts.len() {
            return Err(Error::NoRights(scope.namespace.clone()));
        }
        let inventories = self.inspector.survey.inventories();
        scan.not_scanned.extend_from_slice(unavailable);
        // A kind that no Application deploys hides no drift, so only the search decides if its gap matters.
        let idle_gaps = scan.take_idle_gaps(self.selection, &inventories, &visited);
        if let Some(search) = &search {
            // These were not judged for a known reason, so they must not be reported as missed.
            search.explained().iter().for_each(|it| visited.add(it));
        }
        scan.cover(self.selection, &inventories, &visited);
        // An `--app` of which no object was met is an error or a gap, unless the kinds that were asked for
        // may have only unmanaged objects.
        let is_searched = |name: &AppName| {
            search.is_some()
                && !scope.targets.is_empty()
                && inventories.iter().any(|it| it.is_here && it.name == *name)
        };
        let absent = scope
            .applications
            .iter()
            .find(|name| !visited.judged.contains_key(name) && !is_searched(name));
        if let Some(name) = absent
            && scan.not_scanned.is_empty()
        {
            let Some(elsewhere) = scan.elsewhere.iter().find(|it| it.name == *name) else {
                return Err(Error::UnknownApplication(name.clone(), scope.namespace.clone()));
            };
            let reason = format!("it deploys to {}", printable(&elsewhere.destination));
            scan.not_scanned
                .push(Gap::new(Extent::Application { application: name.clone() }, reason));
        }
        for application in visited.judged.into_keys() {
            let shortfall = self.inspector.shortfall(&application);
            scan.not_scanned.extend(
                shortfall.map(|reason| Gap::new(Extent::Application { application }, reason)),
            );
        }
        if let Some(search) = search {
            Box::pin(search.finish(&mut scan, idle_gaps)).await;
        }
        // The caveats say what might excuse a finding, so a clean scan needs none.
        if !scan.objects.is_empty() {
            scan.warnings = self.inspector.caveats();
        }
        if !scope.users.is_empty() {
            scan.warnings.push("--user leaves out whatever the history has no user for".to_owned());
        }
        scan.sort();
        Ok(scan)
    }

    async fn part<'p>(
        &self,
        part: &'p Part,
        search: Option<&'p UnmanagedSearch<'p>>,
    ) -> (&'p Part, KindResult<'p>, Result<(), ApiError>) {
        let mut result = KindResult { scan: Scan::default(), visited: Visited::default(), search };
        let kind = &part.kind;
        let Some(name) = &part.name else {
            let outcome = self.list(kind, &mut result).await;
            return (part, result, outcome);
        };
        let object = kind.object(&self.selection.scope.namespace, name);
        if let Err(reason) = self.one(&object, kind, &mut result).await {
            result.scan.not_scanned.push(Gap::new(Extent::Object(object), reason));
        }
        (part, result, Ok(()))
    }

    async fn one(
        &self,
        object: &ObjectRef,
        kind: &ApiKind,
        result: &mut KindResult<'_>,
    ) -> Result<(), NotJudged> {
        let document = self.inspector.read(object).await?;
        match (self.inspector.subject(document.root(), kind), result.search) {
            (Some(subject), _) => self.examine(document.root(), subject, result).await,
            (None, Some(search)) if search.add_unmarked(document.root(), kind).await? => Ok(()),
            (None, _) => Err(NotJudged::Unmanaged),
        }
    }

    async fn list(&self, kind: &ApiKind, result: &mut KindResult<'_>) -> Result<(), ApiError> {
        let scope = &self.selection.scope;
        let only_metadata = kind.quirks().is_made_by_controllers
            || result.search.is_some_and(|it| it.needs_only_metadata(kind));
        let accept = if only_metadata { api::METADATA_LIST } else { api::JSON };
        let query = [("labelSelector", scope.labels.as_str())];
        let mut pages =
            Pages::new(&self.inspector.client, &kind.collection(&scope.namespace), &query, accept);
        while let Some(page) = pages.next().await? {
            self.progress.set_message(kind.plural.clone());
            for item in page.items() {
                let object = kind.object_of(item);
                let outcome = match (self.inspector.subject(item, kind), result.search) {
                    // A managed object cannot be judged by its metadata, so it is read whole.
                    (Some(_), _) if only_metadata => self.one(&object, kind, result).await,
                    (Some(subject), _) => self.examine(item, subject, result).await,
                    (None, Some(search)) => search.add_unmarked(item, kind).await.map(drop),
                    (None, None) => continue,
                };
                match outcome {
                    // It has been deleted, or Argo CD has stopped managing it, since the list began.
                    Ok(()) | Err(NotJudged::Absent | NotJudged::Unmanaged) => {}
                    Err(reason) => {
                        result.scan.not_scanned.push(Gap::new(Extent::Object(object), reason));
                    }
                }
            }
        }
        if let Some(search) = result.search {
            search.note_listed(kind);
        }
        Ok(())
    }

    async fn examine(
        &self,
        item: Json<'_>,
        subject: Subject,
        result: &mut KindResult<'_>,
    ) -> Result<(), NotJudged> {
        if let Some(search) = result.search
            && search.add_marked(item, &subject).await
        {
            return Ok(());
        }
        let scope = &self.selection.scope;
        if !scope.includes(&subject.application) {
            return Ok(());
        }
        result.visited.judged.entry(subject.application.clone()).or_default();
        if self.inspector.is_disabled(&subject, item) {
            result.visited.add(&subject.object);
            result.scan.disabled += 1;
            return Ok(());
        }
        let (live, mut inspection) = self.inspector.admit(item, subject).await?;
        inspection.drift.retain(|it| scope.has_user(it.user.as_deref()));
        if let Some(search) = result.search {
            search.add_scaling(&live);
        }
        result.visited.add(&live.subject.object);
        *result.visited.judged.entry(live.subject.application.clone()).or_default() += 1;
        result.scan.add(&live, live.shape()?, inspection, self.with_values);
        Ok(())
    }
}
