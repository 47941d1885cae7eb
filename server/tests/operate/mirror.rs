//! A mirror on loopback, which misbehaves as a test tells it to.

use std::{
    collections::HashMap,
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

use crate::support::{another_version, unrounded_version};

#[derive(Clone, Debug)]
pub struct Request {
    pub is_get: bool,
    pub name: String,
    pub unrounded: bool,
    pub authorization: Option<String>,
    /// Where its `Range` starts.
    pub from: usize,
    /// How many like it, for this file, came before.
    pub repeat: usize,
}

/// What the mirror is about to send.
pub struct Reply {
    pub status: Option<u16>,
    /// Whole lines.
    pub headers: String,
    pub table: Vec<u8>,
    pub honours_range: bool,
    /// The connection is cut after this much of the body.
    pub cut_after: usize,
}

pub struct Mirror {
    pub url: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Mirror {
    /// Serves [`another_version`] of each 3-piece table, and its [`unrounded_version`].
    pub fn start(mischief: impl Fn(&Request, &mut Reply) + Send + 'static) -> Mirror {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/standard/", listener.local_addr().unwrap());
        let mirror = Mirror { url, requests: Arc::default() };
        let requests = Arc::clone(&mirror.requests);
        thread::spawn(move || {
            let mut tables = HashMap::new();
            for stream in listener.incoming().map(Result::unwrap) {
                let Some(request) = receive(&stream, &mut requests.lock().unwrap()) else {
                    continue;
                };
                let version = if request.unrounded { unrounded_version } else { another_version };
                let table = tables.entry((request.name.clone(), request.unrounded));
                let mut reply = Reply {
                    status: None,
                    headers: String::new(),
                    table: table.or_insert_with(|| version(&request.name)).clone(),
                    honours_range: true,
                    cut_after: usize::MAX,
                };
                mischief(&request, &mut reply);
                let _ = send(stream, &request, &reply);
            }
        });
        mirror
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    /// Where each GET of a file has asked to start.
    pub fn gets_of(&self, name: &str) -> Vec<usize> {
        let requests = self.requests.lock().unwrap();
        requests.iter().filter(|it| it.is_get && it.name == name).map(|it| it.from).collect()
    }
}

fn receive(stream: &TcpStream, earlier: &mut Vec<Request>) -> Option<Request> {
    let lines = BufReader::new(stream).lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let (method, path) = head.first()?.strip_suffix(" HTTP/1.1")?.split_once(' ')?;
    let (folder, name) = path.strip_prefix("/standard/3-4-5-")?.split_once('/')?;
    let unrounded = match (folder, name.split_once('.')?.1) {
        ("wdl", "rtbw") | ("dtz", "rtbz") => false,
        ("dtz-nr", "rtbz") => true,
        _ => return None,
    };
    let (is_get, name) = (method == "GET", name.to_owned());
    let header = |start| head.iter().find_map(|line| line.strip_prefix(start));
    let authorization = header("authorization: ").map(str::to_owned);
    let range = header("range: bytes=").and_then(|range| range.split_once('-'));
    let from = range.map_or(0, |(from, _)| from.parse().unwrap());
    let repeat = earlier.iter().filter(|it| it.is_get == is_get && it.name == name).count();
    earlier.push(Request { is_get, name, unrounded, authorization, from, repeat });
    earlier.last().cloned()
}

fn send(mut stream: TcpStream, request: &Request, reply: &Reply) -> io::Result<()> {
    let (from, total) = (request.from, reply.table.len());
    let (status, range, body) = match reply.status {
        Some(status) => (status, String::new(), &[][..]),
        None if request.is_get && reply.honours_range => {
            let range = format!("Content-Range: bytes {from}-{}/{total}\r\n", total - 1);
            (206, range, &reply.table[from..])
        }
        None => (200, String::new(), &reply.table[..]),
    };
    let (len, headers) = (body.len(), &reply.headers);
    write!(
        stream,
        "HTTP/1.1 {status} X\r\n{range}{headers}Content-Length: {len}\r\nConnection: close\r\n\r\n"
    )?;
    stream.write_all(&body[..if request.is_get { len.min(reply.cut_after) } else { 0 }])
}

/// A SOCKS5 proxy that leads to `mirror`, whatever IPv4 address it is asked for. Returns its own.
pub fn socks_proxy(mirror: &Mirror) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let mirror = mirror.url.split('/').nth(2).unwrap().to_owned();
    let relay = move |mut client: TcpStream| {
        let mut greeting = [0; 2];
        client.read_exact(&mut greeting)?;
        client.read_exact(&mut vec![0; greeting[1].into()])?;
        client.write_all(&[5, 0])?;
        client.read_exact(&mut [0; 10])?;
        client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])?;
        let mut server = TcpStream::connect(&mirror)?;
        let (mut from, mut to) = (client.try_clone()?, server.try_clone()?);
        thread::spawn(move || io::copy(&mut from, &mut to));
        io::copy(&mut server, &mut client)
    };
    thread::spawn(move || listener.incoming().flatten().for_each(|client| drop(relay(client))));
    address
}
