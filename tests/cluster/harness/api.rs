//! Direct requests to the API server, far cheaper than a run of kubectl.

use serde_json::Value;

use crate::support::{Http, Reply};

/// Paths are the API's own, such as `/api/v1/namespaces/default/pods?dryRun=All`.
#[derive(Clone)]
pub struct Api {
    pub(super) url: String,
    pub(super) http: Http,
}

impl Api {
    /// With this user's name, and the admin's rights.
    pub fn as_user(&self, name: &str) -> Self {
        let http = self.http.clone().header("impersonate-user", name).header("impersonate-group", "system:masters");
        Self { url: self.url.clone(), http }
    }

    /// Whether a GET succeeds. An API server that is down counts as no.
    pub fn has(&self, path: &str) -> bool {
        self.http.get(&format!("{}{path}", self.url)).is_ok_and(|reply| reply.is_success())
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Reply {
        self.send("GET", path, "application/json", &Value::Null)
    }

    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<Value> {
        serde_json::from_value(self.get(path).ok()["items"].take()).unwrap()
    }

    #[track_caller]
    pub fn post(&self, path: &str, object: &Value) -> Reply {
        self.send("POST", path, "application/json", object)
    }

    #[track_caller]
    pub fn put(&self, path: &str, object: &Value) -> Reply {
        self.send("PUT", path, "application/json", object)
    }

    /// A merge patch, or a JSON Patch if it is an array.
    #[track_caller]
    pub fn patch(&self, path: &str, patch: &Value) -> Reply {
        let dialect = if patch.is_array() { "application/json-patch+json" } else { "application/merge-patch+json" };
        self.send("PATCH", path, dialect, patch)
    }

    #[track_caller]
    pub fn delete(&self, path: &str) -> Reply {
        self.send("DELETE", path, "application/json", &serde_json::json!({}))
    }

    #[track_caller]
    pub fn create_pod(&self, namespace: &str, pod: &Value) -> Reply {
        self.post(&format!("/api/v1/namespaces/{namespace}/pods"), pod)
    }

    #[track_caller]
    pub fn send(&self, method: &str, path: &str, content_type: &str, body: &Value) -> Reply {
        let reply = self.http.send(method, &format!("{}{path}", self.url), content_type, body.to_string().as_bytes());
        reply.unwrap_or_else(|error| panic!("{method} {path}: {error}"))
    }
}
