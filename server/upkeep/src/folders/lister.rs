//! From the folders that the flags name to a catalog, at the start and for each reload.

use std::{
    path::PathBuf,
    time::{Duration, SystemTime},
};

use anyhow::{Context, ensure};
use syzring_engine::{Catalog, DiskCache, Network, RemoteFolder, Scan, Variant};
use syzring_syzygy::table::generate;

use super::{
    location::Location,
    tables::{Kind, TableArgs, data_folder},
};

/// A folder that has been added to a catalog.
pub struct Added {
    /// As it may be shown.
    pub folder: String,
    pub scan: Scan,
    pub remote: Option<RemoteFolder>,
}

pub struct Lister {
    args: TableArgs,
    disk_cache: Option<DiskCache>,
    /// It is made for the first remote folder.
    network: Option<Network>,
    flash: Option<Flash>,
}

/// What it takes to list the local folders of `--flash` again, and no others.
struct Flash {
    folders: Vec<PathBuf>,
    /// Those, and all folders under them.
    watched: Vec<PathBuf>,
    without: Catalog,
    with: Catalog,
    listed_at: SystemTime,
}

/// A folder's date may lag behind the clock, and be as coarse as this.
const DATE_SLACK: Duration = Duration::from_secs(2);

impl Lister {
    pub fn new(args: &TableArgs, disk_cache: Option<DiskCache>) -> Lister {
        Lister { args: args.clone(), disk_cache, network: None, flash: None }
    }

    /// Lists the tables, and logs what was found and what is wrong with it.
    pub fn catalog(&mut self) -> anyhow::Result<Catalog> {
        let mut catalog = Catalog::new();
        let data_folder = self.args.are_default().then(prepare_data_folder).transpose()?;
        let mut folders = Vec::from_iter(data_folder.into_iter().chain(self.args.folders()));
        folders.sort_by_key(|folder| matches!(folder, (Kind::Prefixes, Location::Local(_))));
        let (mut flash, mut without, listed_at) = (Vec::new(), None, SystemTime::now());
        for (kind, location) in folders {
            if let (Kind::Prefixes, Location::Local(path)) = (kind, &location) {
                without.get_or_insert_with(|| catalog.clone());
                flash.push(path.clone());
            }
            let Added { folder, scan, .. } = self.add(&mut catalog, kind, &location)?;
            let plural = if scan.files == 1 { "" } else { "s" };
            tracing::info!("{} {kind} file{plural} in {folder}", scan.files);
            scan.rejected.iter().for_each(|problem| tracing::warn!("{problem}"));
        }
        if self.args.are_default() {
            tracing::info!("to add tables, put .rtbw and .rtbz files there, or use --standard DIR");
        }
        for gap in catalog.gaps() {
            tracing::warn!("{gap}");
        }
        self.flash = without.map(|without| Flash {
            watched: with_subfolders(&flash),
            folders: flash,
            without,
            with: catalog.clone(),
            listed_at,
        });
        Ok(catalog)
    }

    /// The last catalog with what is on flash now, if that has changed. A folder that cannot be listed
    /// changes nothing.
    pub fn follow_flash(&mut self) -> Option<Catalog> {
        let Flash { folders, watched, without, with, listed_at } = self.flash.as_mut()?;
        let mut dates = watched.iter().filter_map(|it| it.metadata().ok()?.modified().ok());
        dates.find(|&date| date >= *listed_at - DATE_SLACK)?;
        let (now, mut catalog) = (SystemTime::now(), without.clone());
        folders.iter().try_for_each(|folder| catalog.add_prefix_folder(folder).map(drop)).ok()?;
        (*listed_at, *watched) = (now, with_subfolders(folders));
        catalog.tables().ne(with.tables()).then(|| {
            *with = catalog.clone();
            catalog
        })
    }

    pub(crate) fn add(
        &mut self,
        to: &mut Catalog,
        kind: Kind,
        location: &Location,
    ) -> anyhow::Result<Added> {
        match location {
            Location::Local(path) => {
                // Chess engines on Windows take such lists.
                ensure!(
                    path.exists() || !path.as_os_str().as_encoded_bytes().contains(&b';'),
                    "there is no folder {}. In a list, put a colon between the folders, not a semicolon",
                    path.display()
                );
                let scan = match kind {
                    Kind::Tables(variant) => to.add_folder(variant, path),
                    Kind::Prefixes => to.add_prefix_folder(path),
                    Kind::Checksums => to.add_checksum_folder(path),
                };
                Ok(Added { folder: path.display().to_string(), scan: scan?, remote: None })
            }
            Location::Remote(address) => {
                let config = self.args.remote.network_config(self.disk_cache.clone());
                let network = match &self.network {
                    Some(network) => network,
                    None => self.network.insert(Network::new(config)?),
                };
                let listed = network.list(address)?;
                let scan = match kind {
                    Kind::Tables(variant) => to.add_remote_folder(variant, &listed)?,
                    Kind::Prefixes => to.add_remote_prefix_folder(&listed),
                    Kind::Checksums => to.add_remote_checksum_folder(&listed),
                };
                Ok(Added { folder: listed.address().to_owned(), scan, remote: Some(listed) })
            }
        }
    }
}

fn with_subfolders(folders: &[PathBuf]) -> Vec<PathBuf> {
    let (mut all, mut listed) = (folders.to_vec(), 0);
    while let Some(folder) = all.get(listed) {
        let entries = folder.read_dir().into_iter().flatten().flatten();
        all.extend(
            entries.filter(|it| it.file_type().is_ok_and(|it| it.is_dir())).map(|it| it.path()),
        );
        listed += 1;
    }
    all
}

fn prepare_data_folder() -> anyhow::Result<(Kind, Location)> {
    let folder = data_folder()?;
    let generated = generate::three_piece_tables(&folder)
        .context("no --standard DIR was given, and the 3-piece tables cannot be generated")?;
    if generated > 0 {
        tracing::info!("generated the 3-piece tables");
    }
    Ok((Kind::Tables(Variant::Standard), Location::Local(folder)))
}
