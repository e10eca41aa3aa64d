//! One TLS connection, for requests that no HTTP client would send.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use crate::support::{DEADLINE, Reply, Scratch, Server};

pub struct Wire(BufReader<StreamOwned<ClientConnection, TcpStream>>);

impl Wire {
    /// Connects to a server that made its own certificates.
    pub fn to(server: &Server, dir: &Scratch) -> Self {
        Self::trusting(server, &dir.read("certs/ca.crt"), "localhost").unwrap()
    }

    #[allow(deprecated, reason = "ring has no post-quantum key exchange, and is the one provider in the build")]
    pub fn trusting(server: &Server, ca: &str, name: &str) -> io::Result<Self> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(ca.as_bytes()).map(Result::unwrap));
        let config = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
        let mut config =
            config.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots).with_no_client_auth();
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        let mut tls = ClientConnection::new(Arc::new(config), name.to_owned().try_into().unwrap()).unwrap();
        let mut socket = TcpStream::connect(("127.0.0.1", server.port()))?;
        socket.set_read_timeout(Some(DEADLINE))?;
        tls.complete_io(&mut socket)?;
        assert_eq!(tls.alpn_protocol(), Some(&b"http/1.1"[..]));
        Ok(Self(BufReader::new(StreamOwned::new(tls, socket))))
    }

    pub fn chain(&self) -> Vec<CertificateDer<'static>> {
        self.0.get_ref().conn.peer_certificates().unwrap().to_vec()
    }

    pub fn send(&mut self, bytes: impl AsRef<[u8]>) -> io::Result<()> {
        self.0.get_mut().write_all(bytes.as_ref())?;
        self.0.get_mut().flush()
    }

    /// Sends the headers of a POST whose body has this length.
    pub fn announce(&mut self, path: &str, length: usize) {
        self.send(format!("POST {path} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {length}\r\n\r\n")).unwrap();
    }

    pub fn post(&mut self, path: &str, body: &str) {
        self.announce(path, body.len());
        self.send(body).unwrap();
    }

    pub fn post_in_chunks(&mut self, path: &str, body: &str) -> io::Result<()> {
        self.send(format!("POST {path} HTTP/1.1\r\nhost: localhost\r\ntransfer-encoding: chunked\r\n\r\n"))?;
        for chunk in body.as_bytes().chunks(50_000).chain([&[][..]]) {
            self.send([format!("{:x}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat())?;
        }
        Ok(())
    }

    pub fn reply(&mut self) -> Reply {
        let mut lines = self.0.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty());
        let status = lines.next().expect("an answer").split(' ').nth(1).unwrap().parse().unwrap();
        let header =
            |line: String| line.split_once(": ").map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
        let headers: ureq::http::HeaderMap = lines.filter_map(header).collect();
        let mut body = vec![0; headers["content-length"].to_str().unwrap().parse().unwrap()];
        self.0.read_exact(&mut body).unwrap();
        Reply { status, headers, body: String::from_utf8(body).unwrap() }
    }

    #[track_caller]
    pub fn wait_until_closed(&mut self) {
        wait_until_closed(&mut self.0);
    }
}

/// The stream must have a read timeout.
#[track_caller]
pub fn wait_until_closed(stream: &mut impl Read) {
    let ended = stream.read_to_end(&mut Vec::new()).map_err(|error| error.kind());
    assert!(!matches!(ended, Err(io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut)), "the connection stayed open");
}
