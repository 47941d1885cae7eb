//! What an experiment can vary. A factor has one level for each of its values, and a level is one
//! change with a name.

use std::{path::PathBuf, str::FromStr};

use anyhow::{Result, bail, ensure};

use crate::client::BaseUrl;

pub const SCHEDULER: &str = "queue/scheduler";
/// The folder of the scheduler's parameters.
pub const PARAMETERS: &str = "queue/iosched";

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
    /// No change at all, to show how large a difference chance alone makes.
    Placebo,
    /// More arguments for the server.
    Flags(Vec<String>),
    /// A file under each member disk's folder in sysfs, and its value.
    Disk(String, String),
    /// One more flag for the model or its tables.
    Model(String),
    /// An environment variable for the reset command, and its value.
    Environment(String, String),
    NoPrefix,
    Baseline,
    /// Another server that takes lila-tablebase's flags.
    PeerProgram(PathBuf),
    /// A server that somebody else runs.
    PeerUrl(BaseUrl),
}

impl Change {
    /// What it sets. A run cannot have two changes with the same subject.
    pub fn subject(&self) -> String {
        let without_value = |flags: &str| flags.rsplit_once('=').map_or(flags, |it| it.0).into();
        match self {
            Change::Placebo => "the placebo".into(),
            Change::Flags(flags) => without_value(&flags.join(" ")),
            Change::Model(flag) => without_value(flag),
            Change::Disk(name, _) | Change::Environment(name, _) => name.clone(),
            Change::NoPrefix => "the prefixes".into(),
            Change::Baseline | Change::PeerProgram(_) | Change::PeerUrl(_) => "the server".into(),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Level {
    pub name: String,
    pub change: Change,
    /// Whether to leave it out, rather than fail, on a rig that lacks its setting.
    pub optional: bool,
}

impl Level {
    fn new(name: &str, change: Change) -> Self {
        Self { name: name.to_owned(), change, optional: false }
    }
}

/// There is at least one level.
#[derive(Clone, Debug)]
pub struct Factor(pub Vec<Level>);

impl FromStr for Factor {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let one = |name: &str, change| vec![Level::new(name, change)];
        let flags = |line: &str| Change::Flags(line.split_whitespace().map(Into::into).collect());
        let model = |flag: &str| Change::Model(format!("--{}", flag.trim_start_matches('-')));
        Ok(Self(match text.split_once(':').unwrap_or((text, "")) {
            ("usual", "") => {
                let factors =
                    USUAL.iter().map(|text| text.parse()).collect::<Result<Vec<Self>>>()?;
                let levels = factors.into_iter().flat_map(|factor| factor.0);
                levels.map(|level| Level { optional: true, ..level }).collect()
            }
            ("placebo", "") => one(text, Change::Placebo),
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
            ("model", setting) if setting.contains('=') => {
                each_value(setting, |name, value| model(&format!("{name}={value}")))?
            }
            ("model", switch) if !switch.is_empty() => one(switch, model(switch)),
            ("disk", setting) => {
                let inside = !setting.starts_with('/') && !setting.contains("..");
                ensure!(inside, "a setting is named from the disk's folder, as in queue/scheduler");
                each_value(setting, |file, value| Change::Disk(file.into(), value.into()))?
            }
            ("env", variable) => {
                each_value(variable, |name, value| Change::Environment(name.into(), value.into()))?
            }
            _ => bail!(
                "expected usual, placebo, baseline, no-prefix, peer:, flag:, disk:, model: or env:"
            ),
        }))
    }
}

/// Parses a factor that has a single value.
pub fn single_level(text: &str) -> Result<Level> {
    let Factor(mut levels) = text.parse()?;
    ensure!(levels.len() == 1, "expected one value; --vary and --cross take several");
    Ok(levels.remove(0))
}

/// Expands `NAME=A,B`.
fn each_value(text: &str, change: impl Fn(&str, &str) -> Change) -> Result<Vec<Level>> {
    let (name, values) = text.rsplit_once('=').unwrap_or_default();
    ensure!(!name.is_empty() && !values.split(',').any(str::is_empty), "expected NAME=VALUE,...");
    let level = |value| Level::new(&format!("{name}={value}"), change(name, value));
    Ok(values.split(',').map(level).collect())
}
