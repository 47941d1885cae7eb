use crate::Folder;

fn event(time: f32, name: &str, disk: &str, operation: &str, mib: u64, len_mib: u64) -> String {
    format!(
        "  iou-wrk-9-12  [001] ...1.  {time:.6}: block_{name}: {disk} {operation} 4096 () \
             {} + {} [iou-wrk-9]\n",
        mib * 2048,
        len_mib * 2048,
    )
}

#[test]
fn sorted_merged_and_direct_reads_are_told_apart() {
    let trace = [
        "# tracer: nop\n".to_owned(),
        "dd-7 [000] ..... 1.000000: block_bio_queue: 8,0 RA 20480 + 2048 [dd]\n".to_owned(),
        event(1.0, "rq_insert", "8,0", "RA", 10, 1),
        event(1.0, "rq_insert", "8,0", "RA", 91, 1),
        event(1.0, "rq_insert", "8,0", "R", 50, 1),
        event(1.0, "rq_issue", "8,0", "RA", 10, 1),
        event(1.1, "rq_issue", "8,0", "WS", 999, 1),
        event(1.2, "rq_issue", "8,0", "R", 50, 1),
        event(1.5, "rq_issue", "8,0", "RA", 90, 2),
        event(2.0, "rq_issue", "8,16", "R", 30, 1),
        event(2.1, "rq_issue", "8,16", "R", 1, 1),
    ];
    let folder = Folder::new();
    folder.write("trace", trace.concat());
    let report = folder.succeed("head-travel trace --show 3");
    let rows = report.lines().skip(1).map(|row| row.split_whitespace().collect::<Vec<_>>());
    assert_eq!(
        rows.map(|words| words.join(" ")).collect::<Vec<_>>(),
        [
            "8,0 3 2.0 40.3 26.0 0.64 500",
            "arrived 10 90 50",
            "issued 10 50 90",
            "8,16 2 1.0 15.0 15.0 1.00 0",
            "arrived 30 1",
            "issued 30 1",
        ]
    );
    folder.write("empty", "# tracer: nop\n");
    folder.fail("head-travel empty", "holds no block_rq_issue event");
    folder.fail("head-travel trace --model", "needs each disk's block_rq_complete events");
}

#[test]
fn the_model_orders_a_trace_by_its_own_settings() {
    // The first read to end was issued before the trace began, and the last two never end.
    let mut trace = event(0.5, "rq_complete", "8,0", "R", 7, 1);
    let reads = [0, 21, 82, 43, 64];
    trace.extend(reads.map(|mib| event(1.0, "bio_queue", "8,0", "R", mib, 1)));
    for (mib, time) in reads.into_iter().zip([1.0, 1.2, 1.4, 1.6, 1.8]) {
        trace += &event(time, "rq_issue", "8,0", "R", mib, 1);
        if time < 1.5 {
            trace += &event(time + 0.2, "rq_complete", "8,0", "R", mib, 1);
        }
    }
    let folder = Folder::new();
    folder.write("trace", trace);
    // The reads travel 140 MiB as they arrive, and 78 in one sweep.
    for (flags, ratio) in [
        ("--queue-depth 1 --fifo-batch 1 --read-expire 900", "0.56"),
        ("--queue-depth 1 --fifo-batch 1 --read-expire 100", "1.00"),
        ("--queue-depth 1 --scheduler none", "1.00"),
        ("--queue-depth 32", "1.00"),
    ] {
        let report = folder.succeed(&format!("head-travel trace --model {flags}"));
        assert!(report.ends_with(&format!("1.00          800         {ratio}\n")), "{report}");
    }
}
