//! Each top-level module of the engine and of the server imports only from those before it.

use std::{
    fs,
    path::{Path, PathBuf},
};

#[test]
fn the_engine_imports_in_order() {
    let order = "sync table fen error probe disk_cache catalog remote schedule config io verify store \
         request api";
    assert_eq!(violations("src", order), [""; 0]);
}

#[test]
fn the_server_imports_in_order() {
    let order = "util query input observe http serve commands cli";
    assert_eq!(violations("../server/src", order), [""; 0]);
}

#[test]
fn only_the_servers_commands_use_the_engines_internals() {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("../server/src");
    let uses_them = |file: &PathBuf| fs::read_to_string(file).unwrap().contains("internals::");
    let users = rust_files(&src).into_iter().filter(uses_them);
    let (commands, others): (Vec<_>, Vec<_>) =
        users.partition(|file| file.starts_with(src.join("commands")));
    assert!(!commands.is_empty());
    // The metrics name the disks beneath each device, which the engine finds in sysfs. And all HTTP
    // clients are set up alike.
    let exceptions = ["tests.rs", "util/disks.rs", "util/http_client.rs"];
    let is_excepted = |file: &PathBuf| exceptions.iter().any(|it| file.ends_with(it));
    assert!(others.iter().all(is_excepted), "{others:?}");
}

/// `src/sync.rs` says why.
#[test]
fn no_static_in_the_libraries_makes_a_thread_wait() {
    let can_block = |line: &&str| {
        let line = line.trim_start().trim_start_matches("pub ");
        let kinds = ["Once ", "Lock<", "Mutex<", "Condvar"];
        line.starts_with("static ") && kinds.iter().any(|kind| line.contains(kind))
    };
    let engine = Path::new(env!("CARGO_MANIFEST_DIR"));
    let files = ["src", "fathom/src", "python/src"].map(|src| rust_files(&engine.join(src)));
    for file in files.concat().iter().filter(|file| !file.ends_with("tests.rs")) {
        let source = fs::read_to_string(file).unwrap();
        assert_eq!(source.lines().find(can_block), None, "{}", file.display());
    }
}

#[test]
fn every_form_of_import_is_seen() {
    let code = "use crate::{a::{X, y}, B, c::Z};\n// crate::no\nfn f() { crate::d::g(super::e) }";
    assert_eq!(imports(code, 2), ["a", "B", "c", "d"]);
    assert_eq!(imports(code, 1), ["a", "B", "c", "d", "e"]);
}

/// Describes each import in the crate at `src` that goes against `order`.
///
/// A name that the crate's root re-exports counts as one too, because it hides which module it
/// comes from. So does a module that `order` leaves out.
fn violations(src: &str, order: &str) -> Vec<String> {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join(src);
    let order: Vec<_> = order.split(' ').collect();
    let mut found = Vec::new();
    for file in rust_files(&src) {
        let path = file.strip_prefix(&src).unwrap().with_extension("");
        let parts = path.iter().map(|part| part.to_str().unwrap());
        let module: Vec<_> = parts.filter(|&part| part != "mod").collect();
        if module == ["lib"] || module == ["main"] {
            continue;
        }
        let Some(place) = order.iter().position(|&name| name == module[0]) else {
            found.push(format!("{} has no place in the order", module[0]));
            continue;
        };
        for name in imports(&fs::read_to_string(&file).unwrap(), module.len()) {
            if !order[..=place].contains(&name.as_str()) {
                found.push(format!("{} imports crate::{name}", module.join("::")));
            }
        }
    }
    found
}

/// The names that a module takes from the crate's root, which is `depth` levels above it.
/// Comments and the unit tests at the end of the file are left out.
fn imports(source: &str, depth: usize) -> Vec<String> {
    let before_tests = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let lines = before_tests.lines().filter(|line| !line.trim_start().starts_with("//"));
    let code = lines.collect::<Vec<_>>().join(" ").replace(&"super::".repeat(depth), "crate::");
    code.split("crate::").skip(1).flat_map(first_names).collect()
}

/// The name with which a path starts or, for a group in braces, with which each of its paths does.
fn first_names(path: &str) -> Vec<String> {
    let mut starts = vec![path];
    let mut nesting = 0;
    for (at, character) in path.char_indices() {
        nesting += i32::from(character == '{') - i32::from(character == '}');
        match (nesting, character) {
            (..=0, _) => break,
            (1, '{' | ',') => starts.push(path[at + 1..].trim_start()),
            _ => {}
        }
    }
    let is_in_name = |&character: &char| character.is_alphanumeric() || "_*".contains(character);
    let names = starts.iter().map(|start| start.chars().take_while(is_in_name).collect::<String>());
    names.filter(|name| !name.is_empty()).collect()
}

fn rust_files(path: &Path) -> Vec<PathBuf> {
    if path.is_dir() {
        path.read_dir().unwrap().flat_map(|entry| rust_files(&entry.unwrap().path())).collect()
    } else {
        Vec::from_iter(path.extension().is_some_and(|it| it == "rs").then(|| path.to_owned()))
    }
}
