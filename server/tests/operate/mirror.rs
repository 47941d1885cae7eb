//! A mirror on loopback, which misbehaves as a test tells it to.

use std::{
    collections::HashMap,
    fs,
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    path::Path,
    sync::{Arc, Mutex},
    thread,
};

use crate::{
    harness::generated_tables,
    support::{another_version, names_in, unrounded_version},
};

#[derive(Clone, Debug)]
pub struct Request {
    pub is_get: bool,
    /// Beneath the mirror's address.
    pub path: String,
    pub name: String,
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
        let table = |path: &str| {
            let (folder, name) = path.strip_prefix("3-4-5-")?.split_once('/')?;
            generated_tables().join(name).exists().then_some(())?;
            match (folder, name.split_once('.')?.1) {
                ("wdl", "rtbw") | ("dtz", "rtbz") => Some(another_version(name)),
                ("dtz-nr", "rtbz") => Some(unrounded_version(name)),
                _ => None,
            }
        };
        Mirror::serve(table, mischief)
    }

    /// Serves the files under a folder, without index pages.
    pub fn of_folder(root: impl AsRef<Path>) -> Mirror {
        let root = root.as_ref().to_owned();
        Mirror::serve(move |path| fs::read(root.join(path)).ok(), |_, _| {})
    }

    /// Likewise, with an index page for each folder.
    pub fn of_folder_with_pages(
        root: impl AsRef<Path>,
        mischief: impl Fn(&Request, &mut Reply) + Send + 'static,
    ) -> Mirror {
        let root = root.as_ref().to_owned();
        let content = move |path: &str| {
            let path = root.join(path.replace("%20", " "));
            let link = |name: &String| {
                format!("<a href='{name}{}'></a>", if path.join(name).is_dir() { "/" } else { "" })
            };
            let page = || String::from_iter(names_in(&path).iter().map(link)).into_bytes();
            if path.is_dir() { Some(page()) } else { fs::read(&path).ok() }
        };
        Mirror::serve(content, move |request, reply| {
            reply.honours_range = !request.name.is_empty();
            mischief(request, reply);
        })
    }

    /// Like a bucket that may not be listed, answers 403 for the files that it lacks.
    pub fn of_bucket(
        root: impl AsRef<Path>,
        mischief: impl Fn(&Request, &mut Reply) + Send + 'static,
    ) -> Mirror {
        let root = root.as_ref().to_owned();
        let content = move |path: &str| Some(fs::read(root.join(path)).unwrap_or_default());
        Mirror::serve(content, move |request, reply| {
            reply.status = reply.table.is_empty().then_some(403);
            mischief(request, reply);
        })
    }

    fn serve(
        content: impl Fn(&str) -> Option<Vec<u8>> + Send + 'static,
        mischief: impl Fn(&Request, &mut Reply) + Send + 'static,
    ) -> Mirror {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/standard/", listener.local_addr().unwrap());
        let mirror = Mirror { url, requests: Arc::default() };
        let requests = Arc::clone(&mirror.requests);
        thread::spawn(move || {
            let mut files = HashMap::new();
            for stream in listener.incoming().map(Result::unwrap) {
                let Some(request) = receive(&stream, &mut requests.lock().unwrap()) else {
                    continue;
                };
                let file =
                    files.entry(request.path.clone()).or_insert_with(|| content(&request.path));
                let mut reply = Reply {
                    status: None,
                    headers: String::new(),
                    table: file.clone().unwrap_or_default(),
                    honours_range: true,
                    cut_after: usize::MAX,
                };
                match file {
                    Some(_) => mischief(&request, &mut reply),
                    None => reply.status = Some(404),
                }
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
    let path = path.strip_prefix("/standard/")?.to_owned();
    let (is_get, name) = (method == "GET", path.rsplit('/').next()?.to_owned());
    let header = |start| head.iter().find_map(|line| line.strip_prefix(start));
    let authorization = header("authorization: ").map(str::to_owned);
    let range = header("range: bytes=").and_then(|range| range.split_once('-'));
    let from = range.map_or(0, |(from, _)| from.parse().unwrap());
    let repeat = earlier.iter().filter(|it| it.is_get == is_get && it.name == name).count();
    earlier.push(Request { is_get, path, name, authorization, from, repeat });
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
