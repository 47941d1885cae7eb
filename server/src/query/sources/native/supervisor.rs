//! The thread that keeps one helper running, feeds it lookups and hands back its answers.

use std::{
    collections::HashMap,
    convert::Infallible,
    os::{
        fd::OwnedFd,
        unix::{net, process::CommandExt},
    },
    path::PathBuf,
    pin::pin,
    process::{Child, Command},
    sync, thread,
    time::Duration,
};

use anyhow::{Context, anyhow, bail, ensure};
use futures_util::future::{Either, select};
use shakmaty::fen::Fen;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    net::UnixStream,
    runtime,
    sync::{mpsc, oneshot},
    time,
};

use super::Library;

/// Enough to keep the helper's threads busy. The rest stay in the queue, where they survive the
/// helper's death and are skipped if their client has left.
const MAX_IN_HAND: usize = 32;
/// So that a helper that dies at every start does not take a whole core.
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
                    report.take().map(|report| report.send(Ok(())));
                    let Err(error) = helper.serve(&mut queue).await;
                    error
                }
                Err(error) => {
                    if let Some(report) = report {
                        let _ = report.send(Err(error));
                        return;
                    }
                    // These would otherwise wait until somebody repairs the folder.
                    while queue.try_recv().is_ok() {}
                    error
                }
            };
            if !queue.is_closed() {
                tracing::error!("--{name}: {error:#}; starting it again");
                time::sleep(RESTART_PAUSE).await;
            }
            // With nothing to do, a helper that cannot start would only fill the log.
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
    in_hand: HashMap<u64, Lookup>,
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

        let mut helper = Helper { process, lines, in_hand: HashMap::new(), next_id: 0 };
        let Ok(Some(tables)) = helper.lines.next_line().await else {
            return Err(helper.obituary().context("a file there is damaged, or is not a table"));
        };
        ensure!(tables != "0", "there are none");
        tracing::info!("{tables} {} tables", library.name());
        Ok(helper)
    }

    async fn serve(&mut self, queue: &mut mpsc::Receiver<Lookup>) -> anyhow::Result<Infallible> {
        loop {
            let event = if self.in_hand.len() < MAX_IN_HAND {
                match select(pin!(self.lines.next_line()), pin!(queue.recv())).await {
                    Either::Left((line, _)) => Either::Left(line),
                    Either::Right((lookup, _)) => Either::Right(lookup),
                }
            } else {
                Either::Left(self.lines.next_line().await)
            };
            match event {
                Either::Left(Ok(Some(line))) => self.deliver(&line)?,
                Either::Left(_) => return Err(self.obituary()),
                Either::Right(Some(lookup)) if lookup.reply.is_closed() => {}
                Either::Right(Some(lookup)) => self.hand_over(lookup).await,
                Either::Right(None) => bail!("the server has stopped"),
            }
        }
    }

    async fn hand_over(&mut self, lookup: Lookup) {
        let line = format!("{} {}\n", self.next_id, lookup.fen);
        self.in_hand.insert(self.next_id, lookup);
        self.next_id += 1;
        // If the helper has died, the next read says so.
        let _ = self.lines.get_mut().write_all(line.as_bytes()).await;
    }

    fn deliver(&mut self, line: &str) -> anyhow::Result<()> {
        let (id, distance) = match line.split_once(' ') {
            Some((id, distance)) => (id, Some(distance.parse()?)),
            None => (line, None),
        };
        let lookup = self.in_hand.remove(&id.parse()?).context("the helper answered unasked")?;
        let _ = lookup.reply.send(distance);
        Ok(())
    }

    /// Says how a helper that has hung up ended, and what it had in hand for longest.
    fn obituary(&mut self) -> anyhow::Error {
        let oldest = self.in_hand.iter().min_by_key(|(id, _)| **id);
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
