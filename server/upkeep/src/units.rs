//! Sizes and lengths of time, as flags take them.

use std::time::Duration;

use bytesize::ByteSize;

/// Reads a size such as `4096`, `64k` or `1.5GiB`. Every unit is a power of 1024, however it is
/// spelled.
pub fn size(text: &str) -> Result<ByteSize, &'static str> {
    let binary = parse_size::Config::new().with_binary();
    // Without a largest unit, a `1e6` that was cut short would pass for an exbibyte.
    let value = |unit: &str| binary.parse_size(unit).ok().filter(|&bytes| bytes <= 1 << 40);
    quantity(text, "B", |unit| Some(value(unit)? as f64))
        .filter(|bytes| (0.0..u64::MAX as f64).contains(bytes))
        .map(|bytes| ByteSize(bytes as u64))
        .ok_or("expected a size such as 4096, 64KiB, 256MiB or 1.5GiB")
}

/// Reads a time such as `30`, `2.5s` or `500ms`. It may be up to a day, which is far more than
/// anybody waits, and small enough to add to any instant.
pub fn time(text: &str) -> Result<Duration, &'static str> {
    quantity(text, "s", |unit| Some(humantime::parse_duration(unit).ok()?.as_secs_f64()))
        .filter(|seconds| (0.001..=86_400.0).contains(seconds))
        .map(Duration::from_secs_f64)
        .ok_or("expected a time from 1ms to a day, such as 30, 2.5s, 500ms or 2m")
}

/// Multiplies the number in `text` by the value of its unit. The libraries are asked only for that
/// value, because they refuse numbers that our flags take, such as `.5` and `0.3333333333`.
fn quantity(text: &str, default_unit: &str, value: impl Fn(&str) -> Option<f64>) -> Option<f64> {
    let number = text.trim().trim_end_matches(char::is_alphabetic);
    let unit = Some(&text.trim()[number.len()..]).filter(|unit| !unit.is_empty());
    Some(number.trim().parse::<f64>().ok()? * value(&format!("1{}", unit.unwrap_or(default_unit)))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_unit_of_size_is_binary() {
        for (spellings, bytes) in [
            (&["0", "0k"][..], 0),
            (&["1000", "1e3", "+1000", "1000.", "1000b", " 1000 B "], 1000),
            (&["64k", "64KB", "64kib", "64.0 KiB"], 64 << 10),
            (&["512 MB", "512m", ".5G"], 512 << 20),
            (&["1.5T", "1536GiB"], 3 << 39),
        ] {
            spellings.iter().for_each(|text| assert_eq!(size(text), Ok(ByteSize(bytes)), "{text}"));
        }
        for text in ["", "lots", "-1", "1x", "1e", "1e30", "nan"] {
            assert!(size(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_plain_number_is_seconds() {
        for (spellings, millis) in [
            (&["30", "30s", "+30", "3e1", "30.", "0.5m", ".5min"][..], 30_000),
            (&["500 ms", ".5", "0.5s"], 500),
            (&["1.5h", "90m"], 5_400_000),
        ] {
            let expected = Ok(Duration::from_millis(millis));
            spellings.iter().for_each(|text| assert_eq!(time(text), expected, "{text}"));
        }
        // A script that divides may give more digits than a nanosecond has.
        for text in ["0.3333333333333333", "1.0000001ms", "0.1234567h"] {
            assert!(time(text).is_ok(), "{text}");
        }
        for text in ["", "0", "-1", "soon", "2d", "1e30", "nan"] {
            assert!(time(text).is_err(), "{text}");
        }
    }
}
