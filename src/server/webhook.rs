//! `POST /mutate` and `POST /validate`.

use std::fmt::Write;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::{Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use jiff::SignedDuration;

use super::error::RequestError;
use super::{Shared, body};
use crate::driver::{Decided, Undecided};
use crate::engine::{Decision, Phase};
use crate::json::{Text, diff};
use crate::message::Audience;
use crate::review::{self, Refusal, Review, ReviewError, handshake};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
/// The most that `timeoutSeconds` can be.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(30);
const LOGGED_FINDINGS: usize = 32;

pub fn routes(shared: Arc<Shared>) -> Router {
    let route = |phase| post(move |State(shared): State<Arc<Shared>>, request| handle(shared, phase, request));
    Router::new()
        .route("/mutate", route(Phase::Mutate))
        .route("/validate", route(Phase::Validate))
        .fallback(async || (StatusCode::NOT_FOUND, "POST an AdmissionReview to /mutate or /validate\n"))
        .with_state(shared)
}

async fn handle(shared: Arc<Shared>, phase: Phase, request: Request) -> Response {
    let mut call =
        Call { shared: &shared, phase, started: Instant::now(), uid: None, failure: Some(RequestError::Abandoned) };
    match call.answer(request).await {
        Ok(body) => {
            call.failure = None;
            json(StatusCode::OK, body)
        }
        Err(failure) => {
            if let RequestError::Malformed(ReviewError::Undecidable { uid, .. }) = &failure {
                call.uid = Some(uid.clone());
            }
            let response = call.refuse(&failure);
            call.failure = Some(failure);
            response
        }
    }
}

/// One request. hyper drops it when its caller hangs up, which drops its work too; so failures are told on drop.
struct Call<'a> {
    shared: &'a Shared,
    phase: Phase,
    started: Instant,
    uid: Option<Text>,
    failure: Option<RequestError>,
}

impl Call<'_> {
    async fn answer(&mut self, request: Request) -> Result<Vec<u8>, RequestError> {
        let deadline = self.started + timeout(request.uri().query());
        let received = body::receive(self.shared, request.into_body(), deadline.into()).await?;
        let review = &received.review;
        self.uid = Some(review.uid.clone());
        let unmarked = review.without_marks().filter(|_| self.phase == Phase::Mutate);
        let seen = unmarked.as_ref().unwrap_or(review);
        let decided = self.shared.driver.decide(seen, self.phase, received.bytes, deadline).await?;
        let answered =
            unmarked.as_ref().map(|_| diff(&review.object, &handshake::answered(decided.decision.object.clone())));
        let mut response = decided.decision.response(seen, &decided.revision);
        response.patch = answered.as_deref().unwrap_or(response.patch);
        let body = response.to_body().map_err(|_| Undecided::Crashed)?;
        self.record(review, &decided);
        Ok(body)
    }

    fn record(&self, review: &Review, Decided { decision, revision }: &Decided) {
        let took = self.started.elapsed();
        let result = match () {
            () if !decision.is_allowed() => "denied",
            () if decision.patch.is_empty() => "allowed",
            () => "changed",
        };
        self.shared.metrics.count_review(self.phase, review.operation, result, took);
        self.shared.metrics.count_findings(decision);
        tracing::info!(
            message = "review",
            result,
            phase = self.phase.name(),
            operation = review.operation.name(),
            kind = &*review.kind.name,
            subresource = present(&review.subresource),
            namespace = present(&review.namespace),
            name = review.name(),
            user = review.user(),
            dryRun = review.dry_run.then_some(true),
            findings = present(&findings(decision)),
            revision = &**revision,
            uid = &*review.uid,
            micros = u64::try_from(took.as_micros()).unwrap_or(u64::MAX),
        );
    }

    fn refuse(&self, failure: &RequestError) -> Response {
        let review = self.uid.as_ref().map(|uid| {
            let refusal = if failure.status().is_server_error() { Refusal::unavailable } else { Refusal::bad_request };
            let refusal = Some(refusal(failure.to_string()));
            review::Response { uid, refusal, ..Default::default() }.to_body()
        });
        match review {
            Some(Ok(body)) => json(failure.status(), body),
            _ => (failure.status(), format!("{failure}\n")).into_response(),
        }
    }
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        if let Some(failure) = &self.failure {
            self.shared.metrics.count_failure(failure);
            let (phase, reason, uid) = (self.phase.name(), failure.reason(), self.uid.as_deref());
            tracing::warn!(phase, reason, error = %failure, uid, "no decision");
        }
    }
}

/// How long the caller waits: the API server sends `?timeout=10s`.
fn timeout(query: Option<&str>) -> Duration {
    let value = query.unwrap_or_default().split('&').find_map(|pair| pair.strip_prefix("timeout="));
    let time = value.and_then(|value| value.parse::<SignedDuration>().ok()).filter(SignedDuration::is_positive);
    time.map_or(DEFAULT_TIMEOUT, |time| time.unsigned_abs().min(LONGEST_TIMEOUT))
}

fn findings(decision: &Decision) -> String {
    let mut text = String::with_capacity(decision.findings.len().min(LOGGED_FINDINGS) * 128);
    for finding in decision.findings.iter().take(LOGGED_FINDINGS) {
        let separator = if text.is_empty() { "" } else { "; " };
        let _ = write!(text, "{separator}{}", finding.line(Audience::Anyone));
    }
    if decision.findings.len() > LOGGED_FINDINGS {
        let _ = write!(text, "; and {} more", decision.findings.len() - LOGGED_FINDINGS);
    }
    text
}

fn present(text: &str) -> Option<&str> {
    Some(text).filter(|text| !text.is_empty())
}

fn json(status: StatusCode, body: Vec<u8>) -> Response {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_timeout_is_read_as_go_writes_it_and_bounded() {
        let cases = [
            ("timeout=3s", 3_000),
            ("a=b&timeout=1.5s&c", 1_500),
            ("timeout=250ms", 250),
            ("timeout=1m0s", 30_000),
            ("timeout=0s", 10_000),
            ("timeout=-4s", 10_000),
            ("timeout=99999999999999999999999h", 10_000),
            ("timeout=soon", 10_000),
            ("timeoutSeconds=1s", 10_000),
        ];
        for (query, milliseconds) in cases {
            assert_eq!(timeout(Some(query)).as_millis(), milliseconds, "{query}");
        }
        assert_eq!(timeout(None), DEFAULT_TIMEOUT);
    }
}
