//! The answer to a review, as the API server reads it.

use std::collections::BTreeMap;

use base64::Engine;
use serde::Serialize;

use crate::json::PatchOperation;

/// Why a request is not allowed.
#[derive(Serialize)]
pub struct Refusal {
    code: u16,
    reason: &'static str,
    message: String,
}

impl Refusal {
    /// The reason `Invalid` would make kubectl hide the message.
    pub fn forbidden(message: String) -> Self {
        Self { code: 403, reason: "Forbidden", message }
    }

    pub fn unavailable(message: String) -> Self {
        Self { code: 503, reason: "ServiceUnavailable", message }
    }

    pub fn bad_request(message: String) -> Self {
        Self { code: 400, reason: "BadRequest", message }
    }
}

#[derive(Default)]
pub struct Response<'a> {
    pub uid: &'a str,
    pub refusal: Option<Refusal>,
    pub patch: &'a [PatchOperation],
    pub warnings: Vec<String>,
    pub audit_annotations: BTreeMap<&'static str, String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Envelope<'a> {
    api_version: &'static str,
    kind: &'static str,
    response: Fields<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Fields<'a> {
    uid: &'a str,
    allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<&'a Refusal>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch_type: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch: Option<String>,
    #[serde(skip_serializing_if = "<[String]>::is_empty")]
    warnings: &'a [String],
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    audit_annotations: &'a BTreeMap<&'static str, String>,
}

impl Response<'_> {
    /// The AdmissionReview to send.
    pub fn to_body(&self) -> serde_json::Result<Vec<u8>> {
        let patch = (self.refusal.is_none() && !self.patch.is_empty()).then(|| {
            let mut text = Vec::with_capacity(512);
            serde_json::to_writer(&mut text, self.patch).map(|()| text)
        });
        let patch = patch.transpose()?.map(|patch| base64::engine::general_purpose::STANDARD.encode(patch));
        let response = Fields {
            uid: self.uid,
            allowed: self.refusal.is_none(),
            status: self.refusal.as_ref(),
            patch_type: patch.as_ref().map(|_| "JSONPatch"),
            patch,
            warnings: &self.warnings,
            audit_annotations: &self.audit_annotations,
        };
        let mut body = Vec::with_capacity(1_024);
        serde_json::to_writer(
            &mut body,
            &Envelope { api_version: "admission.k8s.io/v1", kind: "AdmissionReview", response },
        )?;
        Ok(body)
    }
}
