//! Mirrors for `download`, and a proxy.

use std::{
    io::{self, Read, Write},
    net::{TcpListener, TcpStream},
    path::Path,
    thread,
};

pub use syzring_fixtures::mirror::{Asked, Mirror, Reply};

use crate::{
    harness::generated_tables,
    support::{another_version, unrounded_version},
};

/// Serves [`another_version`] of each 3-piece table and its [`unrounded_version`], in the folders of
/// the default mirror and without index pages. `change` gets each reply for a table.
pub fn published(change: impl Fn(&Asked, &mut Reply) + Send + Sync + 'static) -> Mirror {
    let table = |path: &str| {
        let (folder, name) = path.strip_prefix("/3-4-5-")?.split_once('/')?;
        generated_tables().join(name).exists().then_some(())?;
        match (folder, name.split_once('.')?.1) {
            ("wdl", "rtbw") | ("dtz", "rtbz") => Some(another_version(name)),
            ("dtz-nr", "rtbz") => Some(unrounded_version(name)),
            _ => None,
        }
    };
    let mirror = Mirror::empty();
    mirror.change(move |asked, reply| {
        if let Some(table) = table(&asked.path) {
            *reply = Reply::of_file(asked, &table);
            change(asked, reply);
        }
    });
    mirror
}

pub fn without_pages(root: impl AsRef<Path>) -> Mirror {
    let mirror = Mirror::of(root.as_ref());
    mirror.change(|asked, reply| refuse_if(asked.name().is_empty(), 404, reply));
    mirror
}

pub fn refuse_if(condition: bool, status: u16, reply: &mut Reply) {
    if condition {
        *reply = Reply::bare(status);
    }
}

/// A SOCKS5 proxy that leads to `mirror`, whatever IPv4 address it is asked for. Returns its own.
pub fn socks_proxy(mirror: &Mirror) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let mirror = mirror.address.replace("http://", "");
    let relay = |mut client: TcpStream, mirror: String| {
        let mut greeting = [0; 2];
        client.read_exact(&mut greeting)?;
        client.read_exact(&mut vec![0; greeting[1].into()])?;
        client.write_all(&[5, 0])?;
        client.read_exact(&mut [0; 10])?;
        client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])?;
        let mut server = TcpStream::connect(mirror)?;
        let (mut from, mut to) = (client.try_clone()?, server.try_clone()?);
        thread::spawn(move || io::copy(&mut from, &mut to));
        io::copy(&mut server, &mut client)
    };
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let mirror = mirror.clone();
            thread::spawn(move || relay(client, mirror));
        }
    });
    address
}
