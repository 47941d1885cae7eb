//! Where tables are: the flags that name folders, and the catalog that is made of them.

mod lister;
pub mod location;
mod remote;
mod tables;

pub use self::{
    lister::{Added, Lister},
    location::{Location, local_folder, locations},
    remote::RemoteArgs,
    tables::{Kind, TableArgs, data_folder},
};
