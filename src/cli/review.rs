//! `driftlock review`: the webhook's judgement, on files.
//!
//! It takes `AdmissionReview`s as they are, or makes them from an old and a new manifest.

use std::fmt::Write;
use std::path::PathBuf;

use anyhow::{Context as _, bail};
use serde::Serialize;
use serde_json::Value;

use super::argo_args::ArgoArgs;
use super::output::{self, DIM, Format, GREEN, RED, YELLOW};
use super::policy_args::{PolicyArgs, UnmanagedArg};
use crate::admission::{DenialAdvice, Review};
use crate::commands::Outcome;
use crate::commands::review::{Files, Judged, Sources, input, pair};
use crate::compare::Visibility;
use crate::judge::{Decision, Request};
use crate::object::ObjectRef;
use crate::record::Record;

const MAY_BE_CONTROLLER: &str = "A Pod wrote this. If it is a program, name its account with --program, or with --controller if it has a controller's rights.";

#[derive(clap::Args)]
#[command(after_help = "Examples:
  driftlock review --mode enforce reviews/*.json
  driftlock review --policy policies.yaml --user alice@example.com old.yaml new.yaml

An old manifest without Argo CD's mark counts as what Git declares. Exit status 1 is a denial.")]
pub struct Args {
    /// Files of AdmissionReviews, or an old and a new manifest; `-` is stdin
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,

    #[command(flatten)]
    sources: Sources,

    #[command(flatten)]
    editor: pair::Editor,

    /// The output format
    #[arg(short, long, value_name = "FORMAT", default_value = "text", value_parser = Format::among(&["text", "json", "yaml"]))]
    output: Format,

    #[command(flatten)]
    argo: ArgoArgs,

    #[command(flatten)]
    settings: PolicyArgs,

    #[command(flatten)]
    unmanaged: UnmanagedArg,
}

/// The answer to one request.
#[derive(Serialize)]
struct ReviewResult {
    object: ObjectRef,
    allowed: bool,
    managed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    /// What the webhook would log.
    record: Option<Value>,
    #[serde(skip)]
    text: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ReviewResults {
    reviews: Vec<ReviewResult>,
    not_judged: Vec<String>,
}

pub fn run(args: &Args) -> anyhow::Result<Outcome> {
    let installation = args.argo.installation();
    let mut settings = args.settings.settings(&installation)?;
    settings.unmanaged = args.unmanaged.unmanaged;
    let mut known = Files::load(&args.sources, installation, settings)?;
    let files =
        args.files.iter().map(|path| input::File::read(path)).collect::<Result<Vec<_>, _>>()?;
    let is_review = |document: &Value| document["kind"] == "AdmissionReview";
    let reviews: Vec<_> = match files.as_slice() {
        files if files.iter().all(|file| file.documents.iter().all(is_review)) => files
            .iter()
            .flat_map(|file| {
                file.documents.iter().map(|review| (&file.name, review.to_string(), None))
            })
            .collect(),
        [old, new] if !old.documents.iter().chain(&new.documents).any(is_review) => {
            let reviews = pair::reviews(old, new, &args.editor, &mut known)?;
            reviews
                .into_iter()
                .map(|(review, remark)| (&new.name, review.to_string(), remark))
                .collect()
        }
        _ => {
            bail!("expected only AdmissionReviews, or two files of manifests: the old and the new")
        }
    };
    let mut answers = ReviewResults { reviews: Vec::new(), not_judged: Vec::new() };
    for (file, text, remark) in &reviews {
        let review = Review::parse(text.as_bytes()).with_context(|| (*file).clone())?;
        let request = review.request().with_context(|| (*file).clone())?;
        match known.judge(&request) {
            Ok(judged) => {
                let answer = answers.reviews.push_mut(answer(&request, &judged, &known)?);
                for remark in
                    remark.iter().copied().chain(judged.lacks_rights.then_some(MAY_BE_CONTROLLER))
                {
                    writeln!(answer.text, "  {remark}")?;
                    answer.warnings.push(remark.to_owned());
                }
            }
            Err(reason) => {
                answers.not_judged.push(format!("{file}: {}: {reason:#}", request.reference()));
            }
        }
    }
    args.output.print(&answers, || {
        answers.reviews.iter().map(|it| it.text.as_str()).collect::<String>()
    })?;
    for reason in &answers.not_judged {
        output::note(format_args!("error: {reason}"));
    }
    Ok(if !answers.not_judged.is_empty() {
        Outcome::Incomplete
    } else if answers.reviews.iter().all(|answer| answer.allowed) {
        Outcome::Clean
    } else {
        Outcome::Found
    })
}

fn answer(request: &Request<'_>, judged: &Judged, files: &Files) -> anyhow::Result<ReviewResult> {
    let object =
        judged.subject.as_ref().map_or_else(|| request.reference(), |it| it.object.clone());
    let mut answer = ReviewResult {
        text: String::new(),
        object,
        allowed: true,
        managed: judged.is_managed,
        message: None,
        warnings: Vec::new(),
        record: None,
    };
    let (Some(subject), Some(verdict)) = (&judged.subject, &judged.verdict) else {
        let reason = match (answer.managed, request.is_scale()) {
            (true, _) => "no findings",
            (false, true) => "a scaling of an object not known to be managed",
            (false, false) => "not managed by Argo CD",
        };
        answer.text = format!("{GREEN}allowed{GREEN:#} {} {DIM}({reason}){DIM:#}\n", answer.object);
        return Ok(answer);
    };
    answer.allowed = verdict.decision != Decision::Denied;
    let advice = DenialAdvice { max_exception: files.max_exception(), denial_help: "" };
    answer.message =
        (!answer.allowed).then(|| crate::admission::message(request, subject, verdict, advice));
    answer.warnings = crate::admission::warnings(request, subject, verdict);
    answer.record =
        Some(serde_json::to_value(Record::new("", request, subject, verdict, files.now))?);

    let style = if answer.allowed { YELLOW } else { RED };
    let (decision, mode) = (verdict.decision.as_str(), verdict.mode);
    let text = &mut answer.text;
    writeln!(text, "{style}{decision}{style:#} {} {DIM}(mode {mode}){DIM:#}", answer.object)?;
    let said: Vec<_> = answer
        .message
        .iter()
        .flat_map(|it| it.lines())
        .chain(answer.warnings.iter().map(String::as_str))
        .collect();
    for line in &said {
        writeln!(text, "  {line}")?;
    }
    // A denial or a warning has already told of the first findings, which led to the decision.
    for finding in verdict.findings.iter().skip(if said.is_empty() { 0 } else { verdict.decisive })
    {
        let kind = match finding.visibility {
            _ if finding.routine => "routine",
            _ if finding.unmanaged => "not in Git",
            _ if finding.advisory => "may be no drift",
            Visibility::Hidden => "hidden",
            Visibility::Visible => "visible to Argo CD",
        };
        let change = finding.change;
        writeln!(
            text,
            "  {} {} {DIM}({}, {kind}){DIM:#}",
            change.symbol(),
            finding.path,
            change.as_str()
        )?;
    }
    Ok(answer)
}
