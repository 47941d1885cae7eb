//! The sockets we listen on: those that systemd passes, or else the one that `--bind` names.

use std::{
    fmt, fs, io,
    net::{SocketAddr, ToSocketAddrs},
    os::unix::{fs::FileTypeExt, net::UnixStream},
    path::{Path, PathBuf},
    str::FromStr,
};

use anyhow::Context;
use listenfd::ListenFd;
use socket2::{SockAddr, Socket, Type};

/// The kernel lowers this to `net.core.somaxconn`.
pub const BACKLOG: i32 = 4096;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    Tcp(SocketAddr),
    Unix(PathBuf),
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
    /// Where it really listens, also after binding to port 0.
    pub address: Address,
}

/// Opens at least one listener. Call it before starting any thread: it edits the environment.
pub fn open(bind: &Address) -> anyhow::Result<Vec<Listener>> {
    let mut passed = ListenFd::from_env();
    if passed.len() == 0 {
        let listener = listen(bind).and_then(Listener::new);
        return Ok(vec![listener.with_context(|| format!("cannot listen on {bind}"))?]);
    }
    let listeners = (0..passed.len()).map(|index| Listener::new(inherit(&mut passed, index)?));
    listeners.collect::<io::Result<_>>().context("cannot use the socket that systemd passed")
}

impl Listener {
    fn new(socket: Socket) -> io::Result<Listener> {
        socket.set_nonblocking(true)?;
        let local = socket.local_addr()?;
        let address = match local.as_socket() {
            Some(address) => {
                // Accepted sockets inherit it, which saves a system call for each.
                socket.set_tcp_nodelay(true)?;
                Address::Tcp(address)
            }
            None => Address::Unix(local.as_pathname().unwrap_or(Path::new("(abstract)")).into()),
        };
        Ok(Listener { socket, address })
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
            remove_if_abandoned(path)?;
            SockAddr::unix(path)?
        }
    };
    let socket = Socket::new(address.domain(), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    socket.bind(&address)?;
    socket.listen(BACKLOG)?;
    Ok(socket)
}

/// Removes a socket file that nobody listens on. Anything else stays, and `bind` reports it.
fn remove_if_abandoned(path: &Path) -> io::Result<()> {
    let abandoned = fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket())
        && UnixStream::connect(path).is_err_and(|e| e.kind() == io::ErrorKind::ConnectionRefused);
    if abandoned { fs::remove_file(path) } else { Ok(()) }
}
