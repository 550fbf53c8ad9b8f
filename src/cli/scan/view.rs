//! A scan's result as data, and laid out for people.

use std::fmt::Write;

use serde::ser::SerializeStruct;
use serde::{Serialize, Serializer};

use crate::cli::output::drift::{add_gaps, add_warnings, provenance};
use crate::cli::output::listing::Listing;
use crate::commands::Outcome;
use crate::commands::scan::{Drifted, Scan};
use crate::json::text::counted;

/// Each scan with its context, which is named only if there are several.
#[derive(Default)]
pub struct Scans(pub Vec<(Option<String>, Scan)>);

#[derive(Serialize)]
struct InContext<'a, T> {
    #[serde(skip_serializing_if = "Option::is_none")]
    context: Option<&'a str>,
    #[serde(flatten)]
    entry: &'a T,
}

impl Serialize for Scans {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut all = serializer.serialize_struct("Scans", 7)?;
        all.serialize_field("objects", &self.all(|scan| &scan.objects))?;
        all.serialize_field("excepted", &self.all(|scan| &scan.excepted))?;
        all.serialize_field("exposed", &self.all(|scan| &scan.exposed))?;
        all.serialize_field("pending", &self.all(|scan| &scan.pending))?;
        all.serialize_field("scanned", &self.sum(|scan| scan.scanned))?;
        all.serialize_field("notScanned", &self.all(|scan| &scan.not_scanned))?;
        all.serialize_field("warnings", &self.warnings())?;
        all.end()
    }
}

impl Scans {
    fn all<T>(&self, list: fn(&Scan) -> &Vec<T>) -> Vec<InContext<'_, T>> {
        let each = self.0.iter().flat_map(|(context, scan)| {
            list(scan).iter().map(|entry| InContext { context: context.as_deref(), entry })
        });
        each.collect()
    }

    fn sum(&self, count: fn(&Scan) -> usize) -> usize {
        self.0.iter().map(|(_, scan)| count(scan)).sum()
    }

    fn warnings(&self) -> Vec<String> {
        let each = self.0.iter().flat_map(|(context, scan)| {
            scan.warnings
                .iter()
                .map(|warning| format!("{warning}{}", in_context(context.as_deref())))
        });
        each.collect()
    }

    pub fn outcome(&self) -> Outcome {
        if self.sum(|scan| scan.not_scanned.len()) > 0 {
            Outcome::Incomplete
        } else if self.sum(|scan| scan.objects.len()) > 0 {
            Outcome::Found
        } else {
            Outcome::Clean
        }
    }

    pub fn listing(&self) -> Listing {
        let mut listing = Listing::new(self.summary());
        for (context, scan) in &self.0 {
            let place = in_context(context.as_deref());
            for entries in scan.objects.chunk_by(|a, b| a.application == b.application) {
                add_application(&mut listing, entries, &place);
            }
            add_gaps(&mut listing, &scan.not_scanned, &place);
        }
        add_warnings(&mut listing, &self.warnings());
        listing
    }

    fn summary(&self) -> String {
        let (drifted, scanned) =
            (self.sum(|scan| scan.objects.len()), self.sum(|scan| scan.scanned));
        let (gaps, disabled) =
            (self.sum(|scan| scan.not_scanned.len()), self.sum(|scan| scan.disabled));
        let mut summary = if drifted > 0 {
            let findings = counted(self.sum(|scan| findings(&scan.objects)), "finding");
            format!(
                "{findings} in {drifted} of {}, hidden from Argo CD.",
                counted(scanned, "object")
            )
        } else if scanned + gaps + disabled == 0 {
            "No object here is managed by Argo CD. Try -A or, for Argo CD 2, --tracking-method label.".to_owned()
        } else if gaps > 0 {
            format!("No hidden drift in the {} that could be scanned.", counted(scanned, "object"))
        } else {
            format!("No hidden drift in {}.", counted(scanned, "object"))
        };
        let besides = [
            (self.sum(|scan| findings(&scan.excepted)), "edit", "under an exception"),
            (self.sum(|scan| findings(&scan.exposed)), "edit", "handed to Argo CD"),
            (self.sum(|scan| findings(&scan.pending)), "change", "awaiting a sync"),
            (disabled, "object", "in mode disabled"),
        ];
        let besides = besides.iter().filter(|(count, ..)| *count > 0);
        let besides: Vec<_> = besides
            .map(|(count, noun, state)| format!("{} {state}", counted(*count, noun)))
            .collect();
        if !besides.is_empty() {
            let _ = write!(summary, " Not counted: {}.", besides.join(", "));
        }
        if gaps > 0 {
            summary.push_str(" The scan is incomplete.");
        }
        summary
    }
}

fn findings<F>(entries: &[Drifted<F>]) -> usize {
    entries.iter().map(|entry| entry.findings.len()).sum()
}

fn in_context(context: Option<&str>) -> String {
    context.map(|name| format!(" in context {name}")).unwrap_or_default()
}

fn add_application(listing: &mut Listing, entries: &[Drifted], place: &str) {
    let Some(first) = entries.first() else { return };
    let section = listing
        .section("Application", format!("{}{place} ({})", first.application, first.baseline));
    for entry in entries {
        let own_baseline = (entry.baseline != first.baseline).then(|| entry.baseline.to_string());
        section.line(' ', 0, &entry.object, &own_baseline.unwrap_or_default());
        for found in &entry.findings {
            section.change(
                found.drift.finding.change,
                &found.drift.finding.path,
                [None, found.live.as_ref()],
                &provenance(found),
            );
        }
    }
}
