//! Passwords from the environment, which other users cannot read as they can a command line.
//!
//! Each names the scheme, the host and the port that it is for. A netrc file names only the host, so
//! its password would go out over plain HTTP as well.

use std::{env, io};

use reqwest::Url;

use crate::address::{Address, Login};

const MALFORMED: &str = "SYZRING_LOGINS must be addresses such as https://USER:PASSWORD@HOST, with \
    spaces between them, and with any / ? # \\ % or space in a login percent-encoded";

/// The login of the first address in `SYZRING_LOGINS` whose folder has this URL.
///
/// # Errors
///
/// If any of them is malformed. The message shows none of it.
pub fn login_for(url: &Url) -> io::Result<Option<Login>> {
    let text = env::var_os("SYZRING_LOGINS").unwrap_or_default();
    let parse = |text: &str| text.parse().ok().filter(|it: &Address| it.login.is_some());
    let folders = text.to_str().and_then(|it| it.split_whitespace().map(parse).collect());
    let folders: Vec<_> = folders.ok_or(io::Error::new(io::ErrorKind::InvalidInput, MALFORMED))?;
    let as_folder = |url: &Url| format!("{}/", url.path().trim_end_matches('/'));
    let found = folders.into_iter().find(|folder| {
        folder.url().origin() == url.origin()
            && as_folder(url).starts_with(&as_folder(folder.url()))
    });
    Ok(found.and_then(|folder| folder.login))
}

impl Address {
    /// Unless it has a login of its own, gives it the one that `SYZRING_LOGINS` has for it.
    pub(crate) fn with_known_login(mut self) -> io::Result<Address> {
        if self.login.is_none() {
            self.login = login_for(self.url())?;
        }
        Ok(self)
    }
}
