//! What an experiment can vary. A factor becomes one variant for each of its values, and a variant
//! differs from the control in that alone.

use std::{path::PathBuf, str::FromStr};

use anyhow::{Result, bail, ensure};

use crate::client::BaseUrl;

/// What `--vary usual` stands for.
const USUAL: &[&str] = &[
    "baseline",
    "no-prefix",
    "disk:queue/scheduler=none,mq-deadline",
    "disk:queue/iosched/fifo_batch=1,64",
    "disk:device/queue_depth=1,4",
    "flag:--io=tokio-uring,pread,mmap",
    "flag:--sequential",
    "flag:--advise-random",
    "flag:--direct",
];

#[derive(Clone, Debug)]
pub enum Change {
    Nothing,
    /// More arguments for the server.
    Flags(Vec<String>),
    /// A file under each member disk's folder in sysfs, and its value.
    Disk(String, String),
    /// An environment variable for the reset command, and its value.
    Environment(String, String),
    NoPrefix,
    Baseline,
    /// Another server that takes lila-tablebase's flags.
    PeerProgram(PathBuf),
    /// A server that somebody else runs.
    PeerUrl(BaseUrl),
}

#[derive(Clone, Debug)]
pub struct Variant {
    pub name: String,
    pub change: Change,
    /// Whether to leave it out, rather than fail, on disks that lack its setting.
    pub optional: bool,
}

impl Variant {
    pub fn new(name: &str, change: Change) -> Self {
        Self { name: name.to_owned(), change, optional: false }
    }
}

#[derive(Clone, Debug)]
pub struct Factor(pub Vec<Variant>);

impl FromStr for Factor {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let one = |name: &str, change| vec![Variant::new(name, change)];
        let flags = |line: &str| Change::Flags(line.split_whitespace().map(Into::into).collect());
        Ok(Self(match text.split_once(':').unwrap_or((text, "")) {
            ("usual", "") => {
                let factors =
                    USUAL.iter().map(|text| text.parse()).collect::<Result<Vec<Self>>>()?;
                let variants = factors.into_iter().flat_map(|factor| factor.0);
                variants.map(|variant| Variant { optional: true, ..variant }).collect()
            }
            ("baseline", "") => one(text, Change::Baseline),
            ("no-prefix", "") => one(text, Change::NoPrefix),
            ("peer", url) if url.contains("://") => one(url, Change::PeerUrl(url.parse()?)),
            ("peer", program) if !program.is_empty() => {
                let name = program.rsplit('/').next().unwrap_or(program);
                one(name, Change::PeerProgram(program.into()))
            }
            ("flag", line) if line.contains('=') => {
                each_value(line, |flag, value| flags(&format!("{flag}={value}")))?
            }
            ("flag", line) if !line.is_empty() => one(line, flags(line)),
            ("disk", setting) => {
                let inside = !setting.starts_with('/') && !setting.contains("..");
                ensure!(inside, "a setting is named from the disk's folder, as in queue/scheduler");
                each_value(setting, |file, value| Change::Disk(file.into(), value.into()))?
            }
            ("env", variable) => {
                each_value(variable, |name, value| Change::Environment(name.into(), value.into()))?
            }
            _ => bail!("expected usual, baseline, no-prefix, peer:, flag:, disk: or env:"),
        }))
    }
}

/// Expands `NAME=A,B`.
fn each_value(text: &str, change: impl Fn(&str, &str) -> Change) -> Result<Vec<Variant>> {
    let (name, values) = text.rsplit_once('=').unwrap_or_default();
    ensure!(!name.is_empty() && !values.split(',').any(str::is_empty), "expected NAME=VALUE,...");
    let variant = |value| Variant::new(&format!("{name}={value}"), change(name, value));
    Ok(values.split(',').map(variant).collect())
}
