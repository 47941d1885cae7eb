//! The tables that a mirror's index pages list, in whichever folders they are.

use std::{collections::HashMap, io::ErrorKind, num::NonZeroUsize};

use syzring_engine::{
    CatalogError, Network, NetworkConfig, TableName, internals::remote::pause_asked,
};

use super::{
    mirror::{Fault, Mirror},
    root::Root,
};
use crate::files::is_unrounded_folder;

/// Each table's path, by its name and by whether it lies in a folder of unrounded tables.
pub type Index = HashMap<(TableName, bool), String>;

/// Reads the pages when they are first needed.
pub struct Pages {
    connections: NonZeroUsize,
    /// It is made for the first try.
    network: Option<Network>,
    pub index: Option<Index>,
}

impl Pages {
    pub fn new(connections: NonZeroUsize) -> Pages {
        Pages { connections, network: None, index: None }
    }

    /// The index is empty if the mirror has no such pages. It is an error if they are out of reach,
    /// and each later call then makes one more try.
    pub fn read(&mut self, mirror: &Mirror, root: &Root) -> anyhow::Result<&Index> {
        let index = match (self.index.take(), &self.network) {
            (Some(index), _) => index,
            (None, Some(network)) => {
                mirror.with_retries(&root.address, 0, |_| list(network, mirror, root))?
            }
            (None, None) => {
                let mut config = NetworkConfig::default();
                let most = self.connections.get().try_into().unwrap_or(u32::MAX);
                config.connections = config.connections.min(most);
                let network = self.network.insert(Network::new(config)?);
                mirror
                    .with_retries(&root.address, mirror.retries, |_| list(network, mirror, root))?
            }
        };
        Ok(self.index.insert(index))
    }
}

fn list(network: &Network, mirror: &Mirror, root: &Root) -> Result<Index, Fault> {
    mirror.pause.wait().map_err(Fault::Permanent)?;
    let folder = match network.list(&root.text) {
        Ok(folder) => folder,
        Err(CatalogError::Unreadable { cause, .. })
            if cause.kind() == ErrorKind::HostUnreachable =>
        {
            mirror.pause.extend(pause_asked(&cause).unwrap_or_default());
            return Err(Fault::Transient(cause.into()));
        }
        Err(error) => {
            tracing::info!("the mirror has no index: {error}");
            return Ok(Index::new());
        }
    };
    let entry = |path: &str| {
        let mut steps = path.rsplit('/');
        let name = TableName::from_file_name(steps.next()?)?;
        Some(((name, steps.any(is_unrounded_folder)), path.to_owned()))
    };
    Ok(folder.paths().filter_map(entry).collect())
}

#[cfg(test)]
mod tests {
    use std::{
        io::{Read, Write},
        net::TcpListener,
        thread,
        time::Duration,
    };

    use super::*;

    #[test]
    fn a_long_pause_that_a_page_asks_for_holds_for_all_jobs() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let root = Root::parse(&format!("http://{}", listener.local_addr().unwrap())).unwrap();
        thread::spawn(move || {
            let (mut stream, _) = listener.accept().unwrap();
            let _ = stream.read(&mut [0; 4096]);
            stream.write_all(b"HTTP/1.1 429 X\r\nRetry-After: 3000\r\nContent-Length: 0\r\n\r\n")
        });
        let mirror = Mirror::new(0, None).unwrap();
        assert!(Pages::new(NonZeroUsize::MIN).read(&mirror, &root).is_err());
        assert!(mirror.pause.left() > Duration::from_secs(1000));
    }
}
