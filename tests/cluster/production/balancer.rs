//! What a Service does: each new connection goes to a replica that was ready a moment ago.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio::task::JoinSet;

const PROBE_PERIOD: Duration = Duration::from_millis(200);

#[derive(Default)]
struct Endpoints {
    ready: Mutex<Vec<u16>>,
    /// It gets the calls while none is ready, so that a test sees what such a replica answers.
    newest: Mutex<Option<u16>>,
    turn: AtomicUsize,
    connections: Mutex<JoinSet<Option<()>>>,
}

pub struct Balancer {
    pub port: u16,
    endpoints: Arc<Endpoints>,
    runtime: Runtime,
}

impl Balancer {
    pub fn start() -> Self {
        let (runtime, endpoints) = (Runtime::new().unwrap(), Arc::<Endpoints>::default());
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let (port, shared) = (listener.local_addr().unwrap().port(), endpoints.clone());
        runtime.spawn(async move {
            while let Ok((caller, _)) = listener.accept().await {
                shared.connections.lock().unwrap().spawn(forward(caller, shared.next()));
            }
        });
        Self { port, endpoints, runtime }
    }

    pub fn add(&self, port: u16, metrics_port: u16) {
        let endpoints = self.endpoints.clone();
        *endpoints.newest.lock().unwrap() = Some(port);
        self.runtime.spawn(async move {
            loop {
                let is_ready = is_ready(metrics_port).await.unwrap_or(false);
                endpoints.set(port, is_ready);
                tokio::time::sleep(PROBE_PERIOD).await;
            }
        });
    }

    /// Has the next call go to the next replica. No call may be under way.
    pub fn disconnect(&self) {
        let mut connections = std::mem::take(&mut *self.endpoints.connections.lock().unwrap());
        self.runtime.block_on(connections.shutdown());
        // Until the API server has noticed.
        std::thread::sleep(PROBE_PERIOD);
    }

    pub fn sends_to(&self, port: u16) -> bool {
        self.endpoints.ready.lock().unwrap().contains(&port)
    }
}

impl Endpoints {
    fn set(&self, port: u16, is_ready: bool) {
        let mut ready = self.ready.lock().unwrap();
        ready.retain(|other| *other != port);
        ready.extend(is_ready.then_some(port));
        ready.sort_unstable();
    }

    fn next(&self) -> Option<u16> {
        let ready = self.ready.lock().unwrap();
        let turn = self.turn.fetch_add(1, Ordering::Relaxed) % ready.len().max(1);
        ready.get(turn).copied().or(*self.newest.lock().unwrap())
    }
}

async fn forward(mut caller: TcpStream, port: Option<u16>) -> Option<()> {
    let mut replica = TcpStream::connect(("127.0.0.1", port?)).await.ok()?;
    caller.set_nodelay(true).and(replica.set_nodelay(true)).ok()?;
    copy_bidirectional(&mut caller, &mut replica).await.ok().map(drop)
}

async fn is_ready(port: u16) -> std::io::Result<bool> {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).await?;
    stream.write_all(b"GET /readyz HTTP/1.0\r\n\r\n").await?;
    let mut answer = String::new();
    stream.read_to_string(&mut answer).await?;
    Ok(answer.split(' ').nth(1) == Some("200"))
}
