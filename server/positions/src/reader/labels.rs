//! Finds our own labels in a line, so that they are neither read as part of a position nor doubled.

use std::borrow::Cow;

use super::bytes::SEPARATORS;

/// What their names begin with.
const PREFIX: &str = "tb_";

/// Whether a column, a key or a cell begins with the name of a label.
pub fn is_ours(name: &[u8]) -> bool {
    name.starts_with(PREFIX.as_bytes())
}

/// Removes the labels that are `chosen` by their name and value. A label is an EPD operation such as
/// ` tb_wdl 2;`, or a column such as `,tb_wdl=2`. What stands between quotes is none.
pub fn without<'a>(
    line: &'a [u8],
    mut chosen: impl FnMut(&[u8], &'a [u8]) -> bool,
) -> Cow<'a, [u8]> {
    if memchr::memchr(b'_', line).is_none() {
        return line.into();
    }
    let quotes = |text: &[u8]| memchr::memchr_iter(b'"', text).count();
    let is_balanced = quotes(line) % 2 == 0;
    let (mut kept, mut done, mut start, mut is_quoted) = (Vec::new(), 0, 0, false);
    // A label has no separator within it, and ends where its part of the line does.
    for part in line.split(|byte| SEPARATORS.contains(byte)) {
        let end = start + part.len();
        for at in memchr::memmem::find_iter(part, PREFIX) {
            let rest = &part[at + PREFIX.len()..];
            let name = rest.iter().take_while(|byte| byte.is_ascii_lowercase()).count();
            let label = match (&line[done..start + at], rest.get(name), line.get(end)) {
                ([before @ .., b' '], Some(b' '), Some(b';')) => (before, end + 1),
                ([before @ .., b' ', b'|', b' '], Some(b'='), _) => {
                    (before, start + part.trim_ascii_end().len())
                }
                ([before @ .., _], Some(b'='), _) if at == 0 => (before, end),
                _ => continue,
            };
            let is_text = is_balanced && is_quoted ^ (quotes(&part[..at]) % 2 == 1);
            if !is_text && chosen(&part[at..][..PREFIX.len() + name], &rest[name + 1..]) {
                kept.extend_from_slice(label.0);
                done = label.1;
            }
            break;
        }
        (start, is_quoted) = (end + 1, is_quoted ^ (quotes(part) % 2 == 1));
    }
    kept.extend_from_slice(&line[done..]);
    kept.into()
}
