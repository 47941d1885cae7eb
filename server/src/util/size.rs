//! Byte counts as flags take them: `4096`, `64k`, `256MiB`, `1.5G`.

use std::{fmt, str::FromStr};

const UNITS: [&str; 5] = ["", "KiB", "MiB", "GiB", "TiB"];

/// A number of bytes. Every unit is a power of 1024, however it is spelled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size(pub u64);

impl Size {
    /// For people, as in `16.7 TiB`.
    pub fn rounded(self) -> String {
        match (self.0.max(1).ilog2() as usize / 10).min(UNITS.len() - 1) {
            0 => format!("{} B", self.0),
            power => format!("{:.1} {}", self.0 as f64 / 1024_f64.powi(power as i32), UNITS[power]),
        }
    }
}

impl FromStr for Size {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Size, &'static str> {
        const EXPECTED: &str = "expected a size such as 4096, 64KiB, 256MiB or 1.5GiB";
        let text = text.trim().to_ascii_lowercase();
        let number = text.trim_end_matches(char::is_alphabetic);
        let power = match &text[number.len()..] {
            "" | "b" => 0,
            "k" | "kb" | "kib" => 1,
            "m" | "mb" | "mib" => 2,
            "g" | "gb" | "gib" => 3,
            "t" | "tb" | "tib" => 4,
            _ => return Err(EXPECTED),
        };
        let bytes = number.trim().parse::<f64>().map_err(|_| EXPECTED)? * 1024_f64.powi(power);
        if (0.0..u64::MAX as f64).contains(&bytes) { Ok(Size(bytes as u64)) } else { Err(EXPECTED) }
    }
}

/// Exact, in the largest unit that divides it.
impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let power = if self.0 == 0 { 0 } else { self.0.trailing_zeros() as usize / 10 };
        let power = power.min(UNITS.len() - 1);
        write!(f, "{}{}", self.0 >> (10 * power), UNITS[power])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_parse_and_print() {
        for (text, printed) in [
            ("0", "0"),
            ("1000", "1000"),
            ("64k", "64KiB"),
            ("256 MB", "256MiB"),
            ("1.5G", "1536MiB"),
        ] {
            assert_eq!(text.parse::<Size>().unwrap().to_string(), printed);
        }
        for text in ["", "lots", "-1", "1x", "1e30", "nan"] {
            assert!(text.parse::<Size>().is_err(), "{text}");
        }
    }
}
