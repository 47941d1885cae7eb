//! A list of published hashes, as `sha256sum` writes it.

use std::{collections::HashMap, fs, path::PathBuf};

use anyhow::{Context, ensure};

pub type Sum = [u8; 32];

#[derive(clap::Args)]
pub struct Sha256Args {
    /// Also require each table to match this list, in the format of sha256sum
    ///
    /// The embedded checksum shows that a table is intact. This shows that it is the published one.
    #[arg(long, value_name = "FILE")]
    sha256: Option<PathBuf>,
}

/// By file name, whatever folder the list has before it. `None` if no list was given.
pub struct Sums(Option<HashMap<String, Sum>>);

impl Sha256Args {
    pub fn load(&self) -> anyhow::Result<Sums> {
        let Some(path) = &self.sha256 else { return Ok(Sums(None)) };
        let sums = fs::read_to_string(path).map_err(Into::into).and_then(|text| parse(&text));
        Ok(Sums(Some(sums.with_context(|| format!("cannot read {}", path.display()))?)))
    }
}

impl Sums {
    /// The hash that a table must have. A list that does not vouch for it is an error.
    pub fn expected(&self, file_name: &str) -> anyhow::Result<Option<Sum>> {
        let listed = self.0.as_ref().map(|sums| sums.get(file_name).copied());
        listed
            .map(|sum| sum.with_context(|| format!("the SHA-256 list lacks {file_name}")))
            .transpose()
    }
}

fn parse(text: &str) -> anyhow::Result<HashMap<String, Sum>> {
    let mut sums = HashMap::new();
    for (line, number) in text.trim_start_matches('\u{feff}').lines().map(str::trim).zip(1..) {
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let entry = line.split_once(char::is_whitespace).and_then(|(digits, path)| {
            // An asterisk marks binary mode.
            let name = path.trim_start().trim_start_matches('*').rsplit(['/', '\\']).next()?;
            Some((name, <Sum as hex::FromHex>::from_hex(digits).ok()?))
        });
        let (name, sum) = entry
            .with_context(|| format!("line {number} is not 64 hexadecimal digits and a name"))?;
        let earlier = sums.insert(name.to_owned(), sum);
        ensure!(earlier.is_none_or(|it| it == sum), "line {number} gives {name} a second hash");
    }
    Ok(sums)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_are_read_as_people_have_them() {
        let (a, b) = ("0a".repeat(32), "FF".repeat(32));
        let sums = parse(&format!("# mine\r\n{a}  KRvK.rtbw\r\n\n{b} *./3 4/KRvK.rtbz\n")).unwrap();
        assert_eq!((sums["KRvK.rtbw"], sums["KRvK.rtbz"]), ([10; 32], [255; 32]));
        for bad in [format!("{a}  x\n0a  y"), format!("\n{a}"), format!("{a}  x\n{b}  sub/x")] {
            assert!(parse(&bad).unwrap_err().to_string().starts_with("line 2"), "{bad}");
        }
    }
}
