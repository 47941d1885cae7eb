//! Where tables are: the flags that name folders, and the catalog that is made of them.

mod lister;
pub mod places;
mod remote;
mod tables;

use std::path::PathBuf;

use clap::builder::{PathBufValueParser, TypedValueParser};

pub use self::{
    lister::{Added, Kind, Lister},
    places::{Place, places},
    remote::RemoteArgs,
    tables::{TableArgs, data_folder},
};

/// The parser for a flag whose folder cannot be remote.
pub fn local_folder() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().try_map(places::local)
}
