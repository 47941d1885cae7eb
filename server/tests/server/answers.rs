//! The recorded replies of lila-tablebase, on official tables and through every back end.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use crate::harness::{BINARY, Server, command, finish, serve};

fn shared() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared")
}

fn agrees(flags: &[&str], backend: &str) {
    let shared = shared();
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

#[test]
#[ignore = "needs ../shared"]
fn with_more_tables_than_descriptors() {
    let walks = fs::read_to_string(shared().join("requests/walks.txt")).unwrap();
    let positions = walks.lines().step_by(100).collect::<Vec<_>>().join("\n");
    let [scarce, plenty] = [48, 1024].map(|limit| {
        let script =
            format!(r#"ulimit -n {limit} && exec "$0" --bind 127.0.0.1:0 --threads 2 "$@""#);
        let mut command = command("sh");
        command.args(["-c", &script, BINARY, "--standard"]).arg(shared().join("tables/standard"));
        Server::start(&mut command).post("/standard/batch", &positions)
    });
    assert_eq!(scarce.text().lines().find(|line| line.contains("error")), None);
    assert!(scarce.status == 200 && scarce.body == plenty.body);
}
