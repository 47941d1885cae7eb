use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
    process::Stdio,
    thread,
    time::Duration,
};

use serde_json::json;

use crate::{Folder, Mock, fens};

pub const EXPERIMENT: &str = "experiment fens --server ./server --standard tables --reset ./reset \
                          --disk sda --out out --clients 2";

/// A disk, a reset command, and a server that notes its arguments and then runs the baseline. The
/// positions have a rook, so the one table is never read.
pub fn laboratory() -> Folder {
    let folder = Folder::new();
    folder.write("fens", fens(4));
    folder.write("tables/KQvK.rtbw", [0; 80]);
    folder.write("sda/stat", "1 0 8 0 0 0 0 0 0 0 0\n");
    folder.write("sda/queue/scheduler", "none [mq-deadline]\n");
    let reset = r#"echo "reset$DEPTH" >>events; grep -q mq-deadline sda/queue/scheduler"#;
    let server = r#"
        cat sda/queue/scheduler >scheduler-at-start
        [ -e pid ] && [ -e pipe ] && mv pipe counters
        echo $$ >pid
        echo "server $*" | sed 's/ --max-wait=1h//; s/ --standard tables//; s/ --bind.*//' >>events
        while [ "$1" != --bind ]; do
            [ "$1" = --unknown ] && echo no such flag && exit 2
            shift
        done
        exec "$BENCH" baseline --standard tables "$@""#;
    for (name, script) in [("reset", reset), ("server", server)] {
        // A file cannot be run while it is open for writing, and a process that another test forks
        // could inherit our descriptor. So `install` writes the file that is run.
        folder.write("script", format!("#!/bin/sh\n{script}\n"));
        folder.shell(&format!("install script {name}"));
    }
    folder
}

#[test]
fn each_run_is_reset_and_differs_in_one_factor() {
    let folder = laboratory();
    let summary = folder.succeed(&format!(
        "{EXPERIMENT} --repeats 2 --hot-prefix sda --vary flag:--io=a,b --vary no-prefix \
         --vary disk:queue/scheduler=none --vary baseline --vary peer:./server --vary env:DEPTH=4 \
         -- --common"
    ));
    let events_of = |variant: &str| match variant {
        "control" | "queue/scheduler=none" => "reset\nserver --common --hot-prefix sda\n".into(),
        "no-prefix" => "reset\nserver --common\n".into(),
        "baseline" => "reset\n".into(),
        "server" => "reset\nserver --hot-prefix sda\n".into(),
        "DEPTH=4" => "reset4\nserver --common --hot-prefix sda\n".into(),
        flag => format!("reset\nserver --common {flag} --hot-prefix sda\n"),
    };
    let results = folder.json("out/results.json");
    let mut turns = BTreeMap::new();
    for row in results["rows"].as_array().unwrap() {
        for run in row["runs"].as_array().unwrap() {
            turns.insert(run["turn"].as_u64(), events_of(row["name"].as_str().unwrap()));
        }
    }
    assert_eq!(turns.len(), 16);
    assert_eq!(folder.read("events"), String::from_iter(turns.into_values()));
    assert_eq!(summary.lines().filter(|row| row.ends_with("| same |")).count(), 8, "{summary}");
    assert_eq!(folder.read("out/summary.md"), summary);
    assert_eq!(folder.read("out/io-b.c2.r2.csv").lines().count(), 5);
}

#[test]
fn a_result_records_its_settings_and_flags_a_run_that_read_nothing() {
    let folder = laboratory();
    folder.write("sda/queue/iosched/fifo_batch", "16\n");
    folder.write("sda/device/queue_depth", "32\n");
    let line = format!(
        "{EXPERIMENT} --repeats 1 --rate 500 --set disk:device/queue_depth=1 \
         --cross disk:queue/scheduler=mq-deadline,none --vary disk:queue/iosched/fifo_batch=4 \
         -- --common"
    );
    let summary = folder.succeed(&line);
    assert!(summary.contains("> **Not cold: 8 of the runs read nothing"), "{summary}");
    let results = folder.json("out/results.json");
    assert_eq!((&results["rig"], &results["modelled"]), (&json!("disks"), &json!(false)));
    assert!(results["command"].as_str().unwrap().ends_with("fifo_batch=4 -- --common"));
    assert_eq!(results["version"], env!("CARGO_PKG_VERSION"));
    let kernel = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    assert_eq!(results["kernel"], kernel.trim());
    folder.shell("sha256sum server >sum");
    assert_eq!(results["programs"]["./server"], folder.read("sum")[..64]);

    for (row, scheduler, batch) in [(0, "mq-deadline", 16), (3, "mq-deadline", 4), (7, "none", 16)]
    {
        let disks = json!({ "sda": {
            "device/queue_depth": "1",
            "queue/iosched/fifo_batch": batch.to_string(),
            "queue/scheduler": scheduler,
        } });
        let command = "./server --common --max-wait=1h --standard tables";
        let setup = json!({ "command": command, "disks": disks });
        assert_eq!(results["rows"][row]["setup"], setup);
        assert_eq!(results["rows"][row]["runs"][0]["cold"], false);
    }
    assert_eq!(results["rows"][7]["load"], "500 a second");
    assert_eq!(folder.read("sda/device/queue_depth"), "32");

    let events = folder.read("events");
    folder.fail(&line, "out already holds results");
    assert_eq!((folder.read("events"), folder.read("out/summary.md")), (events, summary));
}

#[test]
fn disks_are_set_before_the_server_starts_and_only_if_the_tables_are_there() {
    let folder = laboratory();
    let line = format!("{EXPERIMENT} --repeats 1 --set disk:queue/scheduler=none --vary placebo");
    folder.succeed(&line);
    assert_eq!(folder.read("scheduler-at-start"), "none");
    folder.shell("rm -r out tables/*; echo '[mq-deadline]' >sda/queue/scheduler");
    folder.fail(&line, "tables holds no tables");
    assert_eq!(folder.read("sda/queue/scheduler"), "[mq-deadline]\n");
}

#[test]
fn a_server_gets_a_long_max_wait_unless_one_is_given() {
    let folder = laboratory();
    folder.succeed(&format!("{EXPERIMENT} --repeats 1 --vary flag:--max-wait=2s"));
    let rows = &folder.json("out/results.json")["rows"];
    for (row, time) in [(0, "1h"), (1, "2s")] {
        let command = format!("./server --max-wait={time} --standard tables");
        assert_eq!(rows[row]["setup"]["command"], command);
    }
}

#[test]
fn a_variable_of_the_last_reset_is_undone_by_a_plain_one() {
    let folder = laboratory();
    folder.succeed(&format!("{EXPERIMENT} --repeats 1 --cross env:DEPTH=1,1.0"));
    assert!(folder.read("events").ends_with("server\nreset\n"));
}

#[test]
fn other_answers_fail_the_experiment_and_counters_are_per_request() {
    let folder = laboratory();
    folder.write("counters", r#"{"seeks": 10}"#);
    let root = folder.0.path().to_owned();
    let peer = Mock::start(move |_| {
        fs::write(root.join("counters"), r#"{"seeks": 30}"#).unwrap();
        fs::write(root.join("sda/stat"), "9 0 72 0 0 0 0 0 0 0 0").unwrap();
        Some(200)
    });
    let line = format!("{EXPERIMENT} --repeats 1 --counters counters --vary peer:{}", peer.url);
    let summary = folder.fail(&line, "answers failed or differ");
    assert!(summary.contains("| KiB | Reads | seeks | Answers |"), "{summary}");
    assert!(summary.ends_with("| 8.00 | 2.00 | 5.00 | differ |\n"), "{summary}");
}

#[test]
fn without_a_file_the_requests_are_walks_in_the_tables_that_the_reset_provides() {
    let folder = laboratory();
    let peer = Mock::start(|_| Some(200));
    folder.shell("mv tables unmounted; echo '[ -e tables ] || mv unmounted tables' >>reset");
    let experiment = EXPERIMENT.replace(" fens", "");
    let flags = format!("--repeats 1 --limit 4 --warm-up 0 --vary peer:{}", peer.url);
    // The table is a dummy, so the control cannot answer.
    folder.fail(&format!("{experiment} {flags}"), "answers failed or differ");
    let walks = folder.succeed("walks --endgames KQvK --count 4").replace(' ', "_");
    let expected = BTreeSet::from_iter(walks.lines().map(|fen| format!("/standard?fen={fen}")));
    assert_eq!(BTreeSet::from_iter(peer.paths()), expected);
}

#[test]
fn a_signal_restores_the_disk_and_stops_the_server() {
    for signal in ["INT", "TERM", "HUP"] {
        let folder = laboratory();
        folder.write("sda/queue/iosched/fifo_batch", "7\n");
        // The server puts this pipe in place of the counters, which holds its run open.
        folder.shell("echo {} >counters; mkfifo pipe; touch pid");
        let line = format!("{EXPERIMENT} --set disk:queue/scheduler=none --counters counters");
        let line = line + " --vary flag:--other";
        let mut command = folder.command(&line);
        let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        while folder.read("sda/queue/scheduler") != "none" || folder.0.path().join("pipe").exists()
        {
            assert!(child.try_wait().unwrap().is_none(), "it ended before changing the disk");
            thread::sleep(Duration::from_millis(1));
        }
        // The kernel resets the parameters when the scheduler changes.
        folder.write("sda/queue/iosched/fifo_batch", "16\n");
        folder.shell(&format!("exec >counters; kill -{signal} {}; echo {{}}", child.id()));

        assert_eq!(child.wait().unwrap().code(), Some(1));
        assert_eq!(folder.read("sda/queue/scheduler"), "mq-deadline");
        assert_eq!(folder.read("sda/queue/iosched/fifo_batch"), "7");
        assert!(!Path::new("/proc").join(folder.read("pid").trim()).exists());
    }
}

#[test]
fn failures_name_their_cause() {
    let folder = laboratory();
    let fail = |more, cause| {
        folder.shell("rm -rf out");
        folder.fail(&format!("{EXPERIMENT} {more}"), cause)
    };
    // With this seed the control comes first, and so is reported.
    let summary = fail("--vary flag:--unknown --order-seed 1", "no such flag");
    assert!(summary.contains("| control |") && summary.contains("1 of 6 runs"), "{summary}");
    fail("--vary model:degraded", "real disks have no model");
    fail("--vary disk:device/queue_depth=1", "sda/device/queue_depth");
    fail("--vary disk:../sdb/queue/scheduler=none", "from the disk's folder");
    fail("--vary env:DEPTH", "expected NAME=VALUE");
    fail("--vary colour", "expected usual");
    fail("--vary baseline --vary baseline", "two variants are named baseline");
    fail("--vary peer:./absent", "cannot start ./absent");
    folder.write("sda/queue/scheduler", "bfq");
    fail("", "the reset command failed");
}
