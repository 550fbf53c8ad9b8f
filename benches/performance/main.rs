//! The benchmarks behind docs/performance.md. They print Markdown tables, and need Linux's `/proc`.
//!
//! `DRIFTLOCK_BENCH` names the parts to run, and arguments go to Criterion.

#![allow(
    clippy::cast_precision_loss,
    clippy::expect_used,
    clippy::panic,
    clippy::unwrap_used,
    reason = "benchmarks"
)]

#[path = "../../tests/support/mod.rs"]
mod support;

mod apiserver;
mod fleet;
mod history;
mod https;
mod judgement;
mod load;
mod peers;
mod scan;
mod via_argocd;
mod workload;

use std::env;
use std::process::ExitCode;

use support::{Cluster, Options};

type Part = (&'static str, fn(Cluster));

const PARTS: [Part; 8] = [
    ("judgement", judgement::run),
    ("https", |cluster| https::run(&cluster)),
    ("apiserver", |cluster| apiserver::run(&cluster)),
    ("pods", |cluster| apiserver::pod_creates(&cluster)),
    ("scan", |cluster| scan::run(&cluster)),
    ("fleet", |cluster| fleet::run(&cluster)),
    ("via-argocd", |cluster| via_argocd::run(&cluster)),
    ("history", |cluster| history::run(&cluster)),
];

fn main() -> ExitCode {
    peers::serve_no_op_if_asked();
    let known = PARTS.map(|(name, _)| name).join(" ");
    let wanted = env::var("DRIFTLOCK_BENCH").ok().filter(|parts| !parts.is_empty());
    for word in wanted.as_ref().unwrap_or(&known).split_whitespace() {
        let Some((name, run)) = PARTS.iter().find(|(name, _)| *name == word) else {
            eprintln!("There is no part {word:?}. The parts are: {known}");
            return ExitCode::FAILURE;
        };
        println!("\n## {name}\n");
        run(Cluster::private(Options::default()));
    }
    ExitCode::SUCCESS
}

fn table(columns: &[&str]) {
    println!("| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
}

fn percentile(samples: impl IntoIterator<Item = f64>, percent: usize) -> f64 {
    let mut sorted = Vec::from_iter(samples);
    sorted.sort_by(f64::total_cmp);
    sorted[sorted.len() * percent / 100]
}

fn median(samples: impl IntoIterator<Item = f64>) -> f64 {
    percentile(samples, 50)
}
