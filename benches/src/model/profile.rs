//! A drive's physical properties, as a TOML file states them, and the times that follow from them.

use std::{fs::File, io::Read, ops::RangeInclusive, str::FromStr};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

const BUILT_IN: [(&str, &str); 4] = [
    ("hdd", include_str!("../../profiles/hdd.toml")),
    ("hdd-5400", include_str!("../../profiles/hdd-5400.toml")),
    ("sata-ssd", include_str!("../../profiles/sata-ssd.toml")),
    ("nvme", include_str!("../../profiles/nvme.toml")),
];
const MAX_FILE_BYTES: u64 = 1 << 16;

/// One kind of drive.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Unchecked")]
pub struct Profile {
    /// The drive's size, in units of 10⁹ bytes.
    pub capacity_gb: f64,
    /// How it reads.
    #[serde(flatten)]
    pub medium: Medium,
}

/// What a drive stores its bytes on.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Medium {
    /// Platters under one arm.
    Rotating(Rotating),
    /// Chips behind one link.
    Flash(Flash),
}

/// A hard disk whose tracks are all alike.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rotating {
    /// Revolutions a minute.
    pub rpm: f64,
    /// What passes under the head in one revolution, in units of 1,000 bytes.
    pub track_kb: f64,
    /// What every seek takes, however short.
    pub settle_ms: f64,
    /// What a seek across the whole disk takes on top of that.
    pub stroke_ms: f64,
    /// How long the firmware passes over a command for quicker ones.
    pub patience_ms: f64,
}

/// A flash drive.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Flash {
    /// The time until a command's first byte is ready.
    pub latency_us: f64,
    /// How many commands it works on at once.
    pub channels: u32,
    /// The speed of the link, which all commands share.
    pub mb_per_s: f64,
}

impl Rotating {
    /// The time of one revolution.
    pub fn revolution_ms(&self) -> f64 {
        60e3 / self.rpm
    }

    /// The time of a seek across this share of the disk. An arm speeds up for half of the way and
    /// brakes for the rest, so the time grows with the root of the distance.
    pub fn seek_ms(&self, strokes: f64) -> f64 {
        if strokes > 0.0 { self.settle_ms + self.stroke_ms * strokes.sqrt() } else { 0.0 }
    }
}

impl Profile {
    /// The built-in profile of this name, or else the one in this file.
    pub fn load(name: &str) -> Result<Self> {
        if let Some((_, text)) = BUILT_IN.iter().find(|(known, _)| *known == name) {
            return text.parse();
        }
        let mut text = String::new();
        let read = File::open(name).and_then(|f| f.take(MAX_FILE_BYTES).read_to_string(&mut text));
        read.with_context(|| {
            let names = BUILT_IN.map(|(name, _)| name).join(", ");
            format!("it is none of {names}, and cannot be read as a file")
        })?;
        ensure!((text.len() as u64) < MAX_FILE_BYTES, "the file is too long for a profile");
        text.parse()
    }

    /// The drive's size.
    pub fn capacity_bytes(&self) -> u64 {
        (self.capacity_gb * 1e9) as u64
    }
}

impl FromStr for Profile {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(toml::from_str(text)?)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Unchecked {
    capacity_gb: f64,
    rotating: Option<Rotating>,
    flash: Option<Flash>,
}

impl TryFrom<Unchecked> for Profile {
    type Error = anyhow::Error;

    /// The limits are far beyond any drive. They keep the model's arithmetic finite.
    fn try_from(Unchecked { capacity_gb, rotating, flash }: Unchecked) -> Result<Self> {
        within("capacity_gb", capacity_gb, 0.001..=1e6)?;
        let medium = match (rotating, flash) {
            (Some(disk), None) => {
                within("rpm", disk.rpm, 60.0..=1e6)?;
                within("track_kb", disk.track_kb, 1.0..=1e6)?;
                within("settle_ms", disk.settle_ms, 0.0..=1e4)?;
                within("stroke_ms", disk.stroke_ms, 0.0..=1e4)?;
                within("patience_ms", disk.patience_ms, 0.0..=1e9)?;
                Medium::Rotating(disk)
            }
            (None, Some(flash)) => {
                within("latency_us", flash.latency_us, 0.0..=1e7)?;
                within("channels", flash.channels.into(), 1.0..=65536.0)?;
                within("mb_per_s", flash.mb_per_s, 0.1..=1e7)?;
                Medium::Flash(flash)
            }
            _ => bail!("a profile has either a [rotating] or a [flash] section"),
        };
        Ok(Self { capacity_gb, medium })
    }
}

fn within(key: &str, value: f64, range: RangeInclusive<f64>) -> Result<()> {
    ensure!(range.contains(&value), "{key} must be from {} to {}", range.start(), range.end());
    Ok(())
}
