//! Git's smart protocol, as far as it takes to get one commit without its history.

use std::io::Read;
use std::ops::ControlFlow;

use anyhow::{Context, anyhow, ensure};
use gix::ObjectId;
use gix::progress::Discard;
use gix::protocol::fetch::{Arguments, Response};
use gix::protocol::ls_refs::RefPrefixes;
use gix::protocol::{Command, Handshake, LsRefsCommand};
use gix_transport::client::blocking_io::ExtendedBufRead;
use gix_transport::client::blocking_io::http::Transport;
use gix_transport::{Protocol, Service};

use super::address::HttpUrl;
use super::explain;
use super::http::Client;
use super::tree::MAX_OBJECT_BYTES;

pub struct Session {
    client: Client,
    transport: Transport<Client>,
    handshake: Handshake,
}

impl Session {
    pub fn open(client: Client, url: &HttpUrl) -> anyhow::Result<Self> {
        let url = gix::Url::try_from(url.to_string().as_str()).map_err(explain)?;
        let mut transport = Transport::new_http(client.clone(), url, Protocol::V2, false);
        let handshake =
            gix::protocol::handshake(&mut transport, Service::UploadPack, |_| Ok(None), vec![], &mut Discard);
        Ok(Self { handshake: handshake.map_err(|error| client.cause(error))?, client, transport })
    }

    /// The commit of the first of these references that exists.
    pub fn tip(&mut self, names: &[String]) -> anyhow::Result<Option<ObjectId>> {
        // Before version 2 of the protocol, the handshake lists them all.
        let references = match self.handshake.refs.take() {
            Some(references) => references,
            None => {
                let mut prefixes = RefPrefixes::new();
                prefixes.extend(names.iter().map(|name| name.as_str().into()));
                let command = LsRefsCommand::new(Some(prefixes), &self.handshake.capabilities, agent());
                let listed = command.invoke_blocking(&mut self.transport, &mut Discard, false);
                listed.map_err(|error| self.client.cause(error))?
            }
        };
        Ok(names.iter().find_map(|name| {
            let mut unpacked = references.iter().map(|reference| reference.unpack());
            let (_, target, peeled) = unpacked.find(|(full_name, ..)| *full_name == name.as_str())?;
            peeled.or(target).map(ToOwned::to_owned)
        }))
    }

    /// A pack with the commit and its files. Nothing is negotiated, so a force-push is like any other.
    pub fn download(&mut self, commit: ObjectId) -> anyhow::Result<Vec<u8>> {
        let mut pack = Vec::new();
        match self.request_pack(commit, true, &mut pack) {
            // A server that offers filters can still ban this one, and old protocol versions garble the reason.
            Err(_) if pack.is_empty() => self.request_pack(commit, false, &mut pack),
            outcome => outcome,
        }?;
        Ok(pack)
    }

    fn request_pack(&mut self, commit: ObjectId, omits_large_files: bool, pack: &mut Vec<u8>) -> anyhow::Result<()> {
        let version = self.handshake.server_protocol_version;
        let mut features = Command::Fetch.default_features(version, &self.handshake.capabilities);
        features.retain(|(name, _)| *name != "sideband-all");
        features.push(agent());
        Response::check_required_features(version, &features).map_err(explain)?;
        let mut arguments = Arguments::new(version, features, false);
        if arguments.can_use_deepen() {
            arguments.deepen(1);
        }
        if omits_large_files && arguments.can_use_filter() {
            arguments.filter(&format!("blob:limit={}", MAX_OBJECT_BYTES + 1));
        }
        arguments.want(commit);
        let client = &self.client;
        let mut reader = arguments.send(&mut self.transport, true).map_err(|error| client.cause(error))?;
        let response = Response::from_line_reader(version, &mut reader, true, false);
        ensure!(response.map_err(|error| client.cause(error))?.has_pack(), "the server sent no pack");
        // With a handler, the reader takes the side band's frames off the data.
        let told = client.clone();
        reader.set_progress_handler(Some(Box::new(move |is_error, text| {
            if is_error {
                told.fail(anyhow!("the server says: {}", String::from_utf8_lossy(text).trim()));
                return ControlFlow::Break(());
            }
            ControlFlow::Continue(())
        })));
        reader.read_to_end(pack).map(drop).map_err(|error| client.cause(error)).context("the download is incomplete")
    }
}

fn agent() -> gix::protocol::command::Feature {
    ("agent", Some(concat!("git/usher-", env!("CARGO_PKG_VERSION")).into()))
}
