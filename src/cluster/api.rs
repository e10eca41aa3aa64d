//! Requests to the API server. Objects stay JSON text, so that nothing is lost and little is parsed.

use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use bytes::Bytes;
use hyper::StatusCode;
use kube::client::Body;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::core::params::{GetParams, PostParams};

use crate::json::Json;

/// For everything but pages of a list and watches.
const REQUEST_TIME: Duration = Duration::from_secs(10);

/// A client for this kubeconfig; without one, for kubectl's, or else for the pod's own account.
pub async fn connect(kubeconfig: Option<&Path>, context: Option<&str>) -> anyhow::Result<kube::Client> {
    let options = KubeConfigOptions { context: context.map(str::to_owned), ..KubeConfigOptions::default() };
    let config = match kubeconfig {
        Some(path) => {
            let load = async { kube::Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await };
            load.await.map_err(|error| anyhow::anyhow!("cannot use the kubeconfig {}: {error}", path.display()))?
        }
        None => match kube::Config::from_kubeconfig(&options).await {
            Ok(config) => config,
            Err(error) => (context.is_none().then(kube::Config::incluster).and_then(Result::ok))
                .with_context(|| format!("no cluster to connect to: {error} (give --kubeconfig)"))?,
        },
    };
    kube::Client::try_from(config).context("cannot make a client from the kubeconfig")
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Failure {
    #[error("{message}")]
    Refused { code: StatusCode, message: String },
    #[error("the API server did not answer: {0}")]
    Unreachable(String),
}

impl Failure {
    pub fn is(&self, status: StatusCode) -> bool {
        matches!(self, Self::Refused { code, .. } if *code == status)
    }

    /// The innermost cause is the one that says something: "Connection refused".
    pub fn unreachable(error: impl std::error::Error + 'static) -> Self {
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        Self::Unreachable(causes.last().map(ToString::to_string).unwrap_or_default())
    }

    pub fn timed_out() -> Self {
        Self::Unreachable("timed out".into())
    }

    pub fn unreadable(error: serde_json::Error) -> Self {
        Self::Unreachable(format!("what came is not the expected JSON: {error}"))
    }

    /// Reads a `Status` object.
    pub fn of_status(code: StatusCode, status: &[u8]) -> Self {
        let message = serde_json::from_slice::<kube::core::Status>(status).map(|status| status.message);
        let message = message.ok().filter(|message| !message.is_empty());
        Self::Refused { code, message: message.unwrap_or_else(|| format!("the API server answered {code}")) }
    }

    /// Adds the way out, if the cause is a missing permission.
    pub fn with_permission_fix(self, fix: impl FnOnce() -> String) -> Self {
        match self {
            Self::Refused { code: code @ StatusCode::FORBIDDEN, message } => {
                Self::Refused { code, message: format!("{message} ({})", fix()) }
            }
            other => other,
        }
    }
}

pub type Request = Result<hyper::Request<Vec<u8>>, kube::core::request::Error>;

#[derive(Clone)]
pub struct Api(pub kube::Client);

impl Api {
    /// Returns once a successful answer has begun.
    pub(super) async fn open(&self, request: Request) -> Result<Body, Failure> {
        let request = request.map_err(Failure::unreachable)?.map(Body::from);
        let response = self.0.send(request).await.map_err(Failure::unreachable)?;
        match response.status() {
            code if code.is_success() => Ok(response.into_body()),
            code => Err(Failure::of_status(code, &response.into_body().collect_bytes().await.unwrap_or_default())),
        }
    }

    pub(super) async fn call(&self, request: Request, time: Duration) -> Result<Bytes, Failure> {
        let call = async { self.open(request).await?.collect_bytes().await.map_err(Failure::unreachable) };
        tokio::time::timeout(time, call).await.map_err(|_| Failure::timed_out())?
    }

    /// `None` if there is no such entry under the path.
    pub(super) async fn get_text(&self, path: &str, name: &str) -> Result<Option<Bytes>, Failure> {
        match self.call(kube::core::Request::new(path).get(name, &GetParams::default()), REQUEST_TIME).await {
            Err(failure) if failure.is(StatusCode::NOT_FOUND) => Ok(None),
            answer => answer.map(Some),
        }
    }

    pub(super) async fn get(&self, path: &str, name: &str) -> Result<Option<Json>, Failure> {
        let text = self.get_text(path, name).await?;
        text.map(|text| Json::parse_levels(text, 1).map_err(Failure::unreadable)).transpose()
    }

    /// Replaces an object that was read from the cluster, unless it has changed since; creates any other.
    pub(super) async fn save(&self, path: &str, object: &Json) -> Result<(), Failure> {
        let params = PostParams { field_manager: Some("usher".into()), ..PostParams::default() };
        let (collection, body) = (kube::core::Request::new(path), object.to_string().into_bytes());
        let request = match object.str_at(&["metadata", "resourceVersion"]) {
            "" => collection.create(&params, body),
            _ => collection.replace(object.str_at(&["metadata", "name"]), &params, body),
        };
        self.call(request, REQUEST_TIME).await.map(drop)
    }
}

/// An object with nothing but its type, its name and usher's label. `namespace` is empty for cluster scope.
pub fn new_object(api_version: &str, kind: &str, namespace: &str, name: &str) -> Json {
    let namespace = (!namespace.is_empty()).then(|| ("namespace", namespace.into()));
    let labels = ("labels", Json::object([("app.kubernetes.io/name", "usher".into())]));
    let metadata = Json::object([("name", name.into())].into_iter().chain(namespace).chain([labels]));
    Json::object([("apiVersion", api_version.into()), ("kind", kind.into()), ("metadata", metadata)])
}

pub fn strings<'a>(items: impl IntoIterator<Item = &'a str>) -> Json {
    items.into_iter().map(Json::from).collect()
}
