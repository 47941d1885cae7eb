//! Parses a flag that may be given an address with a password.

use std::ffi::OsStr;

use clap::{Arg, Command, builder::TypedValueParser, error::ErrorKind};

/// A parser whose errors name only the flag. With a plain function, clap would quote the value.
#[derive(Clone)]
pub struct Unquoted<T>(pub fn(&OsStr) -> Result<T, &'static str>);

impl<T: Clone + Send + Sync + 'static> TypedValueParser for Unquoted<T> {
    type Value = T;

    fn parse_ref(
        &self,
        command: &Command,
        flag: Option<&Arg>,
        value: &OsStr,
    ) -> Result<T, clap::Error> {
        let flag = flag.and_then(Arg::get_long).unwrap_or_default();
        self.0(value).map_err(|why| {
            command.clone().error(ErrorKind::ValueValidation, format!("--{flag}: {why}"))
        })
    }
}
