//! The names of tags.

/// A tag's name, if a quote follows it as it should.
pub fn tag_name(line: &[u8]) -> Option<&[u8]> {
    let (name, rest) = split_tag(line)?;
    let is_tag = name.first()?.is_ascii_alphabetic() && rest.trim_ascii_start().starts_with(b"\"");
    is_tag.then_some(name)
}

/// The name after an opening bracket, and what follows it.
pub fn split_tag(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let rest = text.strip_prefix(b"[")?.trim_ascii_start();
    let len = rest.iter().take_while(|&&byte| byte.is_ascii_alphanumeric() || byte == b'_').count();
    Some(rest.split_at(len))
}
