//! The value of `--mirror`. It may hold a password, which no message shows.

use std::ffi::OsStr;

use clap::{builder::TypedValueParser, error::ErrorKind};
use syzring_engine::{Variant, internals::remote::Address};

use crate::files::is_unrounded_folder;

/// It has a folder for each variant.
const DEFAULT_MIRROR: &str = "https://tablebase.lichess.ovh/tables";

/// The folder of a mirror under which the tables are.
#[derive(Clone)]
pub struct Root {
    pub address: Address,
    /// The same as it was written, with any password.
    pub text: String,
}

impl Root {
    pub fn default_for(variant: Variant) -> Root {
        Root::parse(&format!("{DEFAULT_MIRROR}/{variant}")).expect("the default is an address")
    }

    /// Whether it is itself a folder of unrounded tables.
    pub fn is_unrounded(&self) -> bool {
        is_unrounded_folder(self.address.url().path().trim_end_matches('/'))
    }

    pub fn parse(text: &str) -> Option<Root> {
        let address = text.parse::<Address>().ok().filter(|it| it.url().scheme() != "s3")?;
        Some(Root { address, text: text.to_owned() })
    }
}

/// Reads `--mirror`. With a plain function for that, clap would quote a bad value in its error.
#[derive(Clone)]
pub struct Parser;

impl TypedValueParser for Parser {
    type Value = Root;

    fn parse_ref(
        &self,
        command: &clap::Command,
        _: Option<&clap::Arg>,
        value: &OsStr,
    ) -> Result<Root, clap::Error> {
        value.to_str().and_then(Root::parse).ok_or_else(|| {
            let message = "--mirror: expected the http:// or https:// address of a folder";
            command.clone().error(ErrorKind::ValueValidation, message)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_variant_has_its_folder_on_the_default_mirror() {
        for variant in Variant::ALL {
            let address = Root::default_for(*variant).address;
            assert_eq!(address.url().path(), format!("/tables/{variant}"));
        }
    }
}
