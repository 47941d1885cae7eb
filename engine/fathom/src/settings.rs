//! The environment variables. A program that was written for Fathom has no other way to pass them.

use std::{env, time::Duration};

use anyhow::{Context, Result};
use syzring_engine::{Config, Wait};

#[derive(Clone)]
pub struct Settings {
    pub wait: Wait,
    pub root_wait: Wait,
    pub config: Config,
}

impl Settings {
    pub fn from_environment() -> Result<Settings> {
        let time = "milliseconds, a time such as 1.5s, or \"forever\"";
        let wait = variable("SYZRING_WAIT", time, parse_wait)?.unwrap_or(Wait::Forever);
        let root_wait = variable("SYZRING_ROOT_WAIT", time, parse_wait)?.unwrap_or(wait);
        let mut config = Config::default();
        // The positions after the root are the opponent's, and the search needs the disks.
        config.look_ahead = 0;
        // A game comes to few of the tables, and checking them all would take the disks from it.
        config.check_prefixes = false;
        let cache = variable("SYZRING_CACHE", "a size with its unit, such as 512MiB", parse_size)?;
        config.block_cache_bytes = cache.unwrap_or(config.block_cache_bytes);
        config.trust = variable("SYZRING_TRUST", "1 or 0", parse_switch)?.unwrap_or(config.trust);
        Ok(Settings { wait, root_wait, config })
    }
}

/// An empty variable counts as unset.
fn variable<T>(name: &str, expected: &str, parse: fn(&str) -> Option<T>) -> Result<Option<T>> {
    let value = env::var_os(name).unwrap_or_default();
    let parsed = || value.to_str().and_then(|text| parse(text.trim()));
    let invalid = || format!("{name} must be {expected}, not {value:?}");
    (!value.is_empty()).then(|| parsed().with_context(invalid)).transpose()
}

/// A bare number is of milliseconds, as in UCI.
fn parse_wait(text: &str) -> Option<Wait> {
    match text.parse::<f64>() {
        Ok(milliseconds) => Duration::try_from_secs_f64(milliseconds / 1e3).ok().map(Wait::For),
        Err(_) if text == "forever" => Some(Wait::Forever),
        Err(_) => humantime::parse_duration(text).ok().map(Wait::For),
    }
}

/// A bare number is refused, since an engine's user would mean mebibytes and get bytes.
fn parse_size(text: &str) -> Option<u64> {
    let has_unit = text.ends_with(char::is_alphabetic);
    parse_size::Config::new().with_binary().parse_size(text).ok().filter(|_| has_unit)
}

fn parse_switch(text: &str) -> Option<bool> {
    matches!(text, "0" | "1").then_some(text == "1")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_is_in_milliseconds_unless_it_says_otherwise() {
        for (text, micros) in
            [("0", 0), ("5", 5000), ("0.25", 250), ("5ms", 5000), ("1.5s", 1_500_000)]
        {
            assert_eq!(parse_wait(text), Some(Wait::For(Duration::from_micros(micros))), "{text}");
        }
        assert_eq!(parse_wait("forever"), Some(Wait::Forever));
        assert_eq!(["-1", "soon", "nan", "1e99"].map(parse_wait), [None; 4]);
    }

    #[test]
    fn a_size_needs_its_unit() {
        assert_eq!(["64MiB", "64M", "64"].map(parse_size), [Some(64 << 20), Some(64 << 20), None]);
    }
}
