//! Planned changes, under a stream of edits that must all get the right verdict.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use serde_json::json;

use super::release::{FAIL_CLOSED, Release, Replica, SECRET, decoded, is_denial};
use crate::support::{Reply, manifests, wait_until};

const FLAGS: [&str; 1] = ["--tls-overlap=4s"];

#[derive(Default)]
struct Stream {
    is_over: AtomicBool,
    calls: AtomicUsize,
    faults: Mutex<Vec<Reply>>,
}

/// Ends the stream when the test does, be it by a panic.
struct Ending<'a>(&'a Stream);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.is_over.store(true, Ordering::Relaxed);
    }
}

impl Stream {
    fn repeat(&self, edit: impl Fn(usize) -> Reply, is_right: impl Fn(&Reply) -> bool) {
        while !self.is_over.load(Ordering::Relaxed) {
            let reply = edit(self.calls.fetch_add(1, Ordering::Relaxed));
            if !is_right(&reply) {
                self.faults.lock().unwrap().push(reply);
            }
            thread::sleep(Duration::from_millis(20));
        }
    }

    fn await_more_calls(&self) {
        let enough = self.calls.load(Ordering::Relaxed) + 30;
        wait_until("more calls", || self.calls.load(Ordering::Relaxed) > enough);
    }
}

fn under_a_stream_of_edits(release: &Release, change: impl FnOnce(&Stream)) {
    let (stream, Release { alice, web, .. }) = (Stream::default(), release);
    thread::scope(|scope| {
        let _ending = Ending(&stream);
        let hidden = |_| alice.strategic_patch(web, &manifests::set_env("DEBUG", "1"));
        let visible = |call: usize| {
            alice.strategic_patch(web, &manifests::set_env("MODE", &call.to_string()))
        };
        let stream = &stream;
        scope.spawn(move || stream.repeat(hidden, is_denial));
        scope.spawn(move || stream.repeat(hidden, is_denial));
        scope.spawn(move || stream.repeat(visible, Reply::succeeded));
        stream.await_more_calls();
        change(stream);
        stream.await_more_calls();
    });
    let (calls, faults) = (stream.calls.into_inner(), stream.faults.into_inner().unwrap());
    println!("{calls} edits");
    assert!(faults.is_empty(), "of {calls} edits: {faults:#?}");
}

fn restart_each(release: &Release, replicas: &mut [Replica], stream: &Stream) {
    for replica in replicas {
        let mut old = std::mem::replace(replica, release.start(&FLAGS));
        old.process.signal("TERM");
        assert!(old.process.wait().success());
        stream.await_more_calls();
    }
}

fn restart_and_rotate(release: &Release) {
    release.set_mode("enforce");
    // Together, so that they race for the empty Secret.
    let mut replicas = [release.spawn(&FLAGS), release.spawn(&FLAGS)];
    for replica in &mut replicas {
        release.await_ready(replica);
    }
    release.await_denial();
    let current_ca = || decoded(&release.cluster.get(SECRET).success()["data"]["ca.crt"]);
    let first_ca = current_ca();
    assert_eq!(release.bundles(), [first_ca.as_str(); 2]);

    under_a_stream_of_edits(release, |stream| {
        restart_each(release, &mut replicas, stream);
        assert_eq!(current_ca(), first_ca, "a restart makes no new CA");

        release.cluster.merge_patch(SECRET, &json!({"data": null})).success();
        wait_until("both CAs in the bundle", || release.bundles()[0].matches("BEGIN").count() == 2);
        // Replicas that start in the middle of a rotation have to carry it on.
        restart_each(release, &mut replicas, stream);
        wait_until("the new CA alone", || {
            let ca = current_ca();
            ca != first_ca && release.bundles() == [ca.as_str(); 2]
        });
    });
}

#[test]
fn no_call_fails_through_a_rolling_restart_and_a_ca_rotation() {
    restart_and_rotate(&Release::behind_service(&FAIL_CLOSED));
}

/// To a URL on loopback, the API server speaks HTTP/2.
#[test]
fn nor_does_one_over_http2() {
    let release = Release::prepare();
    release.helm_deploy("install", &FAIL_CLOSED);
    restart_and_rotate(&release);
}
