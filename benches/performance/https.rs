//! The same reviews straight at driftlock, OPA and a webhook that does nothing.

use std::time::Duration;

use bytes::Bytes;

use crate::load::{Endpoint, Load};
use crate::peers::Peer;
use crate::support::{Cluster, Guard};
use crate::workload::{self, Edit, Target};
use crate::{median, percentile, table};

const ROUNDS: usize = 3;

/// The servers take turns, so that a busy moment falls on all of them.
pub fn take_turns<const N: usize>(
    endpoints: [&Endpoint; N],
    review: &Bytes,
    connections: usize,
    turn: Duration,
) -> [Load; N] {
    let rounds = [(); ROUNDS].map(|()| endpoints.map(|it| it.load(review, connections, turn)));
    std::array::from_fn(|index| {
        let loads = || rounds.iter().map(|round| &round[index]);
        Load {
            cpu_microseconds: median(loads().map(|it| it.cpu_microseconds)),
            requests_a_second: median(loads().map(|it| it.requests_a_second)),
            latencies_ms: loads().flat_map(|it| it.latencies_ms.clone()).collect(),
        }
    })
}

pub fn run(cluster: &Cluster) {
    let target = Target::sync(cluster, workload::usual());
    let guard = Guard::start(cluster, &[]);
    let (no_op, opa) = (Peer::no_op(&cluster.certificate), Peer::opa(&cluster.certificate));
    let driftlock = Endpoint::of_guard("driftlock", &guard);
    let endpoints = [&no_op.endpoint, &opa.endpoint, &driftlock];
    let idle = endpoints.map(Endpoint::resident_mib);

    table(&[
        "Review",
        "Webhook",
        "CPU µs",
        "OPA's CPU over it",
        "Requests a second",
        "p50 ms",
        "p99 ms",
    ]);
    for edit in Edit::ALL {
        let review = Bytes::from(target.review(edit));
        opa.endpoint.check(edit, &review);
        driftlock.check(edit, &review);
        let many = take_turns(endpoints, &review, 16, Duration::from_millis(1500));
        let single = take_turns(endpoints, &review, 1, Duration::from_millis(400));
        let [_, on_opa, _] = &many;
        for ((endpoint, many), single) in endpoints.iter().zip(&many).zip(single) {
            println!(
                "| {edit:?}, {:.0} KB | {} | {:.0} | {:.1} | {:.0} | {:.2} | {:.2} |",
                review.len() as f64 / 1000.0,
                endpoint.name,
                many.cpu_microseconds,
                on_opa.cpu_microseconds / many.cpu_microseconds,
                many.requests_a_second,
                median(single.latencies_ms.clone()),
                percentile(single.latencies_ms, 99),
            );
        }
    }

    println!();
    table(&["Webhook", "MiB idle", "MiB after the load"]);
    for (endpoint, idle) in endpoints.iter().zip(idle) {
        println!("| {} | {idle:.1} | {:.1} |", endpoint.name, endpoint.resident_mib());
    }
    println!(
        "\ndriftlock dropped {} of {} records.",
        guard.metric("driftlock_dropped_records_total", &[]),
        guard.metric("driftlock_decisions_total", &[]),
    );
}
