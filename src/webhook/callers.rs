//! Shares connections and memory among callers, so that none can crowd out the API server.
//!
//! A newcomer is never turned away, since it may be the API server. When the table is full, the address with
//! the most connections loses one: its oldest that has had no answer, or else its oldest.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore, SemaphorePermit};

/// The bytes of request bodies that a connection may hold without asking anybody. Ordinary reviews
/// fit, and so never wait for another caller.
const OWN_BYTES: usize = 128 << 10;
/// Larger bodies count against both of these.
const BYTES_PER_ADDRESS: usize = 32 << 20;
const BYTES_IN_ALL: usize = 96 << 20;

pub struct Callers {
    limit: usize,
    connections: Mutex<HashMap<IpAddr, Vec<Arc<Connection>>>>,
    bytes: Arc<Semaphore>,
}

pub struct Connection {
    address: IpAddr,
    requests: AtomicU64,
    answers: AtomicU64,
    evicted: Notify,
    own_bytes: Semaphore,
    address_bytes: Arc<Semaphore>,
    all_bytes: Arc<Semaphore>,
}

/// A connection's place in the table, until it is dropped.
pub struct ConnectionSlot {
    callers: Arc<Callers>,
    pub connection: Arc<Connection>,
}

/// Memory set aside for one body.
pub struct BodyReservation<'a> {
    _permits: [Option<SemaphorePermit<'a>>; 2],
}

impl Callers {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self {
            limit,
            connections: Mutex::default(),
            bytes: Arc::new(Semaphore::new(BYTES_IN_ALL)),
        })
    }

    /// Adds a new connection to the table. The flag says whether another was evicted to make room.
    pub fn admit(self: &Arc<Self>, address: IpAddr) -> (ConnectionSlot, bool) {
        let mut all = self.connections.lock();
        let is_full = all.values().map(Vec::len).sum::<usize>() >= self.limit;
        if is_full && let Some(crowd) = all.values_mut().max_by_key(|crowd| crowd.len()) {
            let idlest = (crowd.iter().enumerate())
                .max_by_key(|(age, it)| Reverse((it.answers.load(Ordering::Relaxed) > 0, *age)));
            if let Some((place, _)) = idlest {
                crowd.remove(place).evicted.notify_one();
            }
        }
        let neighbours = all.entry(address).or_default();
        let address_bytes = neighbours.first().map(|it| Arc::clone(&it.address_bytes));
        let connection = Arc::new(Connection {
            address,
            requests: AtomicU64::new(0),
            answers: AtomicU64::new(0),
            evicted: Notify::new(),
            own_bytes: Semaphore::new(OWN_BYTES),
            address_bytes: address_bytes
                .unwrap_or_else(|| Semaphore::new(BYTES_PER_ADDRESS).into()),
            all_bytes: Arc::clone(&self.bytes),
        });
        neighbours.push(Arc::clone(&connection));
        let callers = Arc::clone(self);
        (ConnectionSlot { callers, connection }, is_full)
    }
}

impl Drop for ConnectionSlot {
    fn drop(&mut self) {
        let mut all = self.callers.connections.lock();
        if let Some(neighbours) = all.get_mut(&self.connection.address) {
            neighbours.retain(|other| !Arc::ptr_eq(other, &self.connection));
            if neighbours.is_empty() {
                all.remove(&self.connection.address);
            }
        }
    }
}

impl Connection {
    pub fn count_request(&self) {
        self.requests.fetch_add(1, Ordering::Relaxed);
    }

    pub fn count_answer(&self) {
        self.answers.fetch_add(1, Ordering::Relaxed);
    }

    pub fn requests(&self) -> u64 {
        self.requests.load(Ordering::Relaxed)
    }

    pub async fn evicted(&self) {
        self.evicted.notified().await;
    }

    /// Waits until a body of this size may be held.
    pub async fn room_for(&self, bytes: u32) -> BodyReservation<'_> {
        if let Ok(own) = self.own_bytes.try_acquire_many(bytes) {
            return BodyReservation { _permits: [Some(own), None] };
        }
        let of_address = self.address_bytes.acquire_many(bytes).await.ok();
        BodyReservation { _permits: [of_address, self.all_bytes.acquire_many(bytes).await.ok()] }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    const API_SERVER: [u8; 4] = [10, 0, 0, 1];
    const CROWD: [u8; 4] = [10, 0, 0, 2];

    fn is_evicted(slot: &ConnectionSlot) -> bool {
        slot.connection.evicted().now_or_never().is_some()
    }

    #[test]
    fn the_most_crowded_address_loses_its_idlest_connection() {
        let callers = Callers::new(4);
        let slots = [API_SERVER, CROWD, CROWD, CROWD].map(|ip| callers.admit(ip.into()).0);
        slots[1].connection.count_answer();
        let (_newcomer, made_room) = callers.admit(API_SERVER.into());
        assert!(made_room);
        assert_eq!(slots.each_ref().map(is_evicted), [false, false, true, false]);
    }

    #[test]
    fn a_closed_connection_frees_its_seat() {
        let callers = Callers::new(1);
        drop(callers.admit(CROWD.into()));
        assert!(callers.connections.lock().is_empty());
        assert!(!callers.admit(CROWD.into()).1);
    }

    #[test]
    fn one_address_cannot_take_all_memory() {
        let callers = Callers::new(8);
        let [api_server, crowd, more] =
            [API_SERVER, CROWD, CROWD].map(|ip| callers.admit(ip.into()).0);
        let has_room =
            |slot: &ConnectionSlot, bytes| slot.connection.room_for(bytes).now_or_never().is_some();
        let _held = [(); 2].map(|()| crowd.connection.room_for(16 << 20).now_or_never().unwrap());
        assert!(!has_room(&more, 1 << 20));
        assert!(has_room(&more, 100 << 10));
        assert!(has_room(&api_server, 16 << 20));
    }
}
