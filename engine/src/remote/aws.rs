//! A bucket's settings, from the `AWS_` variables.
//!
//! object_store would take them as they are, and panic when it builds a request from a bad one.

use std::env;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};

use super::Address;

/// The error names the variable at fault, and does not show its value.
pub fn settings(bucket: &str) -> Result<AmazonS3Builder, String> {
    if !is_name(bucket) {
        return Err("a bucket's name has only letters, digits, dots and dashes".to_owned());
    }
    let mut settings = AmazonS3Builder::new().with_bucket_name(bucket);
    for (name, value) in env::vars_os() {
        let (name, value) = (name.to_string_lossy(), value.to_string_lossy());
        let key = name.to_ascii_lowercase().parse().ok().filter(|_| name.starts_with("AWS_"));
        // A file of variables may have been saved with carriage returns.
        let (Some(key), value) = (key, value.trim()) else { continue };
        if let Some(expected) = complaint(key, value) {
            return Err(format!("{name} must be {expected}"));
        } else if !value.is_empty() && key != Key::Bucket {
            settings = settings.with_config(key, value);
        }
    }
    Ok(settings)
}

/// What a value should be, if it is not.
fn complaint(key: Key, value: &str) -> Option<&'static str> {
    let is_word = value.bytes().all(|byte| byte.is_ascii_graphic());
    let is_endpoint = |it: Address| it.url().scheme() != "s3" && it.login().is_none();
    let (is_sound, expected) = match key {
        Key::Endpoint | Key::S3Endpoint | Key::StsEndpoint | Key::MetadataEndpoint => (
            is_word && value.parse().is_ok_and(is_endpoint),
            "an address such as https://host:9000, without a password",
        ),
        Key::Region | Key::DefaultRegion => (is_name(value), "a name such as eu-central-1"),
        Key::AccessKeyId | Key::Token => (is_word, "one word of ASCII"),
        _ => return None,
    };
    (!is_sound && !value.is_empty()).then_some(expected)
}

fn is_name(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}
