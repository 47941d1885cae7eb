//! Lengths of time as flags take them: `30`, `2.5s`, `500ms`, `2m`.

use std::time::Duration;

/// Far more than anybody waits, and small enough to add to any instant.
const LONGEST_SECONDS: f64 = 86_400.0;

pub fn parse(text: &str) -> Result<Duration, &'static str> {
    const EXPECTED: &str = "expected a time from 1ms to a day, such as 30, 2.5s, 500ms or 2m";
    let number = text.trim_end_matches(char::is_alphabetic);
    let unit_seconds = match &text[number.len()..] {
        "ms" => 0.001,
        "" | "s" => 1.0,
        "m" | "min" => 60.0,
        "h" => 3600.0,
        _ => return Err(EXPECTED),
    };
    let seconds = number.trim().parse::<f64>().map_err(|_| EXPECTED)? * unit_seconds;
    let valid = (0.001..=LONGEST_SECONDS).contains(&seconds);
    valid.then(|| Duration::from_secs_f64(seconds)).ok_or(EXPECTED)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plain_number_is_seconds() {
        for (text, millis) in [("30", 30_000), ("2.5s", 2500), ("500 ms", 500), ("2m", 120_000)] {
            assert_eq!(parse(text), Ok(Duration::from_millis(millis)));
        }
        for text in ["", "0", "-1", "soon", "1d", "1e30", "nan"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
