//! `syzring label` destroys no file, and shows none to more people.

use std::{
    fs::{self, File},
    io::{Read, Write},
    os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink},
    path::{Path, PathBuf},
    process::Stdio,
};

use tempfile::TempDir;

use crate::{
    harness::{BINARY, QUEEN, command, eventually, finish, folder_with},
    label_command::{WDL, run},
};

/// A folder with a file of one position, which has this mode.
fn input(mode: u32) -> (TempDir, PathBuf) {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("a.epd");
    fs::write(&file, QUEEN).unwrap();
    fs::set_permissions(&file, fs::Permissions::from_mode(mode)).unwrap();
    (folder, file)
}

fn text(file: &Path) -> String {
    fs::read_to_string(file).unwrap().replace(QUEEN, "Q")
}

#[test]
fn a_run_that_fails_leaves_the_old_output() {
    let folder = TempDir::new().unwrap();
    let out = folder.path().join("out");
    fs::write(&out, "old").unwrap();
    let packed = zstd::encode_all(format!("{QUEEN}\n").repeat(9000).as_bytes(), 0).unwrap();
    for (name, text, cause) in [
        ("empty.epd", &b"# a\n"[..], "has no positions"),
        ("cut.epd.zst", &packed[..packed.len() - 2], "incomplete"),
        ("cut.json", format!("[\"{QUEEN}\",").as_bytes(), "closing ]"),
        ("a.parquet", format!("PAR1\x15\x04{QUEEN}\n").as_bytes(), "Python package"),
    ] {
        let input = folder.path().join(name);
        fs::write(&input, text).unwrap();
        let run = run(&input, &out, &[]);
        assert!(run.code == Some(1) && run.stderr.contains(cause), "{}", run.stderr);
        assert_eq!((run.stderr.lines().count(), fs::read(&input).unwrap()), (1, text.to_vec()));
        fs::remove_file(input).unwrap();
        assert_eq!(fs::read(&out).unwrap(), b"old");
        assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    }
}

#[test]
fn a_damaged_table_leaves_the_input_as_it_was() {
    let (tables, (folder, file)) = (folder_with("KQvK"), input(0o644));
    let table = tables.path().join("KQvK.rtbw");
    let mut bytes = fs::read(&table).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    fs::write(&table, bytes).unwrap();
    let run = run(&file, &file, &["--standard", tables.path().to_str().unwrap()]);
    assert!(run.code == Some(1) && run.stderr.contains("KQvK.rtbw"), "{}", run.stderr);
    assert_eq!((text(&file), folder.path().read_dir().unwrap().count()), ("Q".into(), 1));
}

#[test]
fn the_output_keeps_its_link_and_its_mode_or_is_a_stream() {
    let folder = TempDir::new().unwrap();
    let [file, link] = ["file", "link"].map(|it| folder.path().join(it));
    fs::write(&file, QUEEN).unwrap();
    fs::set_permissions(&file, fs::Permissions::from_mode(0o600)).unwrap();
    symlink(&file, &link).unwrap();
    run(&link, &link, WDL);
    assert!(link.is_symlink() && fs::read_to_string(&file).unwrap().ends_with("tb_wdl 2;"));
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let dangling = folder.path().join("dangling");
    symlink("new", &dangling).unwrap();
    run(&file, &dangling, WDL);
    assert!(dangling.is_symlink() && folder.path().join("new").is_file());
    for stream in ["-", "/dev/stdout"] {
        let piped =
            finish(command(BINARY).args(["label", "-", "-o", stream]).args(WDL), QUEEN.as_bytes());
        assert_eq!(piped.stdout, format!("{QUEEN} tb_wdl 2;"));
    }
}

#[test]
fn text_that_merely_has_a_position_in_it_is_left_alone() {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("a");
    for old in [format!("(lp0\nV{QUEEN}\np1\na."), format!("fens = [\n\"{QUEEN}\",\n]\n")] {
        fs::write(&file, &old).unwrap();
        let run = run(&file, &file, &[]);
        assert!(run.code == Some(1) && run.stderr.contains("is not positions"), "{}", run.stderr);
        assert_eq!(fs::read_to_string(&file).unwrap(), old);
    }
}

#[test]
fn a_file_named_like_an_unfinished_output_is_not_touched() {
    let (folder, file) = input(0o644);
    let [out, part] = ["out", "out.part"].map(|it| folder.path().join(it));
    fs::hard_link(&file, &part).unwrap();
    assert_eq!(run(&file, &out, WDL).code, Some(0));
    assert_eq!([&file, &part, &out].map(|it| text(it)), ["Q", "Q", "Q tb_wdl 2;"]);
}

#[test]
fn an_output_that_changes_during_the_run_is_left_as_it_is() {
    let append = |out: &Path| File::options().append(true).open(out)?.write_all(b" more");
    let save = |out: &Path| {
        fs::write(out.with_extension("new"), "Q more")?;
        fs::rename(out.with_extension("new"), out)
    };
    for (change, exists) in [(&append as &dyn Fn(&Path) -> _, true), (&save, true), (&save, false)]
    {
        let (folder, out) = input(0o644);
        if !exists {
            fs::remove_file(&out).unwrap();
        }
        let mut label = command(BINARY);
        label.args(["label", "-", "--out"]).arg(&out).stdin(Stdio::piped()).stderr(Stdio::piped());
        let mut label = label.spawn().unwrap();
        // The run has begun once it has a file in that folder, and cannot end before its input.
        eventually(|| {
            let open = fs::read_dir(format!("/proc/{}/fd", label.id())).unwrap().flatten();
            open.filter_map(|it| fs::read_link(it.path()).ok())
                .any(|it| it.parent() == Some(folder.path()) && it != out)
        });
        change(&out).unwrap();
        label.stdin.take().unwrap().write_all(QUEEN.as_bytes()).unwrap();
        let run = label.wait_with_output().unwrap();
        assert!(
            !run.status.success() && String::from_utf8_lossy(&run.stderr).contains("has changed")
        );
        assert_eq!((text(&out), folder.path().read_dir().unwrap().count()), ("Q more".into(), 1));
    }
}

#[test]
fn an_input_that_is_cut_while_it_is_read_is_an_error() {
    let (_folder, file) = input(0o644);
    // The run cannot get to its end while nobody takes its output.
    fs::write(&file, format!("{QUEEN}\n{}", "\n".repeat(1 << 20))).unwrap();
    let mut label = command(BINARY);
    label
        .arg("label")
        .arg(&file)
        .args(["--out", "-"])
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut label = label.spawn().unwrap();
    label.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    fs::write(&file, "").unwrap();
    let run = label.wait_with_output().unwrap();
    assert!(!run.status.success() && String::from_utf8_lossy(&run.stderr).contains("has changed"));
}

#[test]
fn an_input_that_is_being_written_is_not_replaced() {
    let (_folder, file) = input(0o644);
    let logger = File::options().append(true).open(&file).unwrap();
    let refused = run(&file, &file, WDL);
    assert!(refused.code == Some(1) && refused.stderr.contains("is writing"), "{}", refused.stderr);
    for stream in ["-", "/dev/stdout"] {
        let mut label = command(BINARY);
        label.arg("label").arg(&file).args(["--out", stream]).stdout(logger.try_clone().unwrap());
        assert!(!label.output().unwrap().status.success());
    }
    assert_eq!(text(&file), "Q");
}

#[test]
fn in_place_the_owner_and_the_attributes_stay() {
    let (_folder, file) = input(0o640);
    xattr::set(&file, "user.origin", b"club").expect("the temporary folder takes attributes");
    // Only root may give a file away.
    let _ = chown(&file, Some(1234), Some(5678));
    let access = || file.metadata().map(|it| (it.uid(), it.gid(), it.mode())).unwrap();
    let before = access();
    assert_eq!(run(&file, &file, WDL).code, Some(0));
    assert_eq!((text(&file), access()), ("Q tb_wdl 2;".into(), before));
    assert_eq!(xattr::get(&file, "user.origin").unwrap().unwrap(), b"club");
}

#[test]
fn the_output_is_as_private_as_the_input() {
    for (mode, expected) in [(0o600, 0o600), (0o640, 0o660), (0o604, 0o600), (0o644, 0o666)] {
        let (folder, file) = input(mode);
        let [new, old] = ["new", "old"].map(|it| folder.path().join(it));
        fs::write(&old, "").unwrap();
        let by_default = old.metadata().unwrap().mode() & 0o777;
        fs::set_permissions(&old, fs::Permissions::from_mode(0o666)).unwrap();
        for (out, expected) in [(new, expected & by_default), (old, expected)] {
            run(&file, &out, WDL);
            assert_eq!(out.metadata().unwrap().mode() & 0o777, expected, "{mode:o}");
        }
    }
}
