//! JSON: where a value ends, and which of its members has the position.

use std::{borrow::Cow, fmt, ops::Range};

use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, Visitor},
};
use serde_json::value::RawValue;

use super::{
    beside::Meaning,
    bytes::{self, quoted},
    error::{BadRecord, InputError},
    labels,
    table::is_named,
    variant,
};

type Text<'a> = Cow<'a, [u8]>;

/// Whether an input's first line is JSON, and not a PGN tag or comment.
pub(super) fn begins(line: &[u8]) -> bool {
    let rest = line.get(1..).unwrap_or_default().trim_ascii_start();
    let is_literal = ["null", "true", "false"].iter().any(|it| rest.starts_with(it.as_bytes()));
    match line.first() {
        Some(b'[') => is_literal || !rest.first().is_some_and(u8::is_ascii_alphabetic),
        Some(b'{') => matches!(rest, [] | [b'"' | b'}' | b'\'', ..]),
        _ => false,
    }
}

/// Whether a first line that [`begins`] JSON is a record of JSON Lines, if perhaps a broken one.
/// `None` if that takes the `next` line to tell.
pub(super) fn is_line(line: &[u8], next: Option<&[u8]>) -> Option<bool> {
    match line {
        [b'[', ..] | [.., b'{' | b'[' | b','] => Some(false),
        _ if line
            .iter()
            .scan(Nesting::default(), |it, &byte| Some(it.take(byte)))
            .any(|ends| ends) =>
        {
            Some(true)
        }
        _ => next.map(|next| next.starts_with(b"{")),
    }
}

/// Tracks just enough of JSON's grammar to find where a value ends. serde_json does the rest.
#[derive(Clone, Copy, Default)]
pub(super) struct Nesting {
    /// How many of the value's own brackets and braces are open.
    depth: u64,
    in_string: bool,
    after_backslash: bool,
}

impl Nesting {
    pub fn is_outside(self) -> bool {
        self.depth == 0 && !self.in_string
    }

    /// Takes the next byte, and tells whether it completes a string, an array or an object.
    pub fn take(&mut self, byte: u8) -> bool {
        match byte {
            _ if self.after_backslash => self.after_backslash = false,
            b'"' => self.in_string = !self.in_string,
            _ if self.in_string => self.after_backslash = byte == b'\\',
            b'[' | b'{' => self.depth += 1,
            b']' | b'}' => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
        self.is_outside() && matches!(byte, b'"' | b']' | b'}')
    }
}

/// A key, and where its value is in the object's text.
pub struct Member<'a> {
    pub key: Cow<'a, str>,
    pub value: Range<usize>,
}

/// The members of an object, in order.
pub fn members(object: &[u8]) -> Result<Vec<Member<'_>>, BadRecord> {
    let text =
        str::from_utf8(object).map_err(|_| BadRecord("invalid JSON: it is not UTF-8".into()))?;
    strict_members(text).or_else(|_| {
        // Python writes these as numbers. Zeros of the same length leave every value in its place.
        let text = text.replace("NaN", "0.0").replace("Infinity", "0.000000");
        let own =
            |Member { key, value }: Member<'_>| Member { key: key.into_owned().into(), value };
        Ok(strict_members(&text)?.into_iter().map(own).collect())
    })
}

fn strict_members(object: &str) -> Result<Vec<Member<'_>>, BadRecord> {
    #[derive(Deserialize)]
    struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

    struct Members<'a>(&'a str);

    impl<'a> Visitor<'a> for Members<'a> {
        type Value = Vec<Member<'a>>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            let mut members = Vec::new();
            while let Some((Key(key), value)) = map.next_entry::<Key<'a>, &RawValue>()? {
                let start = value.get().as_ptr().addr() - self.0.as_ptr().addr();
                members.push(Member { key, value: start..start + value.get().len() });
            }
            Ok(members)
        }
    }

    let mut parser = serde_json::Deserializer::from_str(object);
    let members = parser.deserialize_map(Members(object)).map_err(invalid)?;
    parser.end().map(|()| members).map_err(invalid)
}

/// Which member should be the position. That is the one named `key`. Without a `key`, it is the one
/// named `fen`, or else the only one that has a FEN.
pub(super) fn position<'a>(
    object: &[u8],
    members: &'a [Member<'a>],
    key: Option<&str>,
) -> Result<&'a Member<'a>, BadRecord> {
    match candidates(object, members, key).as_slice() {
        [member] => Ok(member),
        [] => Err(BadRecord(format!("the object has no key {:?}", key.unwrap_or("fen")))),
        several => Err(BadRecord(ambiguity(several).to_string())),
    }
}

/// Appends a value with its meaning. An object stands for its members, down to this `depth`, since
/// Lichess has its variant in `"game": {"variant": {"key": …}}`.
pub(super) fn flatten<'a>(
    meaning: Meaning,
    value: &'a [u8],
    depth: u8,
    all: &mut Vec<(Meaning, Text<'a>)>,
) {
    let inner = (depth > 0 && value.starts_with(b"{")).then(|| members(value));
    let Some(Ok(inner)) = inner else {
        return all.push((meaning, text(value).unwrap_or(value.into())));
    };
    for Member { key, value: span } in inner {
        let inner = &value[span];
        let meaning = match (meaning, Meaning::of(key.as_bytes())) {
            (Meaning::Variant, _) if key == "key" => Meaning::Variant,
            // It may be that of an opening.
            (_, Meaning::Variant)
                if inner.starts_with(b"\"") && variant::known(inner).is_none() =>
            {
                Meaning::Unknown
            }
            (Meaning::Player | Meaning::Irrelevant, _) => meaning,
            // It may be that of another position.
            (Meaning::Clock, _) | (_, Meaning::Clock) => Meaning::PerhapsClock,
            (_, Meaning::Side | Meaning::IsToMove(_)) => Meaning::Unknown,
            (_, own) => own,
        };
        flatten(meaning, inner, depth - 1, all);
    }
}

/// Fails if an input's first value shows that the key of the positions is in doubt.
pub(super) fn check_first(value: &[u8], key: Option<&str>) -> Result<(), InputError> {
    let members = members(value).unwrap_or_default();
    let is_nested = |member: &Member<'_>| {
        let text = String::from_utf8_lossy(&value[member.value.clone()]).replace('\\', "");
        text.starts_with(['[', '{']) && bytes::looks_like_position(text.as_bytes())
    };
    match (candidates(value, &members, key).as_slice(), key) {
        ([member], _) if is_nested(member) => Err(InputError::Nested),
        ([], None) if members.iter().any(is_nested) => Err(InputError::Nested),
        ([], Some(key)) if !members.is_empty() => Err(InputError::NoSuchColumn(key.to_owned())),
        (several @ [_, _, ..], _) => Err(ambiguity(several)),
        _ => Ok(()),
    }
}

fn candidates<'a>(object: &[u8], all: &'a [Member<'a>], key: Option<&str>) -> Vec<&'a Member<'a>> {
    let named = all.iter().filter(|it| is_named(it.key.as_bytes(), key.unwrap_or("fen")));
    let named = Vec::from_iter(named);
    if key.is_some() || !named.is_empty() {
        return named;
    }
    let has_position = |member: &&Member<'_>| {
        let value = &object[member.value.clone()];
        !labels::is_ours(member.key.as_bytes())
            && value.starts_with(b"\"")
            && text(value).is_ok_and(|it| bytes::looks_like_position(&it))
    };
    all.iter().filter(has_position).collect()
}

fn ambiguity(members: &[&Member<'_>]) -> InputError {
    let keys = members.iter().take(4).map(|it| format!("the key {}", quoted(it.key.as_bytes())));
    InputError::Ambiguous(Vec::from_iter(keys).join(" and "))
}

/// A string's text. Any other value stays as it is written, for the FEN parser to refuse.
pub(super) fn text(value: &[u8]) -> Result<Text<'_>, BadRecord> {
    match value {
        [b'"', inner @ .., b'"'] if memchr::memchr2(b'\\', b'"', inner).is_none() => {
            Ok(inner.into())
        }
        [b'"', ..] => {
            Ok(serde_json::from_slice::<String>(value).map_err(invalid)?.into_bytes().into())
        }
        _ => Ok(value.into()),
    }
}

/// serde_json counts lines from the start of the value, which would mislead, so those are cut off.
fn invalid(error: serde_json::Error) -> BadRecord {
    let message = error.to_string();
    BadRecord(format!("invalid JSON: {}", message.split(" at line ").next().unwrap_or_default()))
}
