//! The recorded replies of lila-tablebase, on official tables and through every back end.

use std::{path::Path, process::Command};

use crate::harness::{Server, finish, serve};

fn agrees(flags: &[&str], backend: &str) {
    let shared = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared");
    let mut command = serve();
    for variant in ["standard", "atomic", "antichess"] {
        command.arg(format!("--{variant}")).arg(shared.join("tables").join(variant));
    }
    let server = Server::start(command.args(flags));
    assert!(server.log.contains(&format!("--io {backend}\n")), "{}", server.log);

    let mut compare = Command::new(shared.join("yardstick/compare"));
    compare.arg(server.address.rsplit(':').next().unwrap());
    compare.args(["standard", "variants"].map(|it| shared.join(format!("answers/{it}.jsonl.gz"))));
    let compared = finish(&mut compare, b"");
    assert_eq!(compared.code, Some(0), "{}{}", compared.stdout, compared.stderr);
}

#[test]
#[ignore = "needs ../shared"]
fn with_defaults() {
    agrees(&[], "ring");
}

#[test]
#[ignore = "needs ../shared"]
fn through_the_ring() {
    agrees(&["--no-peek", "--io", "ring"], "ring");
}

#[test]
#[ignore = "needs ../shared"]
fn through_tokio_uring() {
    agrees(&["--no-peek", "--io", "tokio-uring"], "tokio-uring");
}

#[test]
#[ignore = "needs ../shared"]
fn through_pread() {
    agrees(&["--no-peek", "--io", "pread"], "pread");
}

#[test]
#[ignore = "needs ../shared"]
fn through_memory_maps() {
    agrees(&["--no-peek", "--mmap"], "mmap");
}
