//! The thread that keeps one helper running, feeds it lookups and hands back its answers.

use std::{
    collections::HashMap,
    convert::Infallible,
    os::{
        fd::OwnedFd,
        unix::{net, process::CommandExt},
    },
    path::PathBuf,
    process::{Child, Command},
    sync, thread,
    time::Duration,
};

use anyhow::{Context, anyhow, bail, ensure};
use shakmaty::fen::Fen;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    net::UnixStream,
    runtime, select,
    sync::{mpsc, oneshot},
    time,
};

use super::library::Library;

/// How many lookups the helper is given at once, which is enough to keep its threads busy. The rest
/// stay in the queue, where they survive a crash and are skipped if their client has left.
const MAX_PENDING: usize = 32;
/// The pause before a restart, so that a helper that dies at every start does not take a whole
/// core.
const RESTART_PAUSE: Duration = Duration::from_millis(100);

pub struct Lookup {
    pub fen: Fen,
    /// Dropped if the lookup fails.
    pub reply: oneshot::Sender<Option<i32>>,
}

/// Returns once the first helper is ready. The thread ends when the queue has no sender.
pub fn start(
    library: Library,
    folders: Vec<PathBuf>,
    mut queue: mpsc::Receiver<Lookup>,
) -> anyhow::Result<()> {
    let name = library.name();
    let (report, started) = sync::mpsc::sync_channel(1);
    let mut report = Some(report);
    let supervise = async move {
        while !queue.is_closed() {
            let error = match Helper::start(library, &folders).await {
                Ok(mut helper) => {
                    if let Some(report) = report.take() {
                        let _ = report.send(Ok(()));
                    }
                    let Err(error) = helper.serve(&mut queue).await;
                    error
                }
                Err(error) => {
                    if let Some(report) = report {
                        let _ = report.send(Err(error));
                        return;
                    }
                    // Fail the queued lookups, which would otherwise wait until somebody repairs
                    // the folder.
                    while queue.try_recv().is_ok() {}
                    error
                }
            };
            if !queue.is_closed() {
                tracing::error!("--{name}: {error:#}; starting it again");
                time::sleep(RESTART_PAUSE).await;
            }
            // Restart only when there is a lookup, or a helper that cannot start would fill the
            // log.
            while queue.is_empty() && !queue.is_closed() {
                time::sleep(RESTART_PAUSE).await;
            }
        }
    };
    let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
    thread::Builder::new().name(name.to_owned()).spawn(move || runtime.block_on(supervise))?;
    started.recv()?
}

struct Helper {
    process: Child,
    lines: Lines<BufReader<UnixStream>>,
    /// The lookups that have been sent and not yet answered, by their IDs.
    pending: HashMap<u64, Lookup>,
    next_id: u64,
}

impl Helper {
    async fn start(library: Library, folders: &[PathBuf]) -> anyhow::Result<Helper> {
        let (ours, theirs) = net::UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let lines = BufReader::new(UnixStream::from_std(ours)?).lines();
        // This path is the running program, even after an upgrade has replaced its file.
        let process = Command::new("/proc/self/exe")
            .arg0("syzring")
            .args(["native-helper", library.name(), "--"])
            .args(folders)
            .stdin(OwnedFd::from(theirs))
            // The libraries print their complaints, which must not mix with a command's output.
            .stdout(std::io::stderr())
            .spawn()
            .context("cannot start the helper process")?;

        let mut helper = Helper { process, lines, pending: HashMap::new(), next_id: 0 };
        let Ok(Some(tables)) = helper.lines.next_line().await else {
            return Err(helper.exit_error().context("a file there is damaged, or is not a table"));
        };
        ensure!(tables != "0", "there are none");
        tracing::info!("{tables} {} tables", library.name());
        Ok(helper)
    }

    async fn serve(&mut self, queue: &mut mpsc::Receiver<Lookup>) -> anyhow::Result<Infallible> {
        loop {
            select! {
                biased;
                line = self.lines.next_line() => match line {
                    Ok(Some(line)) => self.deliver(&line)?,
                    _ => return Err(self.exit_error()),
                },
                lookup = queue.recv(), if self.pending.len() < MAX_PENDING => match lookup {
                    Some(lookup) if lookup.reply.is_closed() => {}
                    Some(lookup) => self.hand_over(lookup).await,
                    None => bail!("the server has stopped"),
                },
            }
        }
    }

    async fn hand_over(&mut self, lookup: Lookup) {
        let line = format!("{} {}\n", self.next_id, lookup.fen);
        self.pending.insert(self.next_id, lookup);
        self.next_id += 1;
        // If the helper has died, the next read says so.
        let _ = self.lines.get_mut().write_all(line.as_bytes()).await;
    }

    fn deliver(&mut self, line: &str) -> anyhow::Result<()> {
        let (id, distance) = match line.split_once(' ') {
            Some((id, distance)) => (id, Some(distance.parse()?)),
            None => (line, None),
        };
        let lookup = self.pending.remove(&id.parse()?).context("the helper answered unasked")?;
        let _ = lookup.reply.send(distance);
        Ok(())
    }

    /// Waits for a helper that has closed its socket. The error gives its exit status and its
    /// oldest pending lookup, which is the likeliest cause.
    fn exit_error(&mut self) -> anyhow::Error {
        let oldest = self.pending.iter().min_by_key(|(id, _)| **id);
        let task = oldest.map(|(_, lookup)| format!(" while looking up {}", lookup.fen));
        match self.process.wait() {
            Ok(status) => anyhow!("the helper ended ({status}){}", task.unwrap_or_default()),
            Err(error) => error.into(),
        }
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
