//! A webhook that changes and refuses nothing, and keeps what the API server has shown it of the last dry run.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{Api, Cluster, WEBHOOK_CONFIGURATIONS};
use crate::support::Reply;

/// By the webhook's path.
type Requests = Mutex<HashMap<String, Value>>;

pub struct Observer {
    api: Api,
    requests: Arc<Requests>,
}

pub struct Observed {
    /// The object as mutating webhooks get it. Null if the request did not get that far.
    pub mutating: Value,
    pub validating: Value,
    pub reply: Reply,
}

impl Cluster {
    pub fn observer(&self) -> Observer {
        let pair = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        #[allow(deprecated, reason = "ring is the one provider in the build")]
        let builder = rustls::ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
        let builder = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let key = pair.signing_key.serialize_der().try_into().unwrap();
        let config = Arc::new(builder.with_single_cert(vec![pair.cert.der().clone()], key).unwrap());
        let (listener, requests) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Requests>::default());
        let (address, shared) = (listener.local_addr().unwrap(), requests.clone());
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let (config, requests) = (config.clone(), shared.clone());
                std::thread::spawn(move || answer_all(socket, config, &requests));
            }
        });
        for (collection, path) in WEBHOOK_CONFIGURATIONS.into_iter().zip(["mutating", "validating"]) {
            let webhook = json!({
                "name": "observer.example.com",
                "clientConfig": {"url": format!("https://{address}/{path}"), "caBundle": BASE64_STANDARD.encode(pair.cert.pem())},
                "rules": [{"apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*"], "operations": ["CREATE"]}],
                "matchConditions": [{"name": "dry-run", "expression": "request.dryRun"}],
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
            });
            self.api.post(collection, &json!({"metadata": {"name": "observer"}, "webhooks": [webhook]})).ok();
        }
        self.sync_webhooks();
        Observer { api: self.api.clone(), requests }
    }
}

impl Observer {
    /// Creates the object in a dry run.
    pub fn create(&self, collection: &str, object: &Value) -> Observed {
        self.requests.lock().unwrap().clear();
        let reply = self.api.post(&format!("{collection}?dryRun=All"), object);
        let seen = |path| self.requests.lock().unwrap().remove(path).unwrap_or_default()["object"].take();
        Observed { mutating: seen("/mutating"), validating: seen("/validating"), reply }
    }
}

fn answer_all(socket: TcpStream, config: Arc<rustls::ServerConfig>, requests: &Requests) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let mut stream = BufReader::new(rustls::StreamOwned::new(rustls::ServerConnection::new(config).unwrap(), socket));
    loop {
        let head = (&mut stream).lines().take_while(|line| !line.as_ref().is_ok_and(String::is_empty));
        let head = head.collect::<io::Result<Vec<_>>>()?;
        let Some(length) = head.iter().find_map(|line| line.strip_prefix("Content-Length: ")) else { return Ok(()) };
        let mut body = vec![0; length.parse().unwrap()];
        stream.read_exact(&mut body)?;
        let request = serde_json::from_slice::<Value>(&body)?["request"].take();
        let response = json!({"uid": request["uid"], "allowed": true});
        let answer =
            json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}).to_string();
        requests.lock().unwrap().insert(head[0].split([' ', '?']).nth(1).unwrap().into(), request);
        let head =
            format!("HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: {}\r\n\r\n", answer.len());
        stream.get_mut().write_all((head + &answer).as_bytes())?;
    }
}
