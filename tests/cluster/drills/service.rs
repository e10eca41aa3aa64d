//! What kube-proxy does for a Service: each new connection goes to a ready pod, and stays with it.

use std::collections::HashMap;
use std::io;
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, Weak};
use std::thread;

pub struct Service {
    address: SocketAddr,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    /// Ports on loopback, in the order of their turns.
    endpoints: Vec<u16>,
    open_connections: HashMap<u16, usize>,
}

impl Service {
    pub fn listen(address: SocketAddr) -> Self {
        let listener = TcpListener::bind(address).unwrap();
        let state = Arc::<Mutex<State>>::default();
        let weak = Arc::downgrade(&state);
        thread::spawn(move || accept(&listener, &weak));
        Self { address, state }
    }

    pub fn add_endpoint(&self, port: u16) {
        self.state.lock().unwrap().endpoints.push(port);
    }

    pub fn remove_endpoint(&self, port: u16) {
        self.state.lock().unwrap().endpoints.retain(|other| *other != port);
    }

    pub fn connections_to(&self, port: u16) -> usize {
        self.state.lock().unwrap().open_connections.get(&port).copied().unwrap_or(0)
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.state = Arc::default();
        // Wakes the listener, which then finds its state gone.
        let _ = TcpStream::connect(self.address);
    }
}

fn accept(listener: &TcpListener, state: &Weak<Mutex<State>>) {
    for client in listener.incoming().flatten() {
        let Some(state) = state.upgrade() else { return };
        let mut locked = state.lock().unwrap();
        let Some(&port) = locked.endpoints.first() else { continue };
        locked.endpoints.rotate_left(1);
        // No second try elsewhere: kube-proxy makes none.
        let Ok(pod) = TcpStream::connect(("127.0.0.1", port)) else { continue };
        *locked.open_connections.entry(port).or_default() += 1;
        drop(locked);
        thread::spawn(move || {
            thread::scope(|scope| {
                scope.spawn(|| forward(&client, &pod));
                forward(&pod, &client);
            });
            *state.lock().unwrap().open_connections.entry(port).or_default() -= 1;
        });
    }
}

fn forward(mut from: &TcpStream, mut to: &TcpStream) {
    // However a connection ends, the other side is told.
    let _ = to.set_nodelay(true).and_then(|()| io::copy(&mut from, &mut to));
    let _ = to.shutdown(Shutdown::Write);
}
