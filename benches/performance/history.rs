//! What the history adds to a request, and what it writes under a flood of edits.

use std::fs;
use std::slice::from_ref;
use std::time::{Duration, Instant};

use bytes::Bytes;
use serde_json::json;

use crate::load::{Endpoint, cpu_microseconds};
use crate::support::{App, Cluster, Guard, SyncMode, manifests};
use crate::workload::{self, Edit, Target};
use crate::{median, table};

const NAMESPACES: usize = 1000;
const EDITS: u32 = 10_000;
const LENGTH: Duration = Duration::from_mins(1);
const SENDERS: usize = 8;
const ROUNDS: usize = 51;
const TURN: Duration = Duration::from_millis(500);
const OFF: &str = "--history-retention=0s";

pub fn run(cluster: &Cluster) {
    Guard::install_crds(cluster);
    repeats(cluster);
    println!();
    flood(cluster);
}

/// A second guard without a history shows how much of a difference is noise. Each of the three goes
/// first equally often.
fn repeats(cluster: &Cluster) {
    let target = Target::sync(cluster, workload::usual());
    let guards = [&[OFF][..], &[], &[OFF]].map(|flags| Guard::start(cluster, flags));
    let endpoints = guards.each_ref().map(|it| Endpoint::of_guard("driftlock", it));
    table(&["Review", "CPU µs without a history", "With one", "Ratio", "Ratio of two without"]);
    for edit in Edit::ALL {
        let review = Bytes::from(target.review(edit));
        let rounds: [_; ROUNDS] = std::array::from_fn(|round| {
            let mut cpu = [0.0; 3];
            for index in (round..round + 3).map(|it| it % 3) {
                cpu[index] = endpoints[index].load(&review, 16, TURN).cpu_microseconds;
            }
            cpu
        });
        let [without, with] = [0, 1].map(|index| median(rounds.map(|it| it[index])));
        let [ratio, noise] = [1, 2].map(|index| median(rounds.map(|it| it[index] / it[0])));
        println!("| {edit:?} | {without:.0} | {with:.0} | {ratio:.3} | {noise:.3} |");
    }
}

/// Each edit adds a new key, so none coalesces. The two replicas take turns in each namespace, and
/// a guard without a history gets the same calls as the first.
fn flood(cluster: &Cluster) {
    let map = manifests::config_map("settings");
    let synced = |_| {
        let app = App::new(cluster, &cluster.namespace("flood"), SyncMode::Server);
        app.sync(from_ref(&map));
        app.path_of(&map)
    };
    let paths = Vec::from_iter((0..NAMESPACES).map(synced));
    let mut guards =
        [("first", "alice", &[][..]), ("second", "bob", &[]), ("without", "alice", &[OFF])].map(
            |(name, user, flags)| {
                let guard = Guard::start(cluster, flags);
                let condition = format!(
                    "webhook.matchConditions[0].expression=request.userInfo.username == '{user}'"
                );
                let values = [
                    &format!("fullnameOverride={name}"),
                    "webhook.mutating=false",
                    "webhook.matchConditions[0].name=share",
                    &condition,
                ];
                guard.register_with(None, &values);
                guard
            },
        );
    let users = ["alice", "bob"].map(|it| cluster.impersonate(it, &["editors"]));
    let cpu = |guard: &Guard| [admission_microseconds(guard), cpu_microseconds(guard.process.id())];
    let (before, start) = (guards.each_ref().map(cpu), Instant::now());
    std::thread::scope(|scope| {
        for sender in (0..EDITS).take(SENDERS) {
            let (paths, users) = (&paths, &users);
            scope.spawn(move || {
                for edit in (sender..EDITS).step_by(SENDERS) {
                    std::thread::sleep((LENGTH * edit / EDITS).saturating_sub(start.elapsed()));
                    let (round, place) = (edit as usize / NAMESPACES, edit as usize % NAMESPACES);
                    let patch = json!({"data": {format!("key-{round}"): "1"}});
                    users[(round + place) % 2].merge_patch(&paths[place], &patch).success();
                }
            });
        }
    });
    let seconds = start.elapsed().as_secs_f64();
    table(&[
        "Guard",
        "Writes a second",
        "Entries waiting",
        "MiB",
        "CPU µs a request: its thread",
        "All threads",
    ]);
    for ((guard, before), name) in
        guards.iter().zip(before).zip(["First replica", "Second replica", "No history"])
    {
        let [thread, all] =
            [0, 1].map(|index| (cpu(guard)[index] - before[index]) / f64::from(EDITS / 2));
        let [writes, waiting] =
            ["driftlock_history_writes_total", "driftlock_history_waiting_entries"]
                .map(|it| guard.metric(it, &[]).abs());
        println!(
            "| {name} | {:.1} | {waiting:.0} | {:.0} | {thread:.0} | {all:.0} |",
            writes / seconds,
            guard.process.resident_mib()
        );
    }
    let stopped = Instant::now();
    for guard in &guards {
        guard.process.signal("TERM");
    }
    for guard in &mut guards {
        assert!(guard.process.wait().success());
    }
    let shutdown = stopped.elapsed().as_secs_f64();
    let mut histories = cluster.get("/apis/driftlock.dev/v1alpha1/drifthistories").success();
    let histories = histories["items"].as_array_mut().unwrap();
    histories.retain(|it| it["metadata"]["namespace"].as_str().unwrap().starts_with("flood"));
    let entries: usize = histories.iter().map(|it| it["entries"].as_array().unwrap().len()).sum();
    let sizes = Vec::from_iter(histories.iter().map(|it| it.to_string().len()));
    println!(
        "\n{EDITS} edits took {seconds:.0} s, and the shutdown {shutdown:.1} s. {} histories then held {entries} entries in {:.1} MiB, the largest in {:.1} KiB.",
        histories.len(),
        sizes.iter().sum::<usize>() as f64 / f64::from(1 << 20),
        *sizes.iter().max().unwrap() as f64 / 1024.0,
    );
}

/// The CPU time of the thread that answers the API server.
fn admission_microseconds(guard: &Guard) -> f64 {
    let threads = fs::read_dir(format!("/proc/{}/task", guard.process.id())).unwrap();
    let read =
        |thread: &std::path::Path, file| fs::read_to_string(thread.join(file)).unwrap_or_default();
    let ours =
        threads.map(|it| it.unwrap().path()).filter(|it| read(it, "comm").starts_with("admission"));
    ours.map(|it| {
        read(&it, "schedstat").split(' ').next().unwrap().parse::<f64>().unwrap() / 1000.0
    })
    .sum()
}
