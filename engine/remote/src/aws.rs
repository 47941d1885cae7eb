//! A bucket's settings, from the `AWS_` variables.
//!
//! object_store would take them as they are, and panic when it builds a request from a bad one. It
//! would also take the instance's role in place of any identity that it does not know.

use std::{collections::BTreeMap, env};

use object_store::{
    ClientConfigKey as ClientKey,
    aws::{AmazonS3Builder, AmazonS3ConfigKey as Key},
};

use crate::address::Address;

/// By their names, without those that are empty.
type Variables = BTreeMap<String, String>;

/// Where the credentials come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Identity {
    /// The bucket is public.
    Nobody,
    Keys,
    /// From AWS, in exchange for a token.
    Web,
    /// From a service beside this container or instance, over plain HTTP.
    Local,
}

/// The error names the variable at fault, and does not show its value.
pub fn settings(bucket: &str) -> Result<(AmazonS3Builder, Identity), String> {
    if !is_name(bucket) {
        return Err("a bucket's name has only letters, digits, dots and dashes".to_owned());
    }
    // A file of variables may have been saved with carriage returns.
    let variables = env::vars_os()
        .map(|(name, value)| {
            (name.to_string_lossy().into_owned(), value.to_string_lossy().trim().to_owned())
        })
        .filter(|(name, value)| name.starts_with("AWS_") && !value.is_empty());
    let variables = Variables::from_iter(variables);
    // Whoever gives an http:// endpoint means it, unless AWS_ALLOW_HTTP says otherwise.
    let mut builder = AmazonS3Builder::new().with_allow_http(true);
    for (name, value) in &variables {
        let key = match name.as_str() {
            "AWS_EC2_METADATA_SERVICE_ENDPOINT" => Ok(Key::MetadataEndpoint),
            name => name.to_ascii_lowercase().parse(),
        };
        let Ok(key) = key else { continue };
        if let Some(expected) = complaint(key, value) {
            return Err(format!("{name} must be {expected}"));
        }
        builder = match key {
            Key::Client(ClientKey::AllowHttp) => builder.with_allow_http(is_true(value)),
            Key::MetadataEndpoint => builder.with_metadata_endpoint(value.trim_end_matches('/')),
            _ => builder.with_config(key, value),
        };
    }
    let identity = identity(&builder, &variables)?;
    Ok((builder.with_bucket_name(bucket), identity))
}

/// Follows object_store's order, and fails where that would pass over what a variable asks for.
fn identity(builder: &AmazonS3Builder, variables: &Variables) -> Result<Identity, String> {
    const PROFILES: [&str; 3] =
        ["AWS_PROFILE", "AWS_DEFAULT_PROFILE", "AWS_SHARED_CREDENTIALS_FILE"];
    let has = |key| builder.get_config_value(&key).is_some();
    let has_pair = |one: &str, other: &str| match [one, other].map(|it| variables.contains_key(it))
    {
        [true, false] => Err(format!("{one} needs {other}")),
        [false, true] => Err(format!("{other} needs {one}")),
        [both, _] => Ok(both),
    };
    if builder.get_config_value(&Key::SkipSignature).is_some_and(|it| is_true(&it)) {
        Ok(Identity::Nobody)
    } else if has(Key::AccessKeyId) || has(Key::SecretAccessKey) {
        Ok(Identity::Keys)
    } else if let Some(name) = PROFILES.iter().find(|&&name| variables.contains_key(name)) {
        Err(format!(
            "{name} is set, but profiles are not read; unset it, or set the variables that \
             `aws configure export-credentials --format env` prints"
        ))
    } else if has(Key::Token) {
        Err("AWS_SESSION_TOKEN needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY".to_owned())
    } else if has_pair("AWS_ROLE_ARN", "AWS_WEB_IDENTITY_TOKEN_FILE")? {
        Ok(Identity::Web)
    } else if has(Key::ContainerCredentialsRelativeUri)
        || has_pair("AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE")?
        || !variables.get("AWS_EC2_METADATA_DISABLED").is_some_and(|it| is_true(it))
    {
        Ok(Identity::Local)
    } else {
        Err("AWS_EC2_METADATA_DISABLED is set, and no variable gives credentials; set \
             AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_SKIP_SIGNATURE=true if the bucket is public"
            .to_owned())
    }
}

/// What a value should be, if it is not.
fn complaint(key: Key, value: &str) -> Option<&'static str> {
    let is_word = value.bytes().all(|byte| byte.is_ascii_graphic());
    let is_endpoint = |it: Address| !it.is_bucket() && it.login.is_none();
    let (is_sound, expected) = match key {
        Key::Endpoint | Key::S3Endpoint | Key::StsEndpoint | Key::MetadataEndpoint => (
            is_word && value.parse().is_ok_and(is_endpoint),
            "an address such as https://host:9000, without a password",
        ),
        Key::Region | Key::DefaultRegion => (is_name(value), "a name such as eu-central-1"),
        Key::AccessKeyId | Key::Token => (is_word, "one word of ASCII"),
        Key::Client(ClientKey::AllowHttp) => (is_true(value) || is_false(value), "true or false"),
        Key::Client(ClientKey::ProxyUrl | ClientKey::ProxyExcludes) => {
            (false, "unset, since HTTPS_PROXY, HTTP_PROXY and NO_PROXY choose the proxy")
        }
        Key::Client(
            ClientKey::AllowInvalidCertificates
            | ClientKey::NoSystemCertificates
            | ClientKey::ProxyCaCertificate,
        ) => (is_false(value), "unset, since the system or SSL_CERT_FILE gives the certificates"),
        _ => return None,
    };
    (!is_sound).then_some(expected)
}

/// These are object_store's spellings.
fn is_true(value: &str) -> bool {
    ["1", "true", "on", "yes", "y"].iter().any(|it| it.eq_ignore_ascii_case(value))
}

fn is_false(value: &str) -> bool {
    ["0", "false", "off", "no", "n"].iter().any(|it| it.eq_ignore_ascii_case(value))
}

fn is_name(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}
