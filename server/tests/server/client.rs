//! An HTTP/1.1 client that hides nothing: it adds no header and decodes no body.

use std::{
    io::{BufRead, BufReader, ErrorKind, Read, Write},
    net::{Shutdown, TcpStream},
};

use serde_json::Value;

pub struct Client<S>(BufReader<S>);

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    headers: Vec<(String, String)>,
    pub body: Vec<u8>,
    /// How many chunks a streamed body came in.
    pub chunks: usize,
}

impl Client<TcpStream> {
    /// Dropping it is not enough: a child of another test has a copy of the socket until its `exec`.
    pub fn hang_up(self) {
        self.0.get_ref().shutdown(Shutdown::Both).unwrap();
    }
}

impl<S: Read + Write> Client<S> {
    pub fn new(stream: S) -> Client<S> {
        Client(BufReader::new(stream))
    }

    pub fn request(&mut self, method: &str, path: &str, headers: &[&str], body: &[u8]) -> Reply {
        self.ask(method, path, headers, body);
        if method == "HEAD" { self.receive_head() } else { self.receive() }
    }

    /// Sends a request, and leaves its reply unread.
    pub fn ask(&mut self, method: &str, path: &str, headers: &[&str], body: &[u8]) {
        let mut head = format!("{method} {path} HTTP/1.1\r\nHost: localhost\r\n");
        head.extend(headers.iter().map(|header| format!("{header}\r\n")));
        self.send(format!("{head}Content-Length: {}\r\n\r\n", body.len()).as_bytes());
        self.send(body);
    }

    /// Returns once the server has taken up a batch, and waits for its body.
    pub fn begin_batch(&mut self, body_bytes: usize) {
        self.send(b"POST /standard/batch HTTP/1.1\r\nExpect: 100-continue\r\n");
        self.send(format!("Content-Length: {body_bytes}\r\n\r\n").as_bytes());
        assert_eq!(self.receive_head().status, 100);
    }

    pub fn send(&mut self, bytes: &[u8]) {
        self.0.get_mut().write_all(bytes).unwrap();
    }

    pub fn receive(&mut self) -> Reply {
        let mut reply = self.receive_head();
        if let Some(len) = reply.header("content-length") {
            reply.body = self.bytes(len.parse().unwrap());
        } else if reply.header("transfer-encoding") == Some("chunked") {
            while let Some(chunk) = self.receive_chunk() {
                reply.body.extend(chunk);
                reply.chunks += 1;
            }
        }
        reply
    }

    /// The next chunk of a streamed body, or `None` at its end.
    pub fn receive_chunk(&mut self) -> Option<Vec<u8>> {
        let len = usize::from_str_radix(&self.line(), 16).unwrap();
        let chunk = self.bytes(len);
        self.line();
        (len > 0).then_some(chunk)
    }

    pub fn receive_head(&mut self) -> Reply {
        let status = self.line().split(' ').nth(1).unwrap().parse().unwrap();
        let mut headers = Vec::new();
        while let Some((name, value)) = self.line().split_once(": ") {
            headers.push((name.to_owned(), value.to_owned()));
        }
        Reply { status, headers, body: Vec::new(), chunks: 0 }
    }

    /// All that comes until the server closes the connection.
    pub fn rest(&mut self) -> Vec<u8> {
        let mut bytes = Vec::new();
        if let Err(error) = self.0.read_to_end(&mut bytes) {
            assert_eq!(error.kind(), ErrorKind::ConnectionReset);
        }
        bytes
    }

    fn line(&mut self) -> String {
        let mut line = String::new();
        assert_ne!(self.0.read_line(&mut line).unwrap(), 0, "the server hung up");
        line.trim_end().to_owned()
    }

    fn bytes(&mut self, len: usize) -> Vec<u8> {
        let mut bytes = vec![0; len];
        self.0.read_exact(&mut bytes).unwrap();
        bytes
    }
}

impl Reply {
    pub fn headers(&self, name: &str) -> Vec<&str> {
        self.headers.iter().filter(|(it, _)| it == name).map(|(_, value)| &**value).collect()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers(name).first().copied()
    }

    pub fn text(&self) -> &str {
        str::from_utf8(&self.body).unwrap()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        assert_eq!(self.status, 200, "{}", self.text());
        serde_json::from_slice(&self.body).unwrap()
    }

    /// The sample with this name and these labels, in a reply from `/metrics`.
    pub fn metric(&self, series: &str) -> f64 {
        let value = self.text().lines().find_map(|it| it.strip_prefix(series)?.strip_prefix(' '));
        value.unwrap_or_else(|| panic!("no {series} in\n{}", self.text())).parse().unwrap()
    }

    pub fn gunzipped(&self) -> Vec<u8> {
        assert_eq!(self.header("content-encoding"), Some("gzip"));
        let mut plain = Vec::new();
        flate2::read::GzDecoder::new(&*self.body).read_to_end(&mut plain).unwrap();
        plain
    }

    #[track_caller]
    pub fn assert_refused(&self, status: u16, cause: &str) {
        assert_eq!(self.status, status, "{}", self.text());
        assert!(self.text().contains(cause), "{}", self.text());
        assert_eq!(self.header("cache-control"), Some("no-store"));
    }
}

pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}
