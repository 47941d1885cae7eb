//! Reads a settings file, and checks each setting against the flag that it is named after.

use std::{
    collections::BTreeMap,
    error::Error as _,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, anyhow, bail, ensure};
use clap::{Arg, ArgAction, Command, ValueHint};
use syzring_syzygy::table::Material;
use syzring_upkeep::folders::location::{self, Location};
use toml::{Spanned, Value};

const MAX_BYTES: u64 = 1 << 20;

/// A key that is in effect, which a `false` or an empty list is not.
pub struct Setting<'a> {
    pub flag: &'a Arg,
    /// A switch has none.
    pub values: Vec<String>,
    /// As in `/etc/syzring.toml:3: scrub`, for messages.
    pub place: String,
}

/// The settings in the file's order. No error quotes a line, or a value that may hold a password.
pub fn read<'a>(path: &Path, flags: &[&'a Arg]) -> anyhow::Result<Vec<Setting<'a>>> {
    let text = text(path).with_context(|| format!("cannot read {}", path.display()))?;
    let line = |at| {
        let breaks = text.bytes().take(at).filter(|&byte| byte == b'\n').count();
        format!("{}:{}", path.display(), breaks + 1)
    };
    let table: BTreeMap<Spanned<String>, Value> = toml::from_str(&text).map_err(|error| {
        anyhow!("{}: {}", line(error.span().map_or(0, |it| it.start)), error.message())
    })?;
    let mut entries = Vec::from_iter(table);
    entries.sort_by_key(|(key, _)| key.span().start);

    let mut settings = Vec::new();
    for (key, value) in entries {
        let place = format!("{}: {key}", line(key.span().start));
        let flag = flag_named(key.get_ref(), flags).context(place.clone())?;
        let values = values(flag, value).context(place.clone())?;
        settings.extend(values.map(|values| Setting { flag, values, place }));
    }
    Ok(settings)
}

fn text(path: &Path) -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_BYTES, "it is too large for a settings file");
    String::from_utf8(bytes).context("it is not in UTF-8")
}

/// A flag's long name, and its aliases.
pub fn names(flag: &Arg) -> impl Iterator<Item = &str> {
    flag.get_long().into_iter().chain(flag.get_all_aliases().unwrap_or_default())
}

pub fn is_repeatable(flag: &Arg) -> bool {
    matches!(flag.get_action(), ArgAction::Append)
}

fn flag_named<'a>(key: &str, flags: &[&'a Arg]) -> anyhow::Result<&'a Arg> {
    let known = flags.iter().flat_map(|&flag| names(flag).map(move |name| (name, flag)));
    match known.min_by_key(|(name, _)| strsim::osa_distance(key, name)) {
        Some((name, flag)) if name == key => Ok(flag),
        Some((name, _)) if strsim::jaro(key, name) > 0.8 => {
            bail!("there is no such setting; did you mean {name}?")
        }
        _ => bail!("there is no such setting; `syzring --help` lists the server's flags"),
    }
}

fn values(flag: &Arg, value: Value) -> anyhow::Result<Option<Vec<String>>> {
    if !flag.get_action().takes_values() {
        return Ok(value.as_bool().context("expected true or false")?.then(Vec::new));
    }
    let items = match value {
        Value::Array(items) if is_repeatable(flag) => items,
        single => vec![single],
    };
    let texts = items.into_iter().map(|item| {
        let text = match item {
            Value::String(text) => text,
            Value::Integer(number) => number.to_string(),
            Value::Float(number) => number.to_string(),
            Value::Array(_) => bail!("expected one value, and not a list"),
            _ => bail!("expected a string or a number"),
        };
        check_value(flag, &text)?;
        ensure!(!has_relative_path(flag, &text), "expected a path that starts with /");
        Ok(text)
    });
    Ok(Some(texts.collect::<anyhow::Result<Vec<_>>>()?).filter(|texts| !texts.is_empty()))
}

/// Runs the flag's own parser, apart from its relations to other flags.
fn check_value(flag: &Arg, text: &str) -> anyhow::Result<()> {
    let alone = Arg::new("value").long("value").value_parser(flag.get_value_parser().clone());
    let command = Command::new("").arg(alone.ignore_case(flag.is_ignore_case_set()));
    let Err(error) = command.try_get_matches_from(["", &format!("--value={text}")]) else {
        return Ok(());
    };
    let expected = flag.get_value_names().unwrap_or_default().join(" ");
    match error.source() {
        Some(why) if !text.contains('@') => bail!("{why}"),
        _ => bail!("expected a valid {expected}; see --help"),
    }
}

/// The service and a shell start in different folders, so such a path would mean two things.
fn has_relative_path(flag: &Arg, text: &str) -> bool {
    let is_relative = |path: &str| !path.starts_with('/');
    if flag.get_value_hint() != ValueHint::AnyPath {
        return text.strip_prefix("unix:").is_some_and(is_relative);
    }
    // Standard output, and the names of endgames in `traffic`.
    if text == "-"
        || flag.get_id() == "traffic" && text.split(',').all(|it| Material::parse(it).is_some())
    {
        return false;
    }
    if !is_repeatable(flag) {
        return is_relative(text);
    }
    local_folders(text).iter().any(|folder| folder.is_relative())
}

/// Those in a list such as `/a:s3://b`. As for the server, a path that exists is left whole.
pub fn local_folders(list: &str) -> Vec<PathBuf> {
    let list = [PathBuf::from(list)];
    location::locations(&list).filter_map(Location::local).collect()
}
