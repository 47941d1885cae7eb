//! Starts the binary.

use std::{
    ffi::OsStr,
    io::{BufRead, BufReader, Write},
    net::TcpStream,
    process::{Child, Command, Stdio},
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};
pub use syzring_fixtures::{copy_tables, folder_with, generated_tables, official_tables};

use crate::client::{Client, Reply};

pub const BINARY: &str = env!("CARGO_BIN_EXE_syzring");

/// Only a test that is going to fail waits this long.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// White wins with Qd5, and mates on the ninth ply.
pub const QUEEN: &str = "8/8/8/8/8/4k3/8/5K1Q w - - 0 1";
pub const ROOK: &str = "8/8/8/8/8/4k3/8/5K1R w - - 0 1";
pub const PAWN: &str = "8/8/8/8/8/4k3/P7/5K2 w - - 0 1";
pub const FOUR_PIECES: &str = "r7/8/8/8/8/4k3/8/5KQ1 b - - 0 1";
/// Only Ke5 draws.
pub const ONE_DRAW: &str = "8/8/4k3/8/8/4K3/4P3/8 b - - 0 1";
/// White wins by promoting, and loses the pawn after any other move.
pub const PROMOTION: &str = "8/4P3/5k2/8/8/8/8/K7 w - - 0 1";
pub const CASTLING: &str = "4k3/8/8/8/8/8/8/4K2R w K - 0 1";

pub fn probe_path(fen: &str) -> String {
    format!("/standard?fen={}", form_urlencoded::byte_serialize(fen.as_bytes()).collect::<String>())
}

/// `program`, in surroundings where a plain `syzring` finds the generated tables and no settings.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command
        .env("XDG_DATA_HOME", syzring_fixtures::data_home())
        .env("SYZRING_CONFIG", "")
        .env_remove("RUST_LOG")
        .stdin(Stdio::null());
    // No folder can be made here, so no test sees the checksum files of another.
    command.env("XDG_CACHE_HOME", "/dev/null");
    command
}

/// The server on any free port.
pub fn serve() -> Command {
    let mut command = command(BINARY);
    command.args(["--bind", "127.0.0.1:0", "--threads", "2"]);
    command
}

pub fn connect(address: &str) -> Client<TcpStream> {
    let stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    Client::new(stream)
}

/// Waits for a state that the server must reach. It is not for trying a scenario until it passes.
#[track_caller]
pub fn eventually(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "waited in vain");
        thread::sleep(start.elapsed().clamp(Duration::from_millis(1), Duration::from_millis(50)));
    }
}

#[derive(Debug)]
pub struct Finished {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// Runs a command to its end. `input` must fit in a pipe.
pub fn finish(command: &mut Command, input: &[u8]) -> Finished {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    // A command that refuses its arguments never reads.
    let _ = child.stdin.take().unwrap().write_all(input);
    let output = child.wait_with_output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    assert!(!stderr.contains("panicked"), "{stderr}");
    Finished { code: output.status.code(), stdout, stderr }
}

/// A running server, which ends when this is dropped.
pub struct Server {
    child: Child,
    lines: mpsc::Receiver<String>,
    /// The lines that have been waited for, and all before them.
    pub log: String,
    /// As in `127.0.0.1:9000` or `unix:/run/socket`.
    pub address: String,
}

impl Server {
    pub fn with_flags(flags: &[&str]) -> Server {
        Server::start(serve().args(flags))
    }

    /// With one worker, every request competes with every other for the same thread.
    pub fn on_one_worker(flags: &[&str]) -> Server {
        Server::start(command(BINARY).args(["--bind=127.0.0.1:0", "--threads=1"]).args(flags))
    }

    pub fn start(command: &mut Command) -> Server {
        Server::start_with_room_for(100_000, command)
    }

    /// Once so many lines of its log have not been waited for, its standard error is not read.
    pub fn start_with_room_for(lines: usize, command: &mut Command) -> Server {
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        let stderr = BufReader::new(child.stderr.take().unwrap());
        let (sender, lines) = mpsc::sync_channel(lines);
        thread::spawn(move || {
            stderr.lines().map_while(Result::ok).try_for_each(|l| sender.send(l))
        });
        let mut server = Server { child, lines, log: String::new(), address: String::new() };
        server.address = server.wait_for("listening on ").trim_start_matches("http://").to_owned();
        server
    }

    /// Waits for the next line of the log that has `text`, and returns what follows that.
    pub fn wait_for(&mut self, text: &str) -> String {
        while let Ok(line) = self.lines.recv_timeout(PATIENCE) {
            self.log += &format!("{line}\n");
            if let Some((_, rest)) = line.split_once(text) {
                return rest.to_owned();
            }
        }
        panic!("no {text:?} in the log:\n{}", self.log);
    }

    pub fn connect(&self) -> Client<TcpStream> {
        connect(&self.address)
    }

    pub fn get(&self, path: &str) -> Reply {
        self.connect().request("GET", path, &[], b"")
    }

    pub fn probe(&self, fen: &str) -> Reply {
        self.probe_with(fen, &[])
    }

    pub fn probe_with(&self, fen: &str, headers: &[&str]) -> Reply {
        self.connect().request("GET", &probe_path(fen), headers, b"")
    }

    pub fn post(&self, path: &str, body: impl AsRef<[u8]>) -> Reply {
        self.connect().request("POST", path, &[], body.as_ref())
    }

    pub fn signal(&self, signal: Signal) {
        let pid = Pid::from_child(&self.child);
        kill_process(pid, signal).unwrap();
        // The other threads run on until the one that got the signal has had a processor.
        if signal == Signal::STOP {
            waitpid(Some(pid), WaitOptions::UNTRACED).unwrap();
        }
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// Waits for the server to end by itself. Then `log` is complete.
    pub fn exit_code(&mut self) -> Option<i32> {
        loop {
            match self.lines.recv_timeout(PATIENCE) {
                Ok(line) => self.log += &format!("{line}\n"),
                Err(RecvTimeoutError::Disconnected) => return self.child.wait().unwrap().code(),
                Err(RecvTimeoutError::Timeout) => panic!("still running:\n{}", self.log),
            }
        }
    }

    pub fn metric(&self, series: &str) -> f64 {
        self.get("/metrics").metric(series)
    }

    /// How many connections the server has closed for this reason.
    pub fn closed(&self, reason: &str) -> f64 {
        self.metric(&format!("syzring_connections_closed_total{{reason=\"{reason}\"}}"))
    }

    pub fn process_id(&self) -> u32 {
        self.child.id()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        let log = self.lines.iter().fold(self.log.clone(), |log, line| log + &line + "\n");
        assert!(thread::panicking() || !log.contains("panicked"), "{log}");
    }
}
