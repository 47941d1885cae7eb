//! A web mirror on loopback, whose every reply a test can see and spoil.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    os::unix::fs::{FileExt, MetadataExt},
    path::{Path, PathBuf},
    sync::Arc,
    thread,
    time::Instant,
};

use parking_lot::{Mutex, RwLock};

/// The names of headers are in lower case.
type Headers = BTreeMap<String, String>;

#[derive(Clone, Debug)]
pub struct Asked {
    pub path: String,
    /// The port that its connection comes from.
    pub port: u16,
    pub headers: Headers,
    pub at: Instant,
    /// The size of the right reply's body.
    pub bytes: usize,
}

impl Asked {
    pub fn is_read(&self) -> bool {
        self.headers.contains_key("range")
    }
}

pub struct Reply {
    /// With 0, the connection is closed without a reply.
    pub status: u16,
    /// A `content-length` is added, unless there is one or a `transfer-encoding`. If it is wrong, the
    /// connection is closed after the body.
    pub headers: Headers,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn new(status: u16, headers: &[(&str, &str)], body: impl Into<Vec<u8>>) -> Reply {
        let headers = headers.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        Reply { status, headers, body: body.into() }
    }

    pub fn set(&mut self, name: &str, value: impl ToString) {
        self.headers.insert(name.to_owned(), value.to_string());
    }
}

type Change = Arc<dyn Fn(&Asked, &mut Reply) + Send + Sync>;

#[derive(Clone)]
pub struct Mirror {
    /// As in `http://127.0.0.1:1234`.
    pub address: String,
    root: PathBuf,
    change: Arc<RwLock<Change>>,
    asked: Arc<Mutex<Vec<Asked>>>,
}

impl Mirror {
    /// Serves a folder until the process ends.
    pub fn of(root: &Path) -> Mirror {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mirror = Mirror {
            address: format!("http://{}", listener.local_addr().unwrap()),
            root: root.to_owned(),
            change: Arc::new(RwLock::new(Arc::new(|_, _| ()))),
            asked: Arc::default(),
        };
        let server = mirror.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let server = server.clone();
                thread::spawn(move || server.serve(&stream));
            }
        });
        mirror
    }

    /// From now on, `change` gets each right reply before it is sent.
    pub fn change(&self, change: impl Fn(&Asked, &mut Reply) + Send + Sync + 'static) {
        *self.change.write() = Arc::new(change);
    }

    pub fn go_down(&self) {
        self.change(|_, reply| reply.status = 0);
    }

    pub fn come_back(&self) {
        self.change(|_, _| ());
    }

    /// The requests since the last call.
    pub fn take_requests(&self) -> Vec<Asked> {
        std::mem::take(&mut self.asked.lock())
    }

    fn serve(&self, mut stream: &TcpStream) -> io::Result<()> {
        let port = stream.peer_addr()?.port();
        let mut lines = BufReader::new(stream).lines().map_while(Result::ok);
        while let Some(first) = lines.next() {
            let path = first.split(' ').nth(1).unwrap().replace("%20", " ");
            let field = |line: String| {
                line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned()))
            };
            let headers = lines.by_ref().map_while(field).collect();
            let mut reply = self.right_reply(&path, &headers).unwrap_or(Reply::new(404, &[], ""));
            let asked = Asked { path, port, headers, at: Instant::now(), bytes: reply.body.len() };
            self.asked.lock().push(asked.clone());
            let change = Arc::clone(&self.change.read());
            change(&asked, &mut reply);

            let Reply { status: status @ 1.., mut headers, body } = reply else { break };
            let len = body.len().to_string();
            let is_whole = headers.contains_key("transfer-encoding")
                || *headers.entry("content-length".into()).or_insert(len.clone()) == len;
            let fields = String::from_iter(headers.iter().map(|(a, b)| format!("{a}: {b}\r\n")));
            stream.write_all(
                &[format!("HTTP/1.1 {status} -\r\n{fields}\r\n").into(), body].concat(),
            )?;
            if !is_whole {
                break;
            }
        }
        Ok(())
    }

    fn right_reply(&self, path: &str, headers: &Headers) -> Option<Reply> {
        let file = self.root.join(&path[1..]);
        if path.ends_with('/') {
            let link = |entry: fs::DirEntry| {
                let slash = if entry.path().is_dir() { "/" } else { "" };
                format!("<a href=\"{}{slash}\">1.2G</a>\n", entry.file_name().display())
            };
            let page = String::from_iter(fs::read_dir(file).ok()?.flatten().map(link));
            return Some(Reply::new(200, &[("content-type", "text/html")], page));
        }
        let (status, file) = (fs::metadata(&file).ok()?, File::open(&file).ok()?);
        let tag = format!("\"{}-{}-{}\"", status.ino(), status.mtime(), status.mtime_nsec());
        if headers.get("if-match").is_some_and(|wanted| *wanted != tag) {
            return Some(Reply::new(412, &[], ""));
        }
        let (first, last) = headers["range"].strip_prefix("bytes=")?.split_once('-')?;
        let (start, end) = (first.parse().ok()?, status.len().min(last.parse::<u64>().ok()? + 1));
        if start >= end {
            return Some(Reply::new(416, &[], ""));
        }
        let mut body = vec![0; (end - start) as usize];
        file.read_exact_at(&mut body, start).ok()?;
        let range = format!("bytes {start}-{}/{}", end - 1, status.len());
        Some(Reply::new(206, &[("content-range", &range), ("etag", &tag)], body))
    }
}
