//! JSON lines through a bounded buffer, written in batches by a thread of their own.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;
use std::{mem, thread};

use parking_lot::{Condvar, Mutex};
use prometheus_client::metrics::counter::Counter;
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use crate::json::text::printable;

/// Past this many waiting bytes, about 7,000 usual records, further ones are dropped.
pub(super) const CAPACITY: usize = 4 << 20;

/// The pause after a write. Under load, records gather meanwhile and need no wake-up call each.
const PAUSE: Duration = Duration::from_millis(10);

/// What an emptied buffer keeps of the memory that a burst made it take.
const KEPT_BYTES: usize = 256 << 10;

#[derive(Default)]
struct Queue {
    lines: Vec<u8>,
    /// Lines that were accepted and are not yet written, those being written included.
    unwritten: u64,
    writer_waits: bool,
    closed: bool,
}

struct SharedQueue {
    queue: Mutex<Queue>,
    filled: Condvar,
    finished: CancellationToken,
    dropped: Counter,
}

pub(super) struct RecordStream(Arc<SharedQueue>);

impl RecordStream {
    pub fn start(out: impl Write + Send + 'static, dropped: Counter) -> io::Result<Self> {
        let shared = Arc::new(SharedQueue {
            queue: Mutex::default(),
            filled: Condvar::new(),
            finished: CancellationToken::new(),
            dropped,
        });
        let writer = Arc::clone(&shared);
        thread::Builder::new().name("records".to_owned()).spawn(move || writer.drain(out))?;
        Ok(Self(shared))
    }

    pub fn append(&self, record: &impl Serialize) {
        let line = encode(record);
        let mut queue = self.0.queue.lock();
        let has_room = queue.lines.len() < CAPACITY && !queue.closed;
        let (Some(line), true) = (line, has_room) else {
            self.0.dropped.inc();
            return;
        };
        queue.lines.extend_from_slice(&line);
        queue.lines.push(b'\n');
        queue.unwritten += 1;
        if mem::take(&mut queue.writer_waits) {
            drop(queue);
            self.0.filled.notify_one();
        }
    }

    /// Lets the writer finish. What it has not written within `limit` counts as dropped.
    pub async fn close(&self, limit: Duration) {
        self.stop();
        let _ = tokio::time::timeout(limit, self.0.finished.cancelled()).await;
        self.0.dropped.inc_by(mem::take(&mut self.0.queue.lock().unwritten));
    }

    fn stop(&self) {
        self.0.queue.lock().closed = true;
        self.0.filled.notify_one();
    }
}

impl Drop for RecordStream {
    fn drop(&mut self) {
        self.stop();
    }
}

impl SharedQueue {
    fn drain(&self, mut out: impl Write) {
        let mut batch = Vec::new();
        let mut failing = false;
        while let Some(count) = self.take(&mut batch) {
            let outcome = out.write_all(&batch).and_then(|()| out.flush());
            if let Err(error) = &outcome {
                self.dropped.inc_by(count);
                if !failing {
                    tracing::error!(%error, "cannot write records");
                }
            }
            failing = outcome.is_err();
            let mut queue = self.queue.lock();
            queue.unwritten = queue.unwritten.saturating_sub(count);
            drop(queue);
            batch.clear();
            batch.shrink_to(KEPT_BYTES);
            thread::sleep(PAUSE);
        }
        self.finished.cancel();
    }

    /// Waits for lines, swaps them into the empty `batch` and counts them; `None` at the end.
    fn take(&self, batch: &mut Vec<u8>) -> Option<u64> {
        let idle = |queue: &mut Queue| {
            queue.writer_waits = queue.lines.is_empty() && !queue.closed;
            queue.writer_waits
        };
        let mut queue = self.queue.lock();
        self.filled.wait_while(&mut queue, idle);
        mem::swap(&mut queue.lines, batch);
        (!batch.is_empty()).then_some(queue.unwritten)
    }
}

/// One line of JSON. JSON lets DEL, C1 controls and reordering marks stand in a string, and terminals obey
/// them, so they are escaped too.
fn encode(record: &impl Serialize) -> Option<Vec<u8>> {
    let mut line = Vec::with_capacity(1024);
    serde_json::to_writer(&mut line, record).ok()?;
    if line.is_ascii() && memchr::memchr(0x7f, &line).is_none() {
        return Some(line);
    }
    Some(printable(str::from_utf8(&line).ok()?).into_owned().into_bytes())
}
