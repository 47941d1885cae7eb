//! What every command does with its output.

use std::io;

use crate::{Folder, Mock, fens};

#[test]
fn no_output_replaces_an_input_and_a_failed_run_leaves_the_last_results() {
    let (folder, mock) = (Folder::new(), Mock::start(|_| Some(200)));
    let run = "due_ms,latency_ms,status,path\n0,1,200,/\n";
    folder.write("fens", fens(1));
    folder.write("runs/a.csv", run);
    folder.shell("ln -s fens link");
    for line in [
        &format!("replay {} fens --csv link", mock.url),
        "simulate fens --csv ./fens",
        "simulate link --iolog fens",
        "simulate --csv new --iolog new",
        "plot runs/a.csv --out runs/a.csv",
        "plot runs --out runs/a.csv",
    ] {
        folder.fail(line, "it is also an input, or another output");
    }
    folder.fail("simulate absent --csv runs/a.csv", "cannot read absent");
    assert_eq!((folder.read("fens"), folder.read("runs/a.csv")), (fens(1), run.to_owned()));
}

#[test]
fn a_reader_that_has_gone_is_no_error() {
    let (folder, mock) = (Folder::new(), Mock::start(|_| Some(200)));
    folder.write("fens", fens(1));
    for line in [&format!("replay {} fens", mock.url), "simulate --requests 1", "walks"] {
        let (_, pipe) = io::pipe().unwrap();
        let output = folder.command(line).stdout(pipe).output().unwrap();
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    }
}
