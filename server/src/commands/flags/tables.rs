//! The flags that say where tables are, and the folder that is served when none does.

use std::{
    env,
    path::{Path, PathBuf},
};

use anyhow::Context;
use syzring_engine::{Catalog, Scan, Variant, internals::generate};

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Tables")]
pub struct TableArgs {
    /// A folder of tables for standard chess, or a list as in a:b. Repeatable
    ///
    /// Subfolders and symbolic links are followed. Of two tables with one name, the later is used.
    #[arg(long, value_name = "DIR")]
    standard: Vec<PathBuf>,

    /// Likewise for atomic chess
    #[arg(long, value_name = "DIR")]
    atomic: Vec<PathBuf>,

    /// Likewise for antichess
    #[arg(long, value_name = "DIR")]
    antichess: Vec<PathBuf>,

    /// A folder of prefix files, on a faster disk than the tables. Repeatable
    ///
    /// KRvK.rtbw.prefix holds the first bytes of KRvK.rtbw, any number of them. If it covers the
    /// table's index, a lookup reads the slow disk only once.
    #[arg(long, value_name = "DIR")]
    pub hot_prefix: Vec<PathBuf>,

    /// A folder of checksum files from `syzring seal`, best on a fast disk. Repeatable
    ///
    /// Every byte of a table that has one is verified each time it comes from the kernel.
    #[arg(long, value_name = "DIR")]
    pub checksums: Vec<PathBuf>,

    /// Set when another source of distances is given, which is reason enough to run.
    #[arg(skip)]
    pub may_be_none: bool,
}

impl TableArgs {
    /// The variants for which a folder is named.
    pub fn variants(&self) -> impl Iterator<Item = (Variant, &[PathBuf])> {
        let flags = [
            (Variant::Standard, self.standard.as_slice()),
            (Variant::Atomic, &self.atomic),
            (Variant::Antichess, &self.antichess),
        ];
        flags.into_iter().filter(|(_, lists)| !lists.is_empty())
    }

    /// Whether the data folder is served, because no folder and no other source was named.
    pub fn are_default(&self) -> bool {
        self.variants().next().is_none() && !self.may_be_none
    }

    /// Every folder that tables are served from.
    pub fn table_folders(&self) -> anyhow::Result<Vec<PathBuf>> {
        let named = self.variants().flat_map(|(_, lists)| folders(lists)).map(Ok);
        named.chain(self.are_default().then(data_folder)).collect()
    }

    /// Lists the tables, and logs what was found and what is wrong with it.
    pub fn catalog(&self) -> anyhow::Result<Catalog> {
        let mut catalog = Catalog::new();
        if self.are_default() {
            add_data_folder(&mut catalog)?;
        }
        for (variant, lists) in self.variants() {
            for folder in folders(lists) {
                let scan = catalog.add_folder(variant, &folder)?;
                log_scan(&folder, &format!("{variant} table"), &scan);
            }
        }
        for folder in folders(&self.hot_prefix) {
            log_scan(&folder, "prefix", &catalog.add_prefix_folder(&folder)?);
        }
        for folder in folders(&self.checksums) {
            log_scan(&folder, "checksum", &catalog.add_checksum_folder(&folder)?);
        }
        if !self.checksums.is_empty() {
            warn_of_unsealed(&catalog);
        }
        for gap in catalog.gaps() {
            tracing::warn!("{gap}");
        }
        Ok(catalog)
    }
}

/// Where the standard tables of a plain `syzring` are kept.
pub fn data_folder() -> anyhow::Result<PathBuf> {
    // The XDG specification has relative paths ignored.
    let configured = env::var_os("XDG_DATA_HOME").map(PathBuf::from).filter(|p| p.is_absolute());
    let base = configured.or_else(|| Some(env::home_dir()?.join(".local/share")));
    let base = base.context("there is no home folder; set XDG_DATA_HOME or use --standard DIR")?;
    Ok(base.join("syzring/standard"))
}

fn add_data_folder(catalog: &mut Catalog) -> anyhow::Result<()> {
    let folder = data_folder()?;
    let generated = generate::three_piece_tables(&folder)
        .context("no --standard DIR was given, and the 3-piece tables cannot be generated")?;
    if generated > 0 {
        tracing::info!("generated the 3-piece tables");
    }
    log_scan(&folder, "standard table", &catalog.add_folder(Variant::Standard, &folder)?);
    tracing::info!("to add tables, put .rtbw and .rtbz files there, or use --standard DIR");
    Ok(())
}

/// Splits lists such as `a:b`, as chess engines take them. A path that exists is left whole, even
/// if it has a colon in its name.
pub fn folders(lists: &[PathBuf]) -> impl Iterator<Item = PathBuf> {
    lists.iter().flat_map(|list| {
        let parts: Vec<_> = env::split_paths(list).filter(|part| part != Path::new("")).collect();
        if list.exists() || parts.is_empty() { vec![list.clone()] } else { parts }
    })
}

fn warn_of_unsealed(catalog: &Catalog) {
    let names = catalog.unsealed();
    if !names.is_empty() {
        let names = abridged(&names);
        tracing::warn!("no checksum file, so served unverified: {names}. See `syzring seal`");
    }
}

/// The first few of a list that may hold thousands.
pub fn abridged(items: &[impl ToString]) -> String {
    let shown: Vec<_> = items.iter().take(6).map(ToString::to_string).collect();
    match items.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

fn log_scan(folder: &Path, kind: &str, scan: &Scan) {
    let plural = if scan.files == 1 { "" } else { "s" };
    tracing::info!("{} {kind} file{plural} in {}", scan.files, folder.display());
    for problem in &scan.rejected {
        tracing::warn!("{problem}");
    }
}
