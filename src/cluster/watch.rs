//! Keeps a store in step with the API server.

use std::sync::Arc;
use std::time::Duration;

use http_body_util::BodyExt;
use hyper::StatusCode;
use kube::client::Body;
use kube::core::params::WatchParams;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::api::{Api, ApiError};
use super::resource::{Query, Resource};
use super::store::{Health, Objects, Store};

/// The API server ends each watch after this long, so that one that goes on shows a dead connection.
const WATCH_SECONDS: u32 = 40;
const SILENCE: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 10);
/// After so long without an answer, nothing waits for the list any more.
const STALL: Duration = Duration::from_secs(5);
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);
/// How often to look for a kind that is not installed.
const DISCOVERY_INTERVAL: Duration = Duration::from_secs(2);

/// Never returns. Every failure leads to a new list, which also covers a cluster restored from a backup.
pub async fn follow(api: Api, store: Arc<Store>) {
    let mut pause = SHORTEST_PAUSE;
    loop {
        let started = Instant::now();
        match list_and_watch(&api, &store).await {
            Ok(()) => pause = DISCOVERY_INTERVAL,
            Err(failure) => {
                store.lose(Health::Lost(failure));
                pause = if started.elapsed() > LONGEST_PAUSE { SHORTEST_PAUSE } else { LONGEST_PAUSE.min(pause * 2) };
            }
        }
        sleep(SHORTEST_PAUSE).await;
        let _ = timeout(pause - SHORTEST_PAUSE, store.needed.notified()).await;
    }
}

/// Succeeds only by finding that the kind is not installed.
async fn list_and_watch(api: &Api, store: &Store) -> Result<(), ApiError> {
    let Some(resource) = noting_a_stall(store, Resource::find(api, &store.lookup.kind)).await? else {
        store.replace(None, Objects::default());
        return Ok(());
    };
    let query = Query { selector: store.lookup.selector.clone(), ..Query::all_in("") };
    let (mut objects, mut token) = (Objects::default(), String::new());
    let version = loop {
        let page = noting_a_stall(store, resource.page(api, &query, &token)).await?;
        page.objects.into_iter().for_each(|object| objects.insert(store.reduced(object)));
        match page.next {
            Some(next) => token = next,
            None => break page.version,
        }
    };
    let mut watch = Watch { api, store, resource, version };
    // The list counts only once it is known that it can be kept up to date.
    let mut events = noting_a_stall(store, watch.open()).await?;
    store.replace(Some(watch.resource.clone()), objects);
    loop {
        let opened = Instant::now();
        watch.apply_all(events).await?;
        sleep_until(opened + SHORTEST_PAUSE).await;
        events = watch.open().await?;
    }
}

async fn noting_a_stall<T>(store: &Store, request: impl Future<Output = T>) -> T {
    let mut request = std::pin::pin!(request);
    match timeout(STALL, &mut request).await {
        Ok(answer) => answer,
        Err(_) => {
            store.lose(Health::Stalled);
            request.await
        }
    }
}

struct Watch<'a> {
    api: &'a Api,
    store: &'a Store,
    resource: Resource,
    /// Of the last event.
    version: String,
}

impl Watch<'_> {
    async fn open(&self) -> Result<Body, ApiError> {
        let params = WatchParams::default().timeout(WATCH_SECONDS).labels(&self.store.lookup.selector.to_string());
        let request = kube::core::Request::new(self.resource.path("")).watch(&params, &self.version);
        let opened = timeout(SILENCE, self.api.open(request)).await.map_err(|_| ApiError::timed_out())?;
        opened.map_err(|failure| self.resource.explain(failure, true))
    }

    async fn apply_all(&mut self, mut events: Body) -> Result<(), ApiError> {
        let mut line = Vec::new();
        while let Some(frame) = timeout(SILENCE, events.frame()).await.map_err(|_| ApiError::timed_out())? {
            let data = frame.map_err(ApiError::unreachable)?.into_data().unwrap_or_default();
            for piece in data.split_inclusive(|&byte| byte == b'\n') {
                line.extend_from_slice(piece);
                if piece.ends_with(b"\n") {
                    self.apply(&std::mem::take(&mut line))?;
                }
            }
        }
        Ok(())
    }

    fn apply(&mut self, line: &[u8]) -> Result<(), ApiError> {
        #[derive(Deserialize)]
        struct Event<'a> {
            r#type: &'a str,
            #[serde(borrow)]
            object: &'a RawValue,
        }
        let event: Event = serde_json::from_slice(line).map_err(ApiError::unreadable)?;
        let text = event.object.get().as_bytes();
        if event.r#type == "ERROR" {
            return Err(ApiError::of_status(StatusCode::GONE, text));
        }
        let object = self.resource.object(text)?;
        self.version.clone_from(&object.version);
        match event.r#type {
            "ADDED" | "MODIFIED" => self.store.change(|objects| objects.insert(self.store.reduced(object))),
            "DELETED" => self.store.change(|objects| objects.remove(&object)),
            _ => {}
        }
        Ok(())
    }
}
