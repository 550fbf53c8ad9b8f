//! Keeps a history of edits within its size. It drops the entries of the users who fill it, so that a flood
//! from one user cannot push out the edits of others.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::{Dropped, Entry, History, State};
use crate::kinds::Severity;

/// A sixth of what etcd takes, and about 550 entries.
pub(super) const MAX_BYTES: usize = 256 << 10;

/// In a full history, a writer with more denials than this makes room among its own.
const KEPT_DENIALS: usize = 10;

/// Past this many users with dropped edits, the rest are counted together.
const MAX_DROPPERS: usize = 50;
const OTHERS: &str = "(others)";

/// One user's entries, each as its position and size. They are dropped from the end.
#[derive(Default)]
struct Share {
    entries: Vec<(usize, usize)>,
    bytes: usize,
    denials: usize,
}

impl History {
    pub fn count_dropped(&mut self, user: &str, count: u64, time: Timestamp) {
        let has_room = self.dropped.len() < MAX_DROPPERS || self.dropped.contains_key(user);
        let user = if has_room { user } else { OTHERS };
        let dropped = self.dropped.entry(user.to_owned()).or_insert(Dropped { count: 0, time });
        *dropped = Dropped { count: dropped.count.saturating_add(count), time };
    }

    /// `writers` are the users who have just added entries. Returns how many edits were dropped.
    pub(super) fn trim(&mut self, writers: &[String], now: Timestamp) -> u64 {
        let evicted = evictions(&self.entries, writers);
        let mut positions = 0..;
        let is_evicted = |_: &mut Entry| positions.next().is_some_and(|it| evicted.contains(&it));
        let gone = Vec::from_iter(self.entries.extract_if(.., is_evicted));
        for entry in &gone {
            self.count_dropped(&entry.user, entry.count, now);
        }
        gone.iter().map(|it| it.count).sum()
    }
}

fn evictions(entries: &[Entry], writers: &[String]) -> BTreeSet<usize> {
    let mut by_worth = Vec::from_iter(entries.iter().enumerate());
    by_worth.sort_by_key(|(position, it)| Reverse((worth(it), *position)));
    let mut shares = BTreeMap::<&str, Share>::new();
    for (position, entry) in by_worth {
        let bytes = serde_json::to_vec(entry).map_or(0, |it| it.len() + 1);
        let share = shares.entry(&entry.user).or_default();
        share.entries.push((position, bytes));
        share.bytes += bytes;
        share.denials += usize::from(entry.state == State::Denied);
    }
    let mut total: usize = shares.values().map(|it| it.bytes).sum();
    let mut evicted = BTreeSet::new();
    while total > MAX_BYTES {
        let is_flooding = |user: &str, share: &Share| {
            share.denials > KEPT_DENIALS && writers.iter().any(|it| it == user)
        };
        let largest =
            shares.iter_mut().max_by_key(|(user, share)| (is_flooding(user, share), share.bytes));
        let Some((share, (position, bytes))) =
            largest.and_then(|(_, it)| it.entries.pop().map(|last| (it, last)))
        else {
            break;
        };
        // Denials are dropped first, so this was one if the user had any left.
        (share.bytes, share.denials) = (share.bytes - bytes, share.denials.saturating_sub(1));
        total -= bytes;
        evicted.insert(position);
    }
    evicted
}

/// Denials go first, then what is over, and severe live edits last.
fn worth(entry: &Entry) -> (bool, bool, Severity) {
    (entry.state != State::Denied, entry.is_open(), entry.finding.severity)
}
