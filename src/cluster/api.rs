//! Requests to the API server. Objects stay JSON text, so that nothing is lost and little is parsed.

use std::error::Error;
use std::time::Duration;

use bytes::Bytes;
use hyper::StatusCode;
use kube::client::{AuthError, Body};
use kube::core::params::{GetParams, Patch, PatchParams, PostParams};

use crate::json::Json;

/// For everything but pages of a list and watches.
const REQUEST_TIME: Duration = Duration::from_secs(10);

/// The innermost cause is the one that says something: "Connection refused".
pub(super) fn cause_of(error: &(dyn Error + 'static)) -> String {
    let causes = || std::iter::successors(Some(error), |&error| error.source());
    let innermost = causes().last().map(ToString::to_string).unwrap_or_default();
    match causes().find_map(|cause| cause.downcast_ref::<AuthError>()) {
        // kube's own words would quote the plugin's standard output, which may hold a token.
        Some(AuthError::AuthExecRun { cmd, out }) => {
            let said = String::from_utf8_lossy(&out.stderr);
            format!("the credential plugin {cmd} failed ({}) {}", out.status, said.trim()).trim_end().to_owned()
        }
        Some(AuthError::AuthExecParse(_)) => "what the credential plugin printed is no ExecCredential".into(),
        Some(AuthError::AuthExecStart(_)) => format!("cannot start the credential plugin: {innermost}"),
        Some(other) => other.to_string(),
        None if innermost.contains("UnsupportedCertVersion") => {
            "a certificate is of X.509 version 1, which rustls cannot use; issue it again with any extension".into()
        }
        None => innermost,
    }
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ApiError {
    #[error("{message}")]
    Refused { code: StatusCode, message: String },
    #[error("the API server did not answer: {0}")]
    Unreachable(String),
    /// A list's snapshot is gone. The token goes on from the same place in a newer one.
    #[error("the list took longer than the API server keeps its snapshot")]
    Expired { token: String },
}

impl ApiError {
    pub fn is(&self, status: StatusCode) -> bool {
        matches!(self, Self::Refused { code, .. } if *code == status)
    }

    pub fn unreachable(error: impl Error + 'static) -> Self {
        Self::Unreachable(cause_of(&error))
    }

    pub fn timed_out() -> Self {
        Self::Unreachable("timed out".into())
    }

    pub fn unreadable(error: serde_json::Error) -> Self {
        Self::Unreachable(format!("what came is not the expected JSON: {error}"))
    }

    /// Reads a `Status` object.
    pub fn of_status(code: StatusCode, status: &[u8]) -> Self {
        let status = Json::parse(String::from_utf8_lossy(status).into_owned()).unwrap_or_default();
        match (status.str_at(&["metadata", "continue"]), status.str_at(&["message"])) {
            ("", "") => Self::Refused { code, message: format!("the API server answered {code}") },
            ("", message) => Self::Refused { code, message: message.into() },
            (token, _) => Self::Expired { token: token.into() },
        }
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
    pub(super) async fn open(&self, request: Request) -> Result<Body, ApiError> {
        let request = request.map_err(ApiError::unreachable)?.map(Body::from);
        let response = self.0.send(request).await.map_err(ApiError::unreachable)?;
        match response.status() {
            code if code.is_success() => Ok(response.into_body()),
            code => Err(ApiError::of_status(code, &response.into_body().collect_bytes().await.unwrap_or_default())),
        }
    }

    pub(super) async fn call(&self, request: Request, time: Duration) -> Result<Bytes, ApiError> {
        let call = async { self.open(request).await?.collect_bytes().await.map_err(ApiError::unreachable) };
        tokio::time::timeout(time, call).await.map_err(|_| ApiError::timed_out())?
    }

    /// Awaits a call to kube's discovery. `None` if the cluster does not serve what it asks about.
    pub(super) async fn discover<T>(&self, call: impl Future<Output = kube::Result<T>>) -> Result<Option<T>, ApiError> {
        match tokio::time::timeout(REQUEST_TIME, call).await.map_err(|_| ApiError::timed_out())? {
            Ok(found) => Ok(Some(found)),
            Err(kube::Error::Discovery(_)) => Ok(None),
            Err(kube::Error::Api(status)) => match StatusCode::from_u16(status.code).unwrap_or(StatusCode::BAD_GATEWAY)
            {
                StatusCode::NOT_FOUND => Ok(None),
                code => Err(ApiError::Refused { code, message: status.message }),
            },
            Err(error) => Err(ApiError::unreachable(error)),
        }
    }

    /// `None` if there is no such entry under the path.
    pub(super) async fn get_text(&self, path: &str, name: &str) -> Result<Option<Bytes>, ApiError> {
        match self.call(kube::core::Request::new(path).get(name, &GetParams::default()), REQUEST_TIME).await {
            Err(failure) if failure.is(StatusCode::NOT_FOUND) => Ok(None),
            answer => answer.map(Some),
        }
    }

    pub(super) async fn get(&self, path: &str, name: &str) -> Result<Option<Json>, ApiError> {
        let text = self.get_text(path, name).await?;
        text.map(|text| Json::parse_levels(text, 1).map_err(ApiError::unreadable)).transpose()
    }

    /// A JSON merge patch. It fails with a conflict if it names a `resourceVersion` that is no longer the object's.
    pub(super) async fn patch(&self, path: &str, name: &str, patch: &Json) -> Result<(), ApiError> {
        let params = PatchParams { field_manager: Some("usher".into()), ..PatchParams::default() };
        let request = kube::core::Request::new(path).patch(name, &params, &Patch::Merge(patch));
        self.call(request, REQUEST_TIME).await.map(drop)
    }

    /// Whether this client may do so to a resource of the core group, in all namespaces.
    pub(super) async fn is_allowed(&self, verb: &str, plural: &str) -> Result<bool, ApiError> {
        let review = serde_json::json!({"spec": {"resourceAttributes": {"verb": verb, "resource": plural}}});
        let reviews = kube::core::Request::new("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews");
        let answer = self.call(reviews.create(&PostParams::default(), review.to_string().into()), REQUEST_TIME).await?;
        let answer = Json::parse_levels(answer, 2).map_err(ApiError::unreadable)?;
        Ok(answer.at(&["status", "allowed"]).as_bool() == Some(true))
    }

    /// Creates it in a dry run.
    pub(super) async fn try_to_create(&self, path: &str, object: &Json) -> Result<(), ApiError> {
        let params = PostParams { dry_run: true, field_manager: Some("usher".into()) };
        let request = kube::core::Request::new(path).create(&params, object.to_string().into_bytes());
        self.call(request, REQUEST_TIME).await.map(drop)
    }

    /// Replaces an object that was read from the cluster, unless it has changed since; creates any other.
    pub(super) async fn save(&self, path: &str, object: &Json) -> Result<(), ApiError> {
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
