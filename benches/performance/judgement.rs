//! The judgement alone, from a review's bytes to the answer's, and how it scales.

use std::hint::black_box;
use std::time::Duration;

use criterion::{Criterion, Throughput};
use driftlock_core::{Guard, Leftovers, Mode};

use crate::support::{Cluster, reviews};
use crate::workload::{self, Edit, Target};

pub fn run(cluster: Cluster) {
    let usual = Target::sync(&cluster, workload::usual());
    let mut cases = Vec::from_iter(
        Edit::ALL.map(|edit| ("usual", format!("{edit:?}"), edit, usual.review(edit))),
    );
    let mut scale = |group, size: usize, containers, variables| {
        let target = Target::sync(&cluster, workload::deployment("web", containers, variables));
        cases.push((group, size.to_string(), Edit::Addition, target.review(Edit::Addition)));
    };
    for containers in [1, 10, 100] {
        scale("containers", containers, containers, 11);
    }
    for variables in [30, 300, 3000] {
        scale("variables", variables, 1, variables);
    }
    drop(cluster);

    let judge = Guard::new(Mode::Enforce, Leftovers::Record);
    let mut criterion = Criterion::default()
        .warm_up_time(Duration::from_millis(500))
        .measurement_time(Duration::from_secs(2))
        .sample_size(20)
        .configure_from_args();
    for (group, name, edit, review) in cases {
        let answer = || judge.validate(black_box(review.as_bytes())).unwrap();
        edit.check(reviews::denial(&serde_json::from_slice(&answer()).unwrap()));
        criterion
            .benchmark_group(group)
            .throughput(Throughput::Bytes(review.len() as u64))
            .bench_function(name, |bencher| bencher.iter(answer));
    }
}
