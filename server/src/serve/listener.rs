//! The sockets we listen on: those that systemd passes, or else those that the flags name.

use std::{
    fmt, fs, io,
    net::{SocketAddr, ToSocketAddrs},
    os::unix::{fs::FileTypeExt, net::UnixStream},
    path::{self, Path, PathBuf},
    str::FromStr,
};

use anyhow::{Context, ensure};
use listenfd::ListenFd;
use rustix::io::Errno;
use socket2::{SockAddr, Socket, Type};
use syzring_positions::permission::may_create_in;

use crate::http::Audience;

/// The kernel lowers this to `net.core.somaxconn`.
pub const BACKLOG: i32 = 4096;

/// How much the kernel takes beyond what it can send. It would otherwise take 4 MiB of a batch that
/// nobody reads, and would show a slow reader's progress only in steps of over 1 MiB.
const UNSENT_BYTES: u32 = 128 << 10;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    Tcp(SocketAddr),
    Unix(PathBuf),
}

impl Address {
    /// Whether listening on one of them keeps us from listening on the other.
    fn overlaps(&self, other: &Address) -> bool {
        let (one, other) = match (self, other) {
            (Address::Tcp(one), Address::Tcp(other)) => (one, other),
            (Address::Unix(one), Address::Unix(other)) => {
                return path::absolute(one).ok() == path::absolute(other).ok();
            }
            _ => return false,
        };
        // `[::]` takes IPv4 as well.
        let covers = |wide: &SocketAddr, narrow: &SocketAddr| {
            wide.ip().is_unspecified() && (wide.is_ipv6() || narrow.is_ipv4())
        };
        one.port() != 0
            && one.port() == other.port()
            && (one == other || covers(one, other) || covers(other, one))
    }
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Address, String> {
        const EXPECTED: &str = "expected HOST:PORT or unix:PATH";
        match text.strip_prefix("unix:") {
            Some("") => Err(EXPECTED.to_owned()),
            Some(path) => Ok(Address::Unix(path.into())),
            None => {
                let found =
                    text.to_socket_addrs().map_err(|error| format!("{error}; {EXPECTED}"))?;
                // More clients reach `localhost` over IPv4.
                let address = found.min_by_key(SocketAddr::is_ipv6);
                address.map(Address::Tcp).ok_or_else(|| EXPECTED.to_owned())
            }
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Address::Tcp(address) => write!(f, "http://{address}"),
            Address::Unix(path) => write!(f, "unix:{}", path.display()),
        }
    }
}

/// A listening socket that does not block.
pub struct Listener {
    pub socket: Socket,
    /// The address that the kernel reports, so a request for port 0 shows the port that was chosen.
    pub address: Address,
    pub audience: Audience,
}

/// Returns the public listeners, of which there is at least one, and the monitoring listeners.
///
/// Call it before starting any thread, because it removes systemd's variables from the environment.
pub fn open(
    bind: &Address,
    monitoring_bind: Option<&Address>,
) -> anyhow::Result<(Vec<Listener>, Vec<Listener>)> {
    let audience = if monitoring_bind.is_some() { Audience::Public } else { Audience::All };
    let mut sockets = ListenFd::from_env();
    let passed = (0..sockets.len())
        .map(|index| Listener::new(inherit(&mut sockets, index)?, audience))
        .collect::<io::Result<Vec<_>>>()
        .context("cannot use the socket that systemd passed")?;
    let (mut monitoring, mut public): (Vec<_>, Vec<_>) =
        passed.into_iter().partition(|it| Some(&it.address) == monitoring_bind);
    monitoring.iter_mut().for_each(|it| it.audience = Audience::Monitors);

    if public.is_empty() {
        if let Some(address) = monitoring_bind {
            check_apart(bind, address)?;
        }
        public.push(Listener::bind(bind, audience)?);
    }
    if let Some(address) = monitoring_bind
        && monitoring.is_empty()
    {
        monitoring.push(Listener::bind(address, Audience::Monitors)?);
    }
    Ok((public, monitoring))
}

/// Refuses two addresses that cannot both be listened on.
pub fn check_apart(bind: &Address, monitoring: &Address) -> anyhow::Result<()> {
    let apart = !monitoring.overlaps(bind);
    ensure!(apart, "--monitoring-bind {monitoring} overlaps --bind {bind}; change either");
    Ok(())
}

impl Listener {
    fn bind(address: &Address, audience: Audience) -> anyhow::Result<Listener> {
        let listener = listen(address).and_then(|socket| Listener::new(socket, audience));
        listener.with_context(|| format!("cannot listen on {address}"))
    }

    fn new(socket: Socket, audience: Audience) -> io::Result<Listener> {
        socket.set_nonblocking(true)?;
        let local = socket.local_addr()?;
        let address = match local.as_socket() {
            Some(address) => {
                // Accepted sockets inherit these options, which saves system calls for each.
                socket.set_tcp_nodelay(true)?;
                // Not every sandbox has this one, and nothing depends on it.
                let _ = socket.set_tcp_notsent_lowat(UNSENT_BYTES);
                Address::Tcp(address)
            }
            None => Address::Unix(local.as_pathname().unwrap_or(Path::new("(abstract)")).into()),
        };
        Ok(Listener { socket, address, audience })
    }
}

fn inherit(passed: &mut ListenFd, index: usize) -> io::Result<Socket> {
    let socket = match passed.take_tcp_listener(index) {
        Ok(tcp) => tcp.map(Socket::from),
        Err(_) => passed.take_unix_listener(index).ok().flatten().map(Socket::from),
    };
    match socket {
        Some(socket) if socket.is_listener()? => Ok(socket),
        _ => Err(io::Error::other("it is not listening; use ListenStream= and Accept=no")),
    }
}

fn listen(address: &Address) -> io::Result<Socket> {
    let address = match address {
        Address::Tcp(address) => SockAddr::from(*address),
        Address::Unix(path) => {
            if is_abandoned(path) {
                fs::remove_file(path)?;
            }
            SockAddr::unix(path)?
        }
    };
    let socket = bind(&address)?;
    socket.listen(BACKLOG)?;
    Ok(socket)
}

/// Fails where listening would, but creates no socket file and accepts no connection.
pub fn check_bind(address: &Address) -> io::Result<Socket> {
    let path = match address {
        Address::Tcp(address) => return bind(&SockAddr::from(*address)),
        Address::Unix(path) => path,
    };
    let socket = Socket::new(SockAddr::unix(path)?.domain(), Type::STREAM, None)?;
    match fs::symlink_metadata(path) {
        Ok(file) if !file.file_type().is_socket() => Err(io::ErrorKind::AlreadyExists.into()),
        Ok(_) if !is_abandoned(path) => Err(Errno::ADDRINUSE.into()),
        _ => may_create_in(path.parent().unwrap_or(path)).map(|()| socket),
    }
}

fn bind(address: &SockAddr) -> io::Result<Socket> {
    let socket = Socket::new(address.domain(), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    socket.bind(address)?;
    Ok(socket)
}

/// Whether `path` is a socket file that nobody listens on, as a killed server leaves behind. Only
/// such a file is safe to remove.
fn is_abandoned(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket())
        && UnixStream::connect(path).is_err_and(|e| e.kind() == io::ErrorKind::ConnectionRefused)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_overlap_if_one_covers_the_other() {
        for (one, other, overlap) in [
            ("127.0.0.1:1", "127.0.0.1:1", true),
            ("127.0.0.1:1", "127.0.0.1:2", false),
            ("127.0.0.1:1", "127.0.0.2:1", false),
            ("127.0.0.1:0", "127.0.0.1:0", false),
            ("0.0.0.0:1", "127.0.0.1:1", true),
            ("0.0.0.0:1", "[::1]:1", false),
            ("[::]:1", "127.0.0.1:1", true),
            ("unix:a", "unix:./a", true),
            ("unix:a", "unix:b", false),
        ] {
            let [one, other] = [one, other].map(|text| text.parse::<Address>().unwrap());
            assert_eq!([one.overlaps(&other), other.overlaps(&one)], [overlap; 2], "{one} {other}");
        }
    }
}
