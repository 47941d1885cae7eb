//! Small JSON files in which long work keeps its place. Losing one only costs time.

use std::{fs, io, path::Path};

use anyhow::{Context, bail, ensure};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{partial::Partial, version::Version};

/// What a state file holds.
pub trait State: Serialize + DeserializeOwned {
    /// Names the kind of file and its version.
    const FORMAT: &'static str;

    /// The table versions in the state, so that [`load`] can upgrade those from an older file.
    fn versions(&mut self) -> impl Iterator<Item = &mut Version>;
}

#[derive(Serialize, Deserialize)]
struct Envelope<T> {
    format: String,
    state: T,
}

/// Reads a state file, or gives `None` if it is missing or empty. A file with other contents is an
/// error, so that a mistyped path does not get an unrelated file overwritten.
pub fn load<T: State>(path: &Path) -> anyhow::Result<Option<T>> {
    let unreadable = || format!("cannot read {}", path.display());
    let file = match fs::metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        found => found.with_context(unreadable)?,
    };
    // Reading a FIFO would hang, and saving would put a file in the place of `/dev/null`.
    ensure!(file.is_file(), "{} is not a regular file", path.display());
    let text = fs::read(path).with_context(unreadable)?;
    match serde_json::from_slice::<Envelope<T>>(&text) {
        Ok(Envelope { format, mut state }) if format == T::FORMAT => {
            state.versions().for_each(|version| version.upgrade(&file));
            Ok(Some(state))
        }
        _ if text.is_empty() => Ok(None),
        _ => bail!("{} is not a state file of the format \"{}\"", path.display(), T::FORMAT),
    }
}

pub fn save<T: State>(path: &Path, state: &T) -> anyhow::Result<()> {
    let mut file = Partial::open(path)?;
    file.truncate(0)?;
    file.append(&serde_json::to_vec(&Envelope { format: T::FORMAT.to_owned(), state })?)?;
    file.commit()
}
