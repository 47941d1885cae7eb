//! Runs the `syzring-bench` binary against mock servers on loopback and mock disks in a folder.

mod answers;
mod baseline;
mod experiment;
mod experiment_on_the_model;
mod head_travel;
mod in_memory;
mod model;
mod output;
mod rehearsal;
mod replay;
mod simulate;
mod study;
mod walks;

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    process::{Command, Output},
    sync::{Arc, Mutex},
    thread,
};

use tempfile::TempDir;

const BENCH: &str = env!("CARGO_BIN_EXE_syzring-bench");

/// A folder in which the binary runs.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn json(&self, name: &str) -> serde_json::Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    fn shell(&self, script: &str) {
        let status = Command::new("sh").args(["-ec", script]).current_dir(&self.0).status();
        assert!(status.unwrap().success(), "{script}");
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(BENCH);
        command.args(line.split_whitespace()).current_dir(&self.0).env("BENCH", BENCH);
        command
    }

    /// Runs a command that must succeed, and returns its standard output.
    fn succeed(&self, line: &str) -> String {
        let Output { status, stdout, stderr } = self.command(line).output().unwrap();
        assert!(status.success(), "{}", String::from_utf8_lossy(&stderr));
        String::from_utf8(stdout).unwrap()
    }

    /// Runs a command that must fail and name the cause, and returns its standard output.
    fn fail(&self, line: &str, cause: &str) -> String {
        let Output { status, stdout, stderr } = self.command(line).output().unwrap();
        let stderr = String::from_utf8_lossy(&stderr);
        assert!(matches!(status.code(), Some(1 | 2)) && stderr.contains(cause), "{stderr}");
        String::from_utf8(stdout).unwrap()
    }
}

/// Positions that differ in their move number, which counts from 0.
fn fens(count: usize) -> String {
    (0..count).map(|n| format!("r3k3/8/8/8/8/8/8/4K3 b q - 0 {n}\n")).collect()
}

/// An HTTP server that records the paths it is asked for.
struct Mock {
    url: String,
    paths: Arc<Mutex<Vec<String>>>,
}

impl Mock {
    /// `status` decides each reply from its path. With `None` the connection is closed instead.
    fn start(status: impl Fn(&str) -> Option<u16> + Send + Sync + 'static) -> Self {
        Self::with_bodies(move |path| Some((status(path)?, "{}".to_owned())))
    }

    /// Like [`Mock::start`], but `reply` gives the body too.
    fn with_bodies(reply: impl Fn(&str) -> Option<(u16, String)> + Send + Sync + 'static) -> Self {
        Self::with_headers(move |path| reply(path).map(|(status, body)| (status, "", body)))
    }

    /// Like [`Mock::with_bodies`], with lines for the head between the status and the body.
    fn with_headers(
        reply: impl Fn(&str) -> Option<(u16, &'static str, String)> + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let paths = Arc::new(Mutex::new(Vec::new()));
        let shared = (Arc::new(reply), Arc::clone(&paths));
        thread::spawn(move || {
            for stream in listener.incoming().map(Result::unwrap) {
                let (reply, paths) = shared.clone();
                thread::spawn(move || {
                    let mut lines = BufReader::new(&stream).lines().map_while(Result::ok);
                    while let Some(line) = lines.next() {
                        lines.find(String::is_empty);
                        let path = line.split(' ').nth(1).unwrap();
                        let (mut status, mut headers, mut body) = (200, "", String::new());
                        if !path.ends_with("/monitor") {
                            paths.lock().unwrap().push(path.to_owned());
                            let Some(decided) = reply(path) else { return };
                            (status, headers, body) = decided;
                        }
                        let head = format!(
                            "HTTP/1.1 {status} X\r\n{headers}content-length: {}",
                            body.len()
                        );
                        (&stream).write_all(format!("{head}\r\n\r\n{body}").as_bytes()).ok();
                    }
                });
            }
        });
        Self { url, paths }
    }

    fn paths(&self) -> Vec<String> {
        self.paths.lock().unwrap().clone()
    }
}
