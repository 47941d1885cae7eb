//! The flags of `syzring download`.

use std::{ffi::OsStr, num::NonZeroU64, path::PathBuf};

use bytesize::ByteSize;
use clap::{ArgGroup, error::ErrorKind};
use syzring_engine::{Metric, TableName, Variant};
use syzring_positions::variant_named;
use syzring_remote::Address;
use syzring_syzygy::table::Material;

use crate::{
    demand::TrafficArgs,
    folders::{Location, Unquoted, data_folder, local_folder, locations},
    jobs::JobArgs,
    names,
    sha256::Sha256Args,
    units,
};

#[allow(rustdoc::bare_urls, reason = "the comments are the text of --help")]
#[derive(clap::Args)]
#[group(skip)]
#[command(group = ArgGroup::new("what").args(["pieces", "endgames", "budget"]).required(true).multiple(true))]
#[command(group = ArgGroup::new("named").args(["pieces", "endgames"]).multiple(true))]
#[command(mut_arg("traffic", |flag| flag.requires("budget")))]
pub struct Args {
    /// Endgames such as KRPvKR, each with all that it can become
    #[arg(value_name = "ENDGAME", value_parser = names::endgame)]
    endgames: Vec<Material>,

    /// All endgames of up to N pieces. In standard chess 5 take 0.9 GiB, 6 take 150 GiB, and 7 take 17 TiB
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(3..=7))]
    pieces: Option<u8>,

    /// standard, atomic or antichess
    #[arg(long, value_parser = variant_named, default_value = "standard")]
    pub(super) variant: Variant,

    /// Take only the endgames that are named, or that have exactly --pieces
    ///
    /// A position is then unknown if it needs a capture or a promotion whose table is missing.
    #[arg(long, requires = "named")]
    no_dependencies: bool,

    /// Let the tables in the folder take at most this much, with those that are already there
    ///
    /// It goes to those that answer the most requests for each byte. Nothing is deleted. Endgames and
    /// --pieces limit the choice. A replacement needs room beyond the budget, since a damaged table
    /// stays until its replacement is verified.
    #[arg(long, value_name = "SIZE", value_parser = units::size)]
    pub(super) budget: Option<ByteSize>,

    #[command(flatten)]
    pub(super) demand: TrafficArgs,

    /// Where the tables go [default: the folder that a plain `syzring` serves, or one beside it
    /// that is named after the variant]
    #[arg(long, value_name = "DIR", value_parser = Unquoted(local_folder))]
    pub(super) out: Option<PathBuf>,

    /// Also look here for the checksum file by which a damaged table is mended. Repeatable
    #[arg(long, aliases = ["hot-prefix", "checksums"], value_name = "DIR")]
    flash: Vec<PathBuf>,

    /// The address of a folder that has the tables, itself or in subfolders
    /// [default: https://tablebase.lichess.ovh/tables/VARIANT]
    ///
    /// A password goes into the variable SYZRING_LOGINS, as `https://USER:PASSWORD@HOST`.
    #[arg(long, value_name = "URL", value_parser = Unquoted(mirror))]
    mirror: Option<Address>,

    /// Receive at most this much a second, in all jobs together
    #[arg(long, value_name = "SIZE", value_parser = units::rate)]
    pub(super) limit_rate: Option<NonZeroU64>,

    /// Leave out the DTZ tables, about half of the size. Positions then have a result, but no distance
    #[arg(long)]
    pub(super) wdl_only: bool,

    /// Take the DTZ tables of up to 6 pieces from 3-4-5-dtz-nr and 6-dtz-nr, which are not rounded
    #[arg(long, conflicts_with = "wdl_only")]
    pub(super) unrounded: bool,

    #[command(flatten)]
    pub(super) sha256: Sha256Args,

    /// How often in a row a transfer may fail. The pauses double from 0.25 s to a minute
    #[arg(long, value_name = "N", default_value_t = 8)]
    pub(super) retries: u32,

    /// Give the files and their sizes, and write nothing
    #[arg(long)]
    pub(super) dry_run: bool,

    #[command(flatten)]
    pub(super) jobs: JobArgs,
}

impl Args {
    /// Ends the program if the flags ask for tables that the variant does not have.
    pub(super) fn check_variant(&self) {
        let Args { variant, .. } = *self;
        let most = variant.max_pieces();
        let problem = if let Some(bad) =
            self.endgames.iter().find(|it| !names::exists(variant, **it))
        {
            format!("{bad} has no {variant} table: expected up to {most} pieces, such as KRPvKR")
        } else if self.pieces.is_some_and(|pieces| usize::from(pieces) > most) {
            format!("--pieces: {variant} tables have at most {most} pieces")
        } else if self.unrounded && variant != Variant::Standard {
            "--unrounded: only standard tables are published without rounding".to_owned()
        } else {
            return;
        };
        clap::Error::raw(ErrorKind::ValueValidation, problem + "\n").exit()
    }

    /// The tables that the flags ask for, or from which a budget may choose.
    pub(super) fn tables(&self) -> Vec<TableName> {
        let every = self.endgames.is_empty().then_some(self.variant.max_pieces());
        let pieces = self.pieces.map(usize::from).or(every);
        let mut endgames = self.endgames.clone();
        endgames.extend(pieces.into_iter().flat_map(|it| names::with_pieces(self.variant, it)));
        names::tables(self.variant, endgames, !self.no_dependencies, self.metrics())
    }

    pub(super) fn names(&self, table: TableName) -> bool {
        self.endgames.iter().any(|endgame| endgame.normalized() == table.material)
    }

    pub(super) fn metrics(&self) -> &'static [Metric] {
        if self.wdl_only { &[Metric::Wdl] } else { &[Metric::Wdl, Metric::Dtz] }
    }

    pub(super) fn out(&self) -> anyhow::Result<PathBuf> {
        let default = || Ok(data_folder()?.with_file_name(self.variant.name()));
        self.out.clone().map_or_else(default, Ok)
    }

    /// The local ones. The server's flags, and so the settings, may also name lists and addresses.
    pub(super) fn flash(&self) -> Vec<PathBuf> {
        let local = Vec::from_iter(locations(&self.flash).filter_map(Location::local));
        // A mistyped folder costs whole tables in transfer, but a dead disk must not stop a repair.
        for folder in &local {
            if let Err(error) = folder.read_dir() {
                tracing::warn!("--flash: cannot read {}: {error}", folder.display());
            }
        }
        local
    }

    pub(super) fn mirror(&self) -> Address {
        self.mirror.clone().unwrap_or_else(|| default_mirror(self.variant))
    }
}

fn default_mirror(variant: Variant) -> Address {
    format!("https://tablebase.lichess.ovh/tables/{variant}").parse().expect("it is an address")
}

fn mirror(text: &OsStr) -> Result<Address, &'static str> {
    match text.to_string_lossy().parse::<Address>()? {
        address if address.is_bucket() => {
            Err("a bucket needs its http:// or https:// address here")
        }
        address => Ok(address),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_variant_has_its_folder_on_the_default_mirror() {
        let paths = Variant::ALL.iter().map(|&it| default_mirror(it).url().path().to_owned());
        let expected = ["/tables/standard", "/tables/atomic", "/tables/antichess"];
        assert_eq!(Vec::from_iter(paths), expected);
    }
}
