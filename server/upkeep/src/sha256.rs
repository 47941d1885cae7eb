//! A list of published hashes, as `sha256sum` writes it.

use std::{collections::HashMap, io, path::PathBuf};

use anyhow::{Context, ensure};
use syzring_positions::file::read_lines;

use super::files::is_unrounded_folder;

pub type Sum = [u8; 32];

#[derive(clap::Args)]
pub struct Sha256Args {
    /// Also require each table to match this list, in the format of sha256sum
    ///
    /// The embedded checksum shows that a table is intact. This shows that it is the published one.
    #[arg(long, value_name = "FILE")]
    sha256: Option<PathBuf>,
}

/// The hashes from `--sha256`, or `None` if no list was given.
#[derive(Default)]
pub struct Sums(Option<HashMap<Key, Sum>>);

/// A file name, and whether the list has it in a folder of unrounded tables. Unrounded tables have
/// the same names as the usual ones, so only their folder tells them apart.
type Key = (String, bool);

impl Sha256Args {
    pub fn load(&self) -> anyhow::Result<Sums> {
        let Some(path) = &self.sha256 else { return Ok(Sums(None)) };
        let sums = read_lines(path).map_err(Into::into).and_then(parse);
        Ok(Sums(Some(sums.with_context(|| format!("cannot read {}", path.display()))?)))
    }
}

impl Sums {
    pub fn is_given(&self) -> bool {
        self.0.is_some()
    }

    /// The hashes of which a table must have one. A list that does not vouch for it is an error.
    pub fn expected(&self, file_name: &str) -> anyhow::Result<Option<Vec<Sum>>> {
        let Some(sums) = &self.0 else { return Ok(None) };
        let kinds = [false, true].map(|unrounded| sums.get(&(file_name.to_owned(), unrounded)));
        let listed: Vec<_> = kinds.into_iter().flatten().copied().collect();
        ensure!(!listed.is_empty(), "the SHA-256 list lacks {file_name}");
        Ok(Some(listed))
    }
}

fn parse(lines: impl Iterator<Item = io::Result<String>>) -> anyhow::Result<HashMap<Key, Sum>> {
    let mut sums = HashMap::new();
    for (line, number) in lines.zip(1..) {
        let line = line?;
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let entry = line.split_once(char::is_whitespace).and_then(|(digits, path)| {
            // An asterisk marks binary mode.
            let mut parts = path.trim_start().trim_start_matches('*').rsplit(['/', '\\']);
            let (name, unrounded) = (parts.next()?, parts.next().is_some_and(is_unrounded_folder));
            Some((name, unrounded, <Sum as hex::FromHex>::from_hex(digits).ok()?))
        });
        let (name, unrounded, sum) = entry
            .with_context(|| format!("line {number} is not 64 hexadecimal digits and a name"))?;
        let earlier = sums.insert((name.to_owned(), unrounded), sum);
        ensure!(earlier.is_none_or(|it| it == sum), "line {number} gives {name} a second hash");
    }
    Ok(sums)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_are_read_as_people_have_them() {
        let parse = |text: &str| parse(text.lines().map(|line| Ok(line.into())));
        let (a, b) = ("0a".repeat(32), "FF".repeat(32));
        let sums = parse(&format!("# mine\r\n{a}  KRvK.rtbw\r\n\n{b} *./3 4/KRvK.rtbz\n")).unwrap();
        let sum = |name: &str| sums[&(name.to_owned(), false)];
        assert_eq!((sum("KRvK.rtbw"), sum("KRvK.rtbz")), ([10; 32], [255; 32]));
        for bad in [format!("{a}  x\n0a  y"), format!("\n{a}"), format!("{a}  x\n{b}  sub/x")] {
            assert!(parse(&bad).unwrap_err().to_string().starts_with("line 2"), "{bad}");
        }
    }
}
