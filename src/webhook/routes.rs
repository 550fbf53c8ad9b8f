//! The routes of both listeners: the webhooks over HTTPS, and health and metrics over HTTP.
//!
//! A stranger is a caller that has not proven to be the API server, by the secret token in the path or by a
//! client certificate. It gets an answer, and nothing is recorded.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use http::header::CONTENT_TYPE;
use http::{HeaderValue, StatusCode};
use prometheus_client::metrics::counter::Counter;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio::task::block_in_place;
use tokio::time::{Instant, timeout};
use tracing::debug;

use super::admission::AdmissionReply;
use super::callers::Connection;
use super::tokens::{Caller, KnownPaths};
use super::{Admission, Refusal, ReplicaHealth, body, probe};
use crate::admission::Review;
use crate::record::{Metrics, Outcome, Webhook};

/// A larger review is judged on another thread, so that it delays no other.
const HEAVY_BYTES: usize = 128 << 10;
/// Parsing can take several times a review's size in memory, so heavy ones take turns. The huge ones have a
/// queue of their own, and hold up no other.
const HEAVY_AT_ONCE: usize = 8;
const HUGE_BYTES: usize = 1 << 20;
const HUGE_AT_ONCE: usize = 2;

/// The chart's liveness probe waits five seconds.
const STUCK_AFTER: Duration = Duration::from_secs(4);

/// Who judges a review, by who has sent it.
pub struct Judges {
    pub paths: KnownPaths,
    pub for_api_server: Arc<Admission>,
    pub for_strangers: Admission,
    pub strangers: Counter,
}

struct Route {
    webhook: Webhook,
    judges: Arc<Judges>,
    replica_health: Arc<ReplicaHealth>,
    /// The permits for heavy reviews, and those for huge ones.
    turns: Arc<[Semaphore; 2]>,
}

pub fn webhook(judges: Judges, replica_health: &Arc<ReplicaHealth>) -> Router {
    let judges = Arc::new(judges);
    let turns = Arc::new([HEAVY_AT_ONCE, HUGE_AT_ONCE].map(Semaphore::new));
    let route = |webhook| {
        post(admit).with_state(Arc::new(Route {
            webhook,
            judges: Arc::clone(&judges),
            replica_health: Arc::clone(replica_health),
            turns: Arc::clone(&turns),
        }))
    };
    Router::new()
        // The chart names no path, so calls come here until a replica has written one.
        .route("/", route(Webhook::Validate))
        .route("/validate", route(Webhook::Validate))
        .route("/validate/{token}", route(Webhook::Validate))
        .route("/unmanaged", route(Webhook::Unmanaged))
        .route("/unmanaged/{token}", route(Webhook::Unmanaged))
        .route("/mutate", route(Webhook::Mutate))
        .route("/mutate/{token}", route(Webhook::Mutate))
}

impl Judges {
    fn of(&self, caller: Caller) -> &Admission {
        if caller == Caller::Stranger { &self.for_strangers } else { &self.for_api_server }
    }
}

pub fn operations(replica_health: Arc<ReplicaHealth>, calls: Handle) -> Router {
    Router::new()
        .route("/healthz", get(healthz).with_state(calls))
        .route("/readyz", get(readyz))
        .route("/metrics", get(metrics))
        .with_state(replica_health)
}

/// A replica whose thread for calls is stuck has to be restarted, however well the rest runs.
async fn healthz(State(calls): State<Handle>) -> (StatusCode, &'static str) {
    match timeout(STUCK_AFTER, calls.spawn(async {})).await {
        Ok(Ok(())) => (StatusCode::OK, "ok\n"),
        _ => (StatusCode::SERVICE_UNAVAILABLE, "the thread that answers calls is stuck\n"),
    }
}

async fn readyz(State(replica_health): State<Arc<ReplicaHealth>>) -> (StatusCode, String) {
    match replica_health.obstacles().as_slice() {
        [] => (StatusCode::OK, "ok\n".to_owned()),
        obstacles => (StatusCode::SERVICE_UNAVAILABLE, obstacles.join("\n") + "\n"),
    }
}

async fn metrics(State(replica_health): State<Arc<ReplicaHealth>>) -> impl IntoResponse {
    ([(CONTENT_TYPE, Metrics::CONTENT_TYPE)], replica_health.metrics())
}

async fn admit(State(route): State<Arc<Route>>, request: Request) -> Response {
    let started = Instant::now();
    let caller = route.judges.paths.caller(request.uri().path()).await;
    if caller == Caller::Stranger {
        route.judges.strangers.inc();
    }
    let answer = route.answer(caller, request, started).await;
    let outcome = match &answer {
        Ok(answer) if answer.allowed => Outcome::Allowed,
        Ok(_) => Outcome::Denied,
        Err(_) => Outcome::Error,
    };
    route.judges.of(caller).metrics.count_request(route.webhook, outcome, started.elapsed());
    match answer {
        Ok(answer) => {
            let mut response = Response::new(answer.body.into());
            (response.headers_mut())
                .insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
            response
        }
        Err(refusal) => {
            debug!(%refusal, "gave no verdict");
            refusal.into_response()
        }
    }
}

impl Route {
    async fn answer(
        &self,
        caller: Caller,
        request: Request,
        started: Instant,
    ) -> Result<AdmissionReply, Refusal> {
        let (head, body) = request.into_parts();
        let connection = head.extensions.get::<Arc<Connection>>();
        let connection = connection.ok_or(Refusal::Interrupted)?;
        let (body, _room) = body::read(body, connection).await?;
        let judging = self.judge(caller, &body, started + lookup_time(head.uri.query()));
        let answer = if body.len() < HEAVY_BYTES {
            judging.await?
        } else {
            let [heavy, huge] = &*self.turns;
            let turns = if body.len() < HUGE_BYTES { heavy } else { huge };
            let _turn = turns.acquire().await;
            block_in_place(|| Handle::current().block_on(judging))?
        };
        connection.count_answer();
        Ok(answer)
    }

    async fn judge(
        &self,
        caller: Caller,
        body: &[u8],
        deadline: Instant,
    ) -> Result<AdmissionReply, Refusal> {
        let review = Review::parse(body)?;
        let request = review.request()?;
        let admission = self.judges.of(caller);
        if self.webhook == Webhook::Unmanaged {
            return Box::pin(admission.answer_unmanaged(&request, deadline)).await;
        }
        // `driftlock status` sends this dry run, and reads the replica's health from the warning.
        if probe::is_probe(&request) {
            let report = Box::pin(self.replica_health.report(&request, caller, deadline)).await;
            return Ok(AdmissionReply::warning(&request, &report.to_warning(self.webhook)));
        }
        admission.answer(self.webhook, &request, deadline).await
    }
}

/// Look-ups get two thirds of the time that the API server says it will wait, as in `timeout=3s`.
fn lookup_time(query: Option<&str>) -> Duration {
    let mut parameters = query.into_iter().flat_map(|query| query.split('&'));
    let seconds =
        parameters.find_map(|it| it.strip_prefix("timeout=")?.strip_suffix('s')?.parse().ok());
    Duration::from_secs(seconds.unwrap_or(3).clamp(1, 30)) * 2 / 3
}

#[cfg(test)]
mod tests {
    use tokio::runtime::Builder;

    use super::*;

    #[test]
    fn look_ups_end_before_the_api_server_gives_up() {
        let seconds = |query| lookup_time(query).as_secs();
        assert_eq!(seconds(Some("a=b&timeout=9s")), 6);
        assert_eq!(seconds(Some("timeout=99999999999999s")), 20);
        assert_eq!(seconds(Some("timeout=soon")), 2);
        assert_eq!(seconds(None), 2);
    }

    #[tokio::test]
    async fn a_replica_is_live_only_while_its_calls_get_their_turn() {
        assert_eq!(healthz(State(Handle::current())).await.0, StatusCode::OK);
        // No thread drives this one.
        let stuck = Builder::new_current_thread().build().unwrap();
        let (status, reason) = healthz(State(stuck.handle().clone())).await;
        stuck.shutdown_background();
        assert_eq!(status, StatusCode::SERVICE_UNAVAILABLE);
        assert!(reason.contains("is stuck"));
    }
}
