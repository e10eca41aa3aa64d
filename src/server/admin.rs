//! Probes, metrics and status.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use serde_json::{Value, json};

use super::{Shared, metrics};

pub fn routes(shared: Arc<Shared>) -> Router {
    Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readiness))
        .route("/metrics", get(scrape))
        .route("/status", get(status))
        .fallback(async || (StatusCode::NOT_FOUND, "try /healthz, /readyz, /metrics or /status\n"))
        .with_state(shared)
}

async fn readiness(State(shared): State<Arc<Shared>>) -> (StatusCode, String) {
    match shared.why_unready() {
        None => (StatusCode::OK, "ok\n".into()),
        Some(reason) => (StatusCode::SERVICE_UNAVAILABLE, reason + "\n"),
    }
}

async fn scrape(State(shared): State<Arc<Shared>>) -> Response {
    match metrics::render(&shared) {
        Ok(text) => ([(header::CONTENT_TYPE, metrics::CONTENT_TYPE)], text).into_response(),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}

async fn status(State(shared): State<Arc<Shared>>) -> impl IntoResponse {
    let (status, certificate) = (shared.driver.status(), shared.certificates.current());
    let caches = status.caches.iter().map(|cache| {
        json!({
            "kind": cache.kind.to_string(),
            "objects": cache.objects,
            "ageSeconds": cache.age.as_secs(),
            "error": cache.error,
        })
    });
    let standby = status.standby();
    let registration = status.registration.map(|registration| {
        json!({
            "state": registration.state.name(),
            "revision": registration.revision.as_deref(),
            "error": registration.error,
        })
    });
    let audit = status.audit.map(|audit| {
        json!({
            "finished": format!("{:.0}", audit.finished),
            "revision": *audit.revision,
            "findings": audit.total(),
            "error": audit.error,
        })
    });
    let status = json!({
        "version": env!("CARGO_PKG_VERSION"),
        "ready": shared.why_unready().is_none(),
        "revision": status.revision.as_deref(),
        "environment": status.environment,
        "policies": status.policies.iter().map(|name| &**name).collect::<Value>(),
        "lastError": status.last_error,
        "findings": status.findings,
        "schemaErrors": status.schema_errors,
        "stateError": status.state_error,
        "certificate": {"expires": certificate.expires.map(|time| time.to_string()), "error": certificate.error},
        "registration": registration,
        "standby": standby.map(|state| json!({"armed": state.is_ok(), "reason": state.err()})),
        "split": {"waiting": status.split.waiting, "error": status.split.error},
        "audit": audit,
        "caches": caches.collect::<Value>(),
    });
    ([(header::CONTENT_TYPE, "application/json")], format!("{status:#}\n"))
}
