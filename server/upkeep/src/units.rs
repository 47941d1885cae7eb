//! Sizes, rates and lengths of time, as flags take them.

use std::{num::NonZeroU64, time::Duration};

use bytesize::ByteSize;

/// Reads a size such as `4096`, `64k` or `1.5GiB`. Every unit is a power of 1024, however it is
/// spelled.
pub fn size(text: &str) -> Result<ByteSize, &'static str> {
    let bytes = parse_size::Config::new().with_binary().parse_size(text);
    bytes.map(ByteSize).map_err(|_| "expected a size such as 4096, 64KiB, 256MiB or 1.5GiB")
}

/// Reads a number of bytes a second, such as `10MiB` or `10M/s`.
pub(crate) fn rate(text: &str) -> Result<NonZeroU64, &'static str> {
    let bytes = size(text.trim_end().trim_end_matches("/s")).ok();
    let bytes = bytes.and_then(|bytes| NonZeroU64::new(bytes.0));
    bytes.ok_or("expected bytes a second, above 0, such as 500KiB or 10MiB")
}

/// Reads a time such as `30`, `2.5s` or `500ms`. It may be up to a day, which is far more than
/// anybody waits, and small enough to add to any instant.
pub fn time(text: &str) -> Result<Duration, &'static str> {
    let unit = if text.ends_with(|c: char| c.is_ascii_digit()) { "s" } else { "" };
    let allowed = Duration::from_millis(1)..=Duration::from_secs(86_400);
    humantime::parse_duration(&format!("{text}{unit}"))
        .ok()
        .filter(|time| allowed.contains(time))
        .ok_or("expected a time from 1ms to a day, such as 30, 2.5s, 500ms or 2m")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_unit_of_size_is_binary() {
        for (spellings, bytes) in [
            (&["0", "0k"][..], 0),
            (&["1000", "1000b", "1000 B"], 1000),
            (&["64k", "64KB", "64kib", "64.0 KiB"], 64 << 10),
            (&["512 MB", "512m", "0.5G"], 512 << 20),
            (&["1.5T", "1536GiB"], 3 << 39),
        ] {
            spellings.iter().for_each(|text| assert_eq!(size(text), Ok(ByteSize(bytes)), "{text}"));
        }
        for text in ["", "lots", "-1", "1x", "1e30", "nan"] {
            assert!(size(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_plain_number_is_seconds() {
        for (spellings, millis) in [
            (&["30", "30s", "0.5m"][..], 30_000),
            (&["500 ms", "0.5", "0.5s"], 500),
            (&["1.5h", "90m"], 5_400_000),
        ] {
            let expected = Ok(Duration::from_millis(millis));
            spellings.iter().for_each(|text| assert_eq!(time(text), expected, "{text}"));
        }
        for text in ["", "0", "-1", "soon", "2d", "1e30", "nan"] {
            assert!(time(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_rate_is_a_size_above_0() {
        let rates = ["1", "10k/s", "0", "fast"].map(|text| rate(text).ok().map(NonZeroU64::get));
        assert_eq!(rates, [Some(1), Some(10_240), None, None]);
    }
}
