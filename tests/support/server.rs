//! A running `usher serve`.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::{Cmd, Http, Output, Process, Reply, eventually, eventually_ok, eventually_some};

/// Killed on drop. If the test fails, the end of its log is shown.
pub struct Server {
    pub process: Process,
    /// Base URLs.
    pub webhook: String,
    pub admin: String,
    http: Http,
}

impl Server {
    /// Runs a `usher serve ...` command on free ports, unless it names its own, and waits until it is ready.
    #[track_caller]
    pub fn start(serve: Cmd) -> Self {
        let server = Self::listening(serve);
        server.wait_until_ready();
        server
    }

    /// Like `start`, for a server that may never get ready.
    #[track_caller]
    pub fn listening(serve: Cmd) -> Self {
        Self::attach(Self::spawn(serve))
    }

    /// Starts the process and waits for nothing, so that several can start at once. `attach` does the rest.
    pub fn spawn(serve: Cmd) -> Process {
        let serve = serve.default_flag("--listen", "USHER_LISTEN", "127.0.0.1:0");
        serve.default_flag("--admin-listen", "USHER_ADMIN_LISTEN", "127.0.0.1:0").spawn()
    }

    #[track_caller]
    pub fn attach(process: Process) -> Self {
        let event = eventually_ok("usher to listen", || {
            process.assert_running();
            events(&process).into_iter().find(|event| event["message"] == "listening").ok_or_else(|| process.log())
        });
        let url = |field: &str| event[field].as_str().unwrap().trim_end_matches('/').to_owned();
        Self { webhook: url("webhook"), admin: url("admin"), process, http: Http::trusting_all() }
    }

    #[track_caller]
    pub fn wait_until_ready(&self) {
        eventually("usher to be ready", || {
            self.process.assert_running();
            self.is_ready()
        });
    }

    pub fn is_ready(&self) -> bool {
        self.http.get(&format!("{}/readyz", self.admin)).is_ok_and(|reply| reply.is_success())
    }

    pub fn port(&self) -> u16 {
        self.webhook.rsplit(':').next().unwrap().parse().unwrap()
    }

    /// Posts any bytes to the webhook's listener.
    #[track_caller]
    pub fn post(&self, path: &str, body: impl AsRef<[u8]>) -> Reply {
        self.http.post(&format!("{}{path}", self.webhook), body).unwrap()
    }

    /// Gives the answer's `response`.
    #[track_caller]
    pub fn mutate(&self, review: &Value) -> Value {
        self.post("/mutate", review.to_string()).ok()["response"].take()
    }

    /// Gives the answer's `response`.
    #[track_caller]
    pub fn validate(&self, review: &Value) -> Value {
        self.post("/validate", review.to_string()).ok()["response"].take()
    }

    /// Gets an admin route.
    #[track_caller]
    pub fn get(&self, path: &str) -> Reply {
        self.http.get(&format!("{}{path}", self.admin)).unwrap()
    }

    #[track_caller]
    pub fn status(&self) -> Value {
        self.get("/status").json()
    }

    /// Waits until `/status` is as wanted, and gives it.
    #[track_caller]
    pub fn wait_for_status(&self, what: &str, is_wanted: impl Fn(&Value) -> bool) -> Value {
        eventually_ok(what, || {
            let status = self.status();
            if is_wanted(&status) { Ok(status) } else { Err(status) }
        })
    }

    #[track_caller]
    pub fn wait_for_error(&self, reason: &str) {
        self.wait_for_status(reason, |status| status["lastError"].as_str().is_some_and(|error| error.contains(reason)));
    }

    /// Whether a client with this CA accepts the webhook's certificate.
    pub fn is_trusted_by(&self, ca: &str) -> bool {
        Http::trusting(ca).get(&self.webhook).is_ok()
    }

    /// The sum of a metric's samples that have all these labels, each written as `name="value"`.
    #[track_caller]
    pub fn metric(&self, name: &str, labels: &[&str]) -> f64 {
        let body = self.get("/metrics").body;
        body.lines()
            .filter(|line| line.split(['{', ' ']).next() == Some(name))
            .filter(|line| labels.iter().all(|label| line.contains(label)))
            .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
            .sum()
    }

    pub fn log(&self) -> String {
        self.process.log()
    }

    /// The log's JSON events so far.
    pub fn events(&self) -> Vec<Value> {
        events(&self.process)
    }

    /// Waits for a line of the log that has this text, and gives it.
    #[track_caller]
    pub fn wait_for_log(&self, text: &str) -> String {
        let find = || self.log().lines().find(|line| line.contains(text)).map(str::to_owned);
        eventually_some(&format!("{text:?} in usher's log"), find)
    }

    /// Sends SIGTERM and waits for the exit.
    #[track_caller]
    pub fn stop(&self) -> Output {
        self.process.signal("TERM");
        self.process.wait()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.process.print_log_tail(40);
        }
    }
}

fn events(process: &Process) -> Vec<Value> {
    process.log().lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}

/// The review that the API server would send for a CREATE of this object.
pub fn admission_review(object: &Value) -> Value {
    let api_version = object["apiVersion"].as_str().unwrap();
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let kind = object["kind"].as_str().unwrap();
    let resource = kind.to_lowercase() + if kind.ends_with('s') { "es" } else { "s" };
    let mut request = json!({
        "uid": format!("review-{}", fastrand::u64(..)),
        "kind": {"group": group, "version": version, "kind": kind},
        "resource": {"group": group, "version": version, "resource": resource},
        "operation": "CREATE",
        "userInfo": {"username": "tester", "groups": ["system:authenticated"]},
        "object": object,
        "oldObject": null,
        "dryRun": false,
    });
    for field in ["name", "namespace"] {
        if let Some(value) = object["metadata"].get(field) {
            request[field] = value.clone();
        }
    }
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
}

/// The object after the patch of an allowing response, if it has one.
#[track_caller]
pub fn patched(object: &Value, response: &Value) -> Value {
    assert_eq!(response["allowed"], true, "{response}");
    let mut object = object.clone();
    if let Some(patch) = response["patch"].as_str() {
        let patch: json_patch::Patch = serde_json::from_slice(&BASE64_STANDARD.decode(patch).unwrap()).unwrap();
        json_patch::patch(&mut object, &patch).unwrap();
    }
    object
}
