//! The syzring server and command line.

fn main() {}
