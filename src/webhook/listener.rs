//! Accepts connections, speaks HTTP/1.1 or 2 on them, and ends them without failing a call.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use http::header::CONNECTION;
use http::{HeaderValue, Request, Version};
use hyper::body::Incoming;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use hyper_util::service::TowerToHyperService;
use prometheus_client::metrics::counter::Counter;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_util::task::TaskTracker;
use tracing::{debug, warn};

use super::Shutdown;
use super::callers::{Callers, Connection, ConnectionSlot};
use super::tls::Tls;

/// The time limit for the TLS handshake, and again for the head of the first request.
const GREETING: Duration = Duration::from_secs(10);
/// The time limit for the head of a later request. It is above the 90 seconds after which Go's client drops
/// an idle connection, since a call that crossed our close would fail.
const IDLE: Duration = Duration::from_secs(100);
/// The time limit for the calls under way when the listener closes.
const LAST_CALLS: Duration = Duration::from_secs(15);

pub struct Listener {
    pub router: Router,
    pub tls: Option<Arc<Tls>>,
    pub callers: Arc<Callers>,
    pub(super) shutdown: Shutdown,
    pub evictions: Counter,
    pub failed_handshakes: Counter,
}

impl Listener {
    /// Serves until the shutdown closes it, and then until the calls under way are answered.
    pub async fn serve(self, socket: TcpListener) {
        let (this, tasks) = (Arc::new(self), TaskTracker::new());
        while let Some(accepted) = this.shutdown.closing.run_until_cancelled(socket.accept()).await
        {
            match accepted {
                Ok((stream, peer)) => {
                    let (slot, made_room) = this.callers.admit(peer.ip());
                    this.evictions.inc_by(made_room.into());
                    tasks.spawn(Arc::clone(&this).attend(stream, slot));
                }
                Err(error) => {
                    warn!(%error, "cannot accept a connection");
                    sleep(Duration::from_millis(100)).await;
                }
            }
        }
        drop(socket);
        tasks.close();
        if timeout(LAST_CALLS, tasks.wait()).await.is_err() {
            warn!(connections = tasks.len(), "some calls were still unanswered");
        }
    }

    async fn attend(self: Arc<Self>, stream: TcpStream, slot: ConnectionSlot) {
        let connection = &slot.connection;
        let _ = stream.set_nodelay(true);
        let conversation = async {
            let Some(tls) = &self.tls else {
                return self.converse(stream, connection).await;
            };
            match timeout(GREETING, tls.accept(stream)).await {
                Ok(Ok(stream)) => self.converse(stream, connection).await,
                failed => {
                    self.failed_handshakes.inc();
                    let error = failed.ok().and_then(Result::err);
                    debug!(?error, "a TLS handshake failed");
                }
            }
        };
        tokio::select! {
            biased;
            () = conversation => {}
            () = connection.evicted() => {}
        }
    }

    async fn converse<S>(&self, stream: S, connection: &Arc<Connection>)
    where
        S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    {
        let router = TowerToHyperService::new(self.router.clone());
        let service = service_fn(|mut request: Request<Incoming>| {
            connection.count_request();
            // During a shutdown, an HTTP/1.1 answer tells the client to close the connection. If the server
            // closed it, that could cross the client's next call and fail it.
            let is_last =
                self.shutdown.begun.is_cancelled() && request.version() != Version::HTTP_2;
            request.extensions_mut().insert(Arc::clone(connection));
            let answer = router.call(request);
            async move {
                answer.await.map(|mut response| {
                    if is_last {
                        (response.headers_mut())
                            .insert(CONNECTION, HeaderValue::from_static("close"));
                    }
                    response
                })
            }
        });
        let protocols = protocols();
        let mut calls = std::pin::pin!(protocols.serve_connection(TokioIo::new(stream), service));
        tokio::select! {
            biased;
            _ = calls.as_mut() => return,
            () = fallen_silent(connection) => return,
            () = self.shutdown.closing.cancelled() => calls.as_mut().graceful_shutdown(),
        }
        let _ = calls.await;
    }
}

fn protocols() -> auto::Builder<TokioExecutor> {
    let mut builder = auto::Builder::new(TokioExecutor::new());
    // `fallen_silent` limits the time for a head, at no cost to each request.
    builder.http1().header_read_timeout(None).max_buf_size(64 << 10);
    (builder.http2())
        .max_concurrent_streams(32)
        .max_header_list_size(16 << 10)
        .initial_stream_window_size(64 << 10)
        .initial_connection_window_size(256 << 10);
    builder
}

/// Returns once a whole time limit has passed without a new request.
async fn fallen_silent(connection: &Connection) {
    let (mut limit, mut seen) = (GREETING, 0);
    loop {
        sleep(limit).await;
        if connection.requests() == seen {
            return;
        }
        (limit, seen) = (IDLE, connection.requests());
    }
}
