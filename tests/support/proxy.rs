//! A forward proxy on loopback. Whatever host it is asked for, it connects to that port on loopback.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

pub struct Proxy {
    /// Host and port. It speaks HTTP's CONNECT and SOCKS 5.
    pub address: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Proxy {
    pub fn start() -> Self {
        let (listener, requests) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::default());
        let proxy = Self { address: listener.local_addr().unwrap().to_string(), requests: Arc::clone(&requests) };
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let requests = Arc::clone(&requests);
                std::thread::spawn(move || tunnel(client, &requests));
            }
        });
        proxy
    }

    /// The heads of the requests since the last call.
    pub fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }
}

fn tunnel(mut client: TcpStream, requests: &Mutex<Vec<String>>) -> io::Result<()> {
    let mut head = read(&mut client, 2)?;
    let (request, port, reply): (String, u16, &[u8]) = if head[0] == 5 {
        read(&mut client, head[1].into())?;
        client.write_all(&[5, 0])?;
        let start = read(&mut client, 5)?;
        let rest = read(&mut client, 2 + if start[3] == 3 { start[4].into() } else { 3 })?;
        (
            "SOCKS".into(),
            u16::from_be_bytes([rest[rest.len() - 2], rest[rest.len() - 1]]),
            &[5, 0, 0, 1, 0, 0, 0, 0, 0, 0],
        )
    } else {
        while !head.ends_with(b"\r\n\r\n") {
            head.extend(read(&mut client, 1)?);
        }
        let head = String::from_utf8(head).unwrap();
        let port = head.split(' ').nth(1).unwrap().rsplit(':').next().unwrap().parse().unwrap();
        (head, port, b"HTTP/1.1 200 OK\r\n\r\n")
    };
    requests.lock().unwrap().push(request);
    let server = TcpStream::connect(("127.0.0.1", port))?;
    client.write_all(reply)?;
    let relay =
        |mut from: &TcpStream, mut to: &TcpStream| io::copy(&mut from, &mut to).and(to.shutdown(Shutdown::Write));
    std::thread::scope(|scope| {
        scope.spawn(|| relay(&client, &server));
        relay(&server, &client)
    })
}

fn read(stream: &mut TcpStream, count: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; count];
    stream.read_exact(&mut bytes).map(|()| bytes)
}
