//! An HTTP/2 client that takes no more of a reply than the test tells it to.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use crate::harness::{PATIENCE, Server};

const DATA: u8 = 0;
const HEADERS: u8 = 1;
const SETTINGS: u8 = 4;
const PING: u8 = 6;
const WINDOW_UPDATE: u8 = 8;

const END_STREAM: u8 = 1;
const END_HEADERS: u8 = 4;

pub struct Http2 {
    socket: TcpStream,
    next_stream: u32,
}

impl Http2 {
    /// Each stream's window starts at 0, so that only the heads of replies come unasked.
    pub fn connect(server: &Server) -> Http2 {
        let mut socket = TcpStream::connect(&server.address).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.set_nodelay(true).unwrap();
        socket.write_all(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n").unwrap();
        let mut client = Http2 { socket, next_stream: 1 };
        client.send(SETTINGS, 0, 0, &[0, 4, 0, 0, 0, 0]);
        client.send(WINDOW_UPDATE, 0, 0, &(1_u32 << 30).to_be_bytes());
        client
    }

    /// Sends a request's head, and returns its stream. Only a POST is left open for a body.
    pub fn ask(&mut self, method: &str, path: &str) -> u32 {
        let mut block = Vec::new();
        for text in [[":method", method], [":scheme", "http"], [":path", path]] {
            block.push(0);
            for text in text {
                assert!(text.len() < 127, "a longer length takes more bytes");
                block.push(text.len() as u8);
                block.extend(text.bytes());
            }
        }
        let stream = self.next_stream;
        self.next_stream += 2;
        let end = if method == "POST" { 0 } else { END_STREAM };
        self.send(HEADERS, END_HEADERS | end, stream, &block);
        stream
    }

    pub fn send_body(&mut self, stream: u32, body: &str) {
        self.send(DATA, END_STREAM, stream, body.as_bytes());
    }

    /// Waits for the heads of so many replies. Returns false if the server hangs up first.
    pub fn heads(&mut self, count: usize) -> bool {
        (0..count).all(|_| self.receive(HEADERS).is_some())
    }

    /// Opens a stream's window, and returns the body of its reply.
    pub fn body(&mut self, stream: u32) -> Vec<u8> {
        self.send(WINDOW_UPDATE, 0, stream, &(1_u32 << 30).to_be_bytes());
        self.next_body()
    }

    /// Lets every reply come in full.
    pub fn open_windows(&mut self) {
        self.send(SETTINGS, 0, 0, &[0, 4, 0x40, 0, 0, 0]);
    }

    /// The data of all streams, up to the end of any one.
    pub fn next_body(&mut self) -> Vec<u8> {
        let mut body = Vec::new();
        loop {
            let (flags, data) = self.receive(DATA).expect("the server hung up");
            body.extend(data);
            if flags & END_STREAM != 0 {
                return body;
            }
        }
    }

    /// If it is, the server has also read all that was sent before.
    pub fn is_open(&mut self) -> bool {
        self.send(PING, 0, 0, &[0; 8]);
        self.receive(PING).is_some()
    }

    fn send(&mut self, kind: u8, flags: u8, stream: u32, payload: &[u8]) {
        let len = (payload.len() as u32).to_be_bytes();
        let frame = [&len[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat();
        // If the server has hung up, the next read says so.
        let _ = self.socket.write_all(&frame);
    }

    /// The flags and the payload of the next frame of this kind.
    fn receive(&mut self, kind: u8) -> Option<(u8, Vec<u8>)> {
        loop {
            let mut head = [0; 9];
            self.socket.read_exact(&mut head).ok()?;
            let mut payload = vec![0; u32::from_be_bytes([0, head[0], head[1], head[2]]) as usize];
            self.socket.read_exact(&mut payload).ok()?;
            if head[3] == kind {
                return Some((head[4], payload));
            }
        }
    }
}
