//! A bounded number of connections to one host.
//!
//! One client's pool cannot bound them. A request that finds none idle opens one, takes whichever
//! comes free first, and leaves the other to the pool, so a burst opens up to twice as many as it has
//! requests. Here each connection has a client to itself.

use std::ops::Deref;

use reqwest::Client;
use syzring_files::sync::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};

pub struct Connections {
    /// The one that was used last comes last. It is taken first, since it is most likely still open.
    idle: Mutex<Vec<Client>>,
    turns: Semaphore,
}

/// It goes back when it is dropped.
pub struct Connection<'a> {
    client: Client,
    home: &'a Connections,
    _turn: SemaphorePermit<'a>,
}

impl Connections {
    pub fn new(clients: Vec<Client>) -> Connections {
        Connections { turns: Semaphore::new(clients.len()), idle: Mutex::new(clients) }
    }

    /// Waits in line until one is free.
    pub async fn take(&self) -> Connection<'_> {
        let turn = self.turns.acquire().await.expect("it is never closed");
        let client = self.idle.lock().pop().expect("there is one for each turn");
        Connection { client, home: self, _turn: turn }
    }
}

impl Deref for Connection<'_> {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Drop for Connection<'_> {
    fn drop(&mut self) {
        self.home.idle.lock().push(self.client.clone());
    }
}
