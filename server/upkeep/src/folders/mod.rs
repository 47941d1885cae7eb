//! Where tables are: the flags that name folders, and the catalog that is made of them.

mod lister;
pub mod location;
mod remote;
mod tables;
mod unquoted;

pub(crate) use self::{
    lister::Added,
    location::{Location, local_folder, locations},
    tables::{Kind, data_folder},
    unquoted::Unquoted,
};
pub use self::{lister::Lister, tables::TableArgs};
