//! The `syzring` binary.

fn main() -> std::process::ExitCode {
    syzring::run()
}
