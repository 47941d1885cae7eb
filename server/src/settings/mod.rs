//! The settings file, whose keys are the names of flags.
//!
//! Its settings are written into the command line before that is parsed. So no flag is declared
//! twice, and a new flag of the server is a new key.

mod file;
#[cfg(test)]
mod tests;

use std::{
    env,
    ffi::OsString,
    fmt,
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use clap::{Arg, ArgMatches, Command, error::ErrorKind, parser::ValueSource, value_parser};
use syzring_engine::Variant;

use self::file::{Setting, is_repeatable, names};

const DEFAULT_FILE: &str = "/etc/syzring.toml";

/// The commands that read the file. Each takes the keys that it has a flag for, except these.
const READERS: [(&str, &[&str]); 6] = [
    ("syzring", &[]),
    ("doctor", &[]),
    ("probe", &SERVICE_KEYS),
    ("label", &SERVICE_KEYS),
    // To serve tables unchecked is not to vouch for them.
    ("place", &["trust"]),
    // The file's budget is that of the flash.
    ("download", &["budget", "traffic"]),
];

/// What the service has to itself: the lock on its disk cache, its memory, its cores and its priority.
const SERVICE_KEYS: [&str; 5] =
    ["disk-cache", "disk-cache-size", "block-cache", "threads", "ioprio"];

/// The keys are the server's flags, and these of `place`.
const PLACE_KEYS: [&str; 2] = ["budget", "traffic"];

/// The ids of the arguments that name tables.
const TABLES: [&str; 4] = ["standard", "atomic", "antichess", "paths"];

/// What became of a settings file.
pub enum Source {
    Read(PathBuf),
    PassedOver(PathBuf),
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Source::Read(path) => write!(f, "settings from {}", path.display()),
            Source::PassedOver(path) => write!(
                f,
                "{} is not read, since the command line names tables and has no --config",
                path.display()
            ),
        }
    }
}

/// Gives `--config` to each command that reads the file.
pub fn with_flag(root: Command) -> Command {
    let flag = Arg::new("config")
        .long("config")
        .value_name("FILE")
        .value_parser(value_parser!(PathBuf))
        .help_heading(None)
        .help(format!(
            "A TOML file of settings, whose keys are the server's flags. The command line wins \
             [default: $SYZRING_CONFIG or {DEFAULT_FILE}, unless the command line names tables]"
        ));
    let add = |it: Command| if exceptions(&it).is_some() { it.arg(flag.clone()) } else { it };
    add(root).mut_subcommands(add)
}

/// The file that stands in for `--config`. An empty variable says that there is none.
pub fn default_file() -> Option<PathBuf> {
    match env::var_os("SYZRING_CONFIG") {
        Some(path) => (!path.is_empty()).then(|| path.into()),
        None => Path::new(DEFAULT_FILE).exists().then(|| DEFAULT_FILE.into()),
    }
}

/// Adds the file's settings to the command line in `words`.
///
/// It leaves all complaints about the command line to the parse that follows.
pub fn add_to(
    words: &mut Vec<OsString>,
    root: &Command,
    default: Option<PathBuf>,
) -> anyhow::Result<Option<Source>> {
    let parse = |root: Command| root.try_get_matches_from(&*words);
    let matches = parse(root.clone()).or_else(|error| match error.kind() {
        // The file may have it.
        ErrorKind::MissingRequiredArgument => parse(root.clone().ignore_errors(true)),
        _ => Err(error),
    });
    let Ok(matches) = matches else { return Ok(None) };
    let subcommand =
        matches.subcommand().and_then(|(it, of)| root.find_subcommand(it).zip(Some(of)));
    let (command, matches) = subcommand.unwrap_or((root, &matches));
    let Some(exceptions) = exceptions(command) else { return Ok(None) };
    let line = Line { command, matches };

    let path = match (matches.get_one::<PathBuf>("config"), default) {
        (Some(path), _) => path.clone(),
        (None, None) => return Ok(None),
        (None, Some(path)) if TABLES.iter().any(|id| line.has(id)) => {
            return Ok(Some(Source::PassedOver(path)));
        }
        (None, Some(path)) => path,
    };
    let settings = file::read(&path, &keys(root))?;
    let mut added = Vec::new();
    for setting in settings.iter().filter(|it| !names(it.flag).any(|it| exceptions.contains(&it))) {
        added.extend(line.words_for(setting)?);
    }
    if command.get_name() == "download" && !line.has("out") {
        let variant = matches.get_one("variant").copied().unwrap_or(Variant::Standard);
        let folder = served_folder(&settings, variant).context(path.display().to_string())?;
        added.extend(folder.map(|folder| format!("--out={}", folder.display())));
    }
    // At the front, because a `--` may follow.
    let at = words.len().min(1 + usize::from(subcommand.is_some()));
    words.splice(at..at, added.into_iter().map(OsString::from));
    Ok(Some(Source::Read(path)))
}

fn exceptions(command: &Command) -> Option<&'static [&'static str]> {
    READERS.iter().find(|(name, _)| *name == command.get_name()).map(|&(_, keys)| keys)
}

fn keys(root: &Command) -> Vec<&Arg> {
    let of_server = root.get_arguments().filter(|flag| flag.get_id() != "config");
    let of_place = root.find_subcommand("place").into_iter().flat_map(Command::get_arguments);
    of_server.chain(of_place.filter(|flag| PLACE_KEYS.contains(&flag.get_id().as_str()))).collect()
}

/// Where `download` puts tables so that a plain `syzring` serves them, unless that is the data folder.
fn served_folder(settings: &[Setting], variant: Variant) -> anyhow::Result<Option<PathBuf>> {
    if !settings.iter().any(|it| TABLES.contains(&it.flag.get_id().as_str())) {
        return Ok(None);
    }
    let lists = settings.iter().filter(|it| it.flag.get_id() == variant.name());
    let mut folders =
        Vec::from_iter(lists.flat_map(|it| &it.values).flat_map(|it| file::local_folders(it)));
    let count = folders.len();
    ensure!(count == 1, "it names {count} local folders of {variant} tables, so give --out");
    Ok(folders.pop())
}

/// A command, and what its command line gives.
struct Line<'a> {
    command: &'a Command,
    matches: &'a ArgMatches,
}

impl Line<'_> {
    fn given(&self) -> impl Iterator<Item = &Arg> {
        let source = |flag: &Arg| self.matches.value_source(flag.get_id().as_str());
        self.command.get_arguments().filter(move |it| source(it) == Some(ValueSource::CommandLine))
    }

    fn has(&self, id: &str) -> bool {
        self.given().any(|flag| flag.get_id() == id)
    }

    fn overrides(&self, flag: &Arg) -> bool {
        let excludes = |one, other| self.command.get_arg_conflicts_with(one).contains(&other);
        self.given().any(|given| given == flag || excludes(given, flag) || excludes(flag, given))
            || self.has("paths") && TABLES.contains(&flag.get_id().as_str())
    }

    fn words_for(&self, Setting { flag, values, place }: &Setting) -> anyhow::Result<Vec<String>> {
        let own = self.command.get_arguments().find_map(|own| {
            names(own).find(|&name| names(flag).any(|it| it == name)).map(|name| (own, name))
        });
        let Some((own, name)) = own.filter(|(own, _)| !self.overrides(own)) else {
            return Ok(Vec::new());
        };
        if values.is_empty() {
            return Ok(vec![format!("--{name}")]);
        }
        let mut values = values.clone();
        // The server's lists of folders may have remote ones, which `place` cannot use.
        if self.command.get_name() == "place" && !PLACE_KEYS.contains(&name) {
            let local = values.iter().flat_map(|list| file::local_folders(list));
            values = local.map(|folder| folder.display().to_string()).collect();
        }
        ensure!(
            values.len() <= 1 || is_repeatable(own),
            "{place}: `{}` takes only one, so choose with --{name}",
            self.command.get_name()
        );
        Ok(values.iter().map(|value| format!("--{name}={value}")).collect())
    }
}
