//! Command lines that one command makes for another: reading their flags, and showing them.

use std::ffi::{OsStr, OsString};

use anyhow::{Result, anyhow};
use clap::{Args, Command};
use itertools::Itertools;

/// Reads flags as a command would. The error leaves out clap's advice, which is of that command.
pub fn parse<T: Args>(flags: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> Result<T> {
    let command = T::augment_args(Command::new("").no_binary_name(true).disable_help_flag(true));
    let parsed = command.try_get_matches_from(flags).and_then(|it| T::from_arg_matches(&it));
    parsed.map_err(|error| {
        let text = error.to_string();
        anyhow!("{}", text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: "))
    })
}

/// Quotes the words so that a shell reads them back.
pub fn quote(words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./:=,+@".contains(c);
    let quote_word = |word: &str| match word {
        _ if !word.is_empty() && word.chars().all(is_plain) => word.to_owned(),
        _ => format!("'{}'", word.replace('\'', r"'\''")),
    };
    words.into_iter().map(|word| quote_word(&word.as_ref().to_string_lossy())).join(" ")
}
