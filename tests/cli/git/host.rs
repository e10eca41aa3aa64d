//! A Git host on loopback: TLS and a token in front of the real `git http-backend`.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Stdio;
use std::sync::{Arc, Mutex, MutexGuard};

use base64::prelude::{BASE64_STANDARD, Engine};

use super::repository::Repository;
use crate::support::*;

pub const TOKEN: &str = "s3cret-t0ken";

pub struct Host {
    /// Has `repo.git`, `ca.crt` and `token`.
    pub dir: Arc<Scratch>,
    pub origin: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub struct State {
    pub token: String,
    /// Close every connection at once.
    pub is_down: bool,
    /// Answer in version 0 of the protocol.
    pub is_old: bool,
    /// Send only the first half of a pack.
    pub cuts_packs: bool,
    /// Send this on the side band for errors in place of a pack.
    pub pack_error: Option<String>,
    /// Where `/moved.git` redirects to.
    pub moved_to: String,
    pub connections: usize,
    pub packs: usize,
}

impl Host {
    pub fn start() -> Self {
        let dir = Arc::new(Scratch::with(&[("token", &format!("{TOKEN}\r\n"))]));
        tool("git", &["init", "--bare", "--initial-branch=main", "repo.git"]).cwd(dir.path()).ok();
        let pair = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned(), "git.corp.example".to_owned()]).unwrap();
        dir.write("ca.crt", pair.cert.pem());
        #[allow(deprecated, reason = "ring is the one provider in the build")]
        let builder = rustls::ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
        let builder = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let key = pair.signing_key.serialize_der().try_into().unwrap();
        let config = Arc::new(builder.with_single_cert(vec![pair.cert.der().clone()], key).unwrap());
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let origin = format!("https://{}", listener.local_addr().unwrap());
        let state = Arc::new(Mutex::new(State { token: TOKEN.into(), ..State::default() }));
        let (shared, root) = (state.clone(), Arc::downgrade(&dir));
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let Some(root) = root.upgrade() else { return };
                // An error is a client that has gone away.
                let _ = answer(socket, &config, &root, &shared);
            }
        });
        Self { dir, origin, state }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Pushes by force.
    #[track_caller]
    pub fn push(&self, from: &Repository, reference: &str) {
        from.git(&["push", "--force", self.dir.join("repo.git").to_str().unwrap(), reference]);
    }

    /// `usher serve` for this host's repository, with no `git` on its PATH.
    pub fn serve(&self) -> Cmd {
        let serve = self.dir.usher(&["serve", "--git-interval", "1s"]).env("PATH", "/nonexistent");
        let url = format!("{}/repo.git", self.origin);
        serve.env("USHER_GIT", url).env("USHER_GIT_TOKEN_FILE", "token").env("USHER_GIT_CA_FILE", "ca.crt")
    }
}

fn answer(
    socket: TcpStream,
    config: &Arc<rustls::ServerConfig>,
    root: &Scratch,
    state: &Mutex<State>,
) -> io::Result<()> {
    state.lock().unwrap().connections += 1;
    if state.lock().unwrap().is_down {
        return Ok(());
    }
    let connection = rustls::ServerConnection::new(config.clone()).unwrap();
    let mut stream = BufReader::new(rustls::StreamOwned::new(connection, socket));
    let head = (&mut stream).lines().take_while(|line| !line.as_ref().is_ok_and(String::is_empty));
    let head = head.collect::<io::Result<Vec<_>>>()?;
    let fields = head.iter().filter_map(|line| line.split_once(": "));
    let headers: HashMap<String, &str> = fields.map(|(name, value)| (name.to_lowercase(), value)).collect();
    let header = |name: &str| headers.get(name).copied().unwrap_or_default();
    let mut body = vec![0; header("content-length").parse().unwrap_or(0)];
    stream.read_exact(&mut body)?;
    let words: Vec<&str> = head.iter().take(1).flat_map(|line| line.split(' ')).collect();
    let [method, target, _] = words[..] else { return Ok(()) };
    let mut state = state.lock().unwrap();
    let expected = format!("Basic {}", BASE64_STANDARD.encode(format!("x-access-token:{}", state.token)));
    let (head, content) = if header("authorization") != expected {
        ("Status: 401 Unauthorized".to_owned(), format!("wrong: {}", header("authorization")).into_bytes())
    } else if let Some(rest) = target.strip_prefix("/moved.git") {
        (format!("Status: 301 Moved\r\nLocation: {}{rest}", state.moved_to), Vec::new())
    } else {
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let backend = tool("git", &["http-backend"])
            .env("GIT_PROJECT_ROOT", root.path())
            .env("GIT_HTTP_EXPORT_ALL", "1")
            .env("GIT_PROTOCOL", if state.is_old { "" } else { header("git-protocol") })
            .env("REQUEST_METHOD", method)
            .env("PATH_INFO", path)
            .env("QUERY_STRING", query)
            .env("CONTENT_TYPE", header("content-type"));
        let (head, mut content) = run_cgi(backend, &body)?;
        if let Some(start) = content.windows(4).position(|window| window == b"\x01PAC") {
            if let Some(error) = &state.pack_error {
                content.splice(start - 4.., format!("{:04x}\x03{error}", error.len() + 5).bytes());
            }
            state.packs += 1;
            content.truncate(if state.cuts_packs { content.len() / 2 } else { content.len() });
        }
        (head, content)
    };
    drop(state);
    let status = head.lines().find_map(|line| line.strip_prefix("Status: ")).unwrap_or("200 OK");
    let stream = stream.get_mut();
    write!(stream, "HTTP/1.1 {status}\r\n{head}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", content.len())?;
    stream.write_all(&content)?;
    stream.conn.send_close_notify();
    stream.flush()
}

fn run_cgi(program: Cmd, input: &[u8]) -> io::Result<(String, Vec<u8>)> {
    let mut child =
        program.into_command().stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    child.stdin.take().unwrap().write_all(input)?;
    let output = child.wait_with_output()?.stdout;
    let end = output.windows(4).position(|window| window == b"\r\n\r\n").ok_or(io::ErrorKind::InvalidData)?;
    Ok((String::from_utf8_lossy(&output[..end]).into(), output[end + 4..].into()))
}
