//! The input is each of the things that are parsed for remote tables: an index page, a list of
//! folders, an address, a login, and the disk cache's files.

#![no_main]

use std::{fs, sync::LazyLock};

use libfuzzer_sys::fuzz_target;
use syzring_engine::DiskCache;
use syzring_remote::{Address, from_note, names_on_page, to_note, without_login};
use syzring_upkeep::folders::location::{self, Location};

static FOLDER: LazyLock<Address> = LazyLock::new(|| "http://host/tables/".parse().unwrap());

fuzz_target!(|input: &[u8]| {
    // No name leads out of its folder, or breaks a line of the cache's note.
    for name in names_on_page(FOLDER.url(), input) {
        let inner = name.strip_suffix('/').unwrap_or(&name);
        assert!(!inner.contains(['/', '\t', '\n']), "{name:?}");
        let url = FOLDER.join(&name).url().to_string();
        assert!(url.len() > FOLDER.url().as_str().len(), "{name:?}");
        assert!(url.starts_with(FOLDER.url().as_str()), "{name:?}");
    }

    let text = String::from_utf8_lossy(input);
    let contents = from_note(&text);
    assert_eq!(from_note(&to_note(&contents)), contents);

    // Whatever follows a login's host, the login is for that host, or the address is refused.
    match format!("http://me:secret@host/{text}").parse::<Address>() {
        Ok(address) => {
            assert_eq!(address.url().host_str(), Some("host"));
            assert!(address.login.is_some_and(|login| login.password == "secret"));
        }
        Err(why) => assert!(text.contains(['@', '?']), "{why}"),
    }

    // Whatever follows a password, it is not shown.
    let list = format!("http://me:\u{1f511}@{}", text.replace('\u{1f511}', ""));
    for folder in location::split(list.as_bytes()) {
        let shown = match folder {
            Location::Local(path) => path.display().to_string(),
            Location::Remote(text) => {
                text.parse::<Address>().map_or(without_login(&text), |it| it.to_string())
            }
        };
        assert!(!shown.contains('\u{1f511}'), "{shown}");
    }
    location::split(input);

    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("syzring-1.index"), input).unwrap();
    let segments = fs::File::create(folder.path().join("syzring-1.segments")).unwrap();
    segments.set_len(500 * input.len() as u64).unwrap();
    DiskCache::open(&folder, Some(1 << 20)).unwrap();
});
