//! The flags that say where tables are, and the folder that is served when none does.

use std::{env, fmt, path::PathBuf};

use anyhow::Context;
use syzring_engine::Variant;

use super::{
    location::{Location, locations},
    remote::RemoteArgs,
};

/// What a folder is named for.
#[derive(Clone, Copy)]
pub enum Kind {
    Tables(Variant),
    Prefixes,
    Checksums,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Kind::Tables(variant) => write!(f, "{variant} table"),
            Kind::Prefixes => f.write_str("prefix"),
            Kind::Checksums => f.write_str("checksum"),
        }
    }
}

#[allow(rustdoc::bare_urls, reason = "the comments are the text of --help")]
#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Tables")]
pub struct TableArgs {
    /// A folder of tables for standard chess, or a list as in a:b. Repeatable
    ///
    /// Each folder of these flags may also be on a mirror, as in https://HOST/PATH, or in a bucket, as
    /// in s3://BUCKET/PREFIX. Ask a mirror's owner first.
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

    /// The folder that `syzring place` has filled, on a faster disk than the tables. Repeatable
    ///
    /// There KRvK.rtbw.prefix holds the first bytes of KRvK.rtbw, any number of them, and
    /// KRvK.rtbw.crc its checksums. The server follows changes to a local folder by itself.
    #[arg(long, visible_alias = "hot-prefix", value_name = "DIR")]
    pub flash: Vec<PathBuf>,

    /// A folder of checksum files from `syzring seal`, best on a fast disk. Repeatable
    ///
    /// A table must match its file here. Those in the other folders are found without this flag, and
    /// syzring makes any that are missing, in $XDG_CACHE_HOME/syzring or ~/.cache/syzring.
    #[arg(long, value_name = "DIR")]
    pub checksums: Vec<PathBuf>,

    /// Check no table, so that a damaged one can give wrong answers
    ///
    /// This is for storage that checks reads itself, when the tables have been verified.
    #[arg(long, conflicts_with = "checksums")]
    pub trust: bool,

    #[command(flatten)]
    pub remote: RemoteArgs,

    /// Set when another source of distances is given, which is reason enough to run.
    #[arg(skip)]
    pub may_be_none: bool,
}

impl TableArgs {
    /// The variants for which a folder is named.
    fn variants(&self) -> impl Iterator<Item = (Variant, &[PathBuf])> {
        let flags = [
            (Variant::Standard, self.standard.as_slice()),
            (Variant::Atomic, &self.atomic),
            (Variant::Antichess, &self.antichess),
        ];
        flags.into_iter().filter(|(_, lists)| !lists.is_empty())
    }

    /// The variant that was `chosen`, or else the first that has a folder.
    pub fn variant_or(&self, chosen: Option<Variant>) -> Variant {
        chosen.or(self.variants().next().map(|(first, _)| first)).unwrap_or(Variant::Standard)
    }

    /// Whether the data folder is served, because no folder and no other source was named.
    pub fn are_default(&self) -> bool {
        self.variants().next().is_none() && !self.may_be_none
    }

    /// Every folder that is named, in the order in which a catalog takes them.
    pub(crate) fn folders(&self) -> Vec<(Kind, Location)> {
        let tables = self.variants().map(|(variant, lists)| (Kind::Tables(variant), lists));
        let companions = [(Kind::Prefixes, &*self.flash), (Kind::Checksums, &self.checksums)];
        let split = |(kind, lists)| locations(lists).map(move |location| (kind, location));
        tables.chain(companions).flat_map(split).collect()
    }

    /// Every folder on this machine that tables are served from.
    pub(crate) fn local_table_folders(&self) -> anyhow::Result<Vec<PathBuf>> {
        let named = self.folders().into_iter().filter_map(|folder| match folder {
            (Kind::Tables(_), Location::Local(path)) => Some(Ok(path)),
            _ => None,
        });
        named.chain(self.are_default().then(data_folder)).collect()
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
