//! The pod on which compiled policies are tried. It is larger than real ones, and costs are estimated for it.

use serde_json::{Value, json};

use crate::json::Json;
use crate::review::handshake::{ASKED, KEY};
use crate::scheduling::affinity::{PREFERRED, REQUIRED};

/// The name of the PodTemplate, which is only ever sent in a dry run.
pub const TRIAL: &str = "usher-standby-trial";

/// Of its tolerations, its labels and its node selector.
pub const ENTRIES: usize = 32;
pub const TERMS: usize = 8;
/// In each term.
pub const REQUIREMENTS: usize = 8;

/// It comes marked as unanswered, so the steps run at once.
pub fn trial_template() -> Json {
    let keys = |count: usize| (0..count).map(|number| format!("trial.usher.dev/{number}"));
    let map: Value = keys(ENTRIES).map(|key| (key, "a")).collect();
    let term = json!({"matchExpressions": Vec::from_iter(keys(REQUIREMENTS).map(|key| json!({"key": key, "operator": "Exists"})))});
    let affinity = json!({
        REQUIRED: {"nodeSelectorTerms": vec![&term; TERMS]},
        PREFERRED: vec![json!({"weight": 1, "preference": term}); TERMS],
    });
    let tolerations = keys(ENTRIES).map(|key| json!({"key": key, "effect": "NoExecute", "tolerationSeconds": 1}));
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": TRIAL, "uid": TRIAL, "controller": true});
    let metadata = json!({"labels": map, "annotations": {KEY: ASKED}, "ownerReferences": [owner]});
    let spec = json!({
        "containers": [{"name": "trial", "image": "trial", "resources": {"requests": {"cpu": "1"}}}],
        "tolerations": Vec::from_iter(tolerations),
        "nodeSelector": map,
        "affinity": {"nodeAffinity": affinity},
    });
    json!({"metadata": {"name": TRIAL}, "template": {"metadata": metadata, "spec": spec}}).into()
}
