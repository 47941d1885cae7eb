use crate::Folder;

/// A peer that is syzring itself, with more flags.
fn peer(folder: &Folder, flags: &str) {
    folder.write("peer", format!("#!/bin/bash\nexec -a syzring \"$BENCH\" \"$@\" {flags}\n"));
    folder.shell("chmod +x peer");
}

#[test]
fn two_servers_are_measured_on_invented_tables_if_their_answers_agree() {
    let folder = Folder::new();
    folder.write("fens", folder.succeed("all-names tables --pieces 4 --count 800"));
    assert_eq!(folder.0.path().join("tables").read_dir().unwrap().count(), 70);
    folder.fail("all-names tables", "not empty");

    let measure = "in-memory fens --standard tables --peer ./peer --cache 0";
    peer(&folder, "");
    let table = folder.succeed(measure);
    let names = Vec::from_iter(table.lines().filter_map(|line| line.split(' ').next()));
    assert_eq!(names, ["server", "syzring", "peer", "ratio"]);

    folder.succeed("all-names draws --pieces 4 --count 0");
    peer(&folder, "--standard draws");
    folder.fail(measure, "answers differ");

    folder.succeed("all-names fewer --pieces 3 --count 0");
    folder.fail("in-memory fens --standard fewer", "do not cover");
}

#[test]
fn single_requests_are_timed_beside_each_load() {
    let folder = Folder::new();
    folder.write("fens", folder.succeed("all-names tables --pieces 3 --count 5"));
    let table = folder.succeed("in-memory fens --standard tables --beside-bulk 50ms");
    assert!(table.lines().count() == 7 && table.contains("500 batches"), "{table}");
}

#[test]
fn the_cost_of_a_read_is_measured_beside_pread() {
    let folder = Folder::new();
    folder.write("fens", folder.succeed("all-names tables --pieces 4 --count 800"));
    let table = folder.succeed("flash fens --standard tables --rounds 1 --block-cache 0");
    let reads = |line: &str| line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() > 0.0;
    assert_eq!(Vec::from_iter(table.lines().skip(1).take(3).map(reads)), [false, true, true]);
    assert!(table.contains("times as fast as pread"), "{table}");
    folder.fail("flash fens --standard tables --rounds 1 --block-cache 1GiB", "nothing is read");
}
