use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    process::Stdio,
};

use serde_json::{Value, json};
use syzring_fixtures::generated_tables;

use crate::Folder;

/// Starts the baseline and returns its whole reply to one request.
fn ask(folder: &Folder, flags: &str, fen: &str) -> String {
    let mut command = folder.command(&format!("baseline --bind 127.0.0.1:0 {flags}"));
    let mut server = command.stdout(Stdio::piped()).spawn().unwrap();
    let url = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let mut stream = TcpStream::connect(url.trim_start_matches("http://")).unwrap();
    write!(stream, "GET /standard?fen={fen} HTTP/1.0\r\n\r\n").unwrap();
    let mut reply = String::new();
    stream.read_to_string(&mut reply).unwrap();
    server.kill().and_then(|()| server.wait()).unwrap();
    reply
}

#[test]
fn a_table_starts_in_its_prefix() {
    let folder = Folder::new();
    for name in ["KRvK.rtbw", "KRvK.rtbz"] {
        let mut table = fs::read(generated_tables().join(name)).unwrap();
        folder.write(&format!("fast/{name}.prefix"), &table[..101]);
        // Without its prefix, the table is unreadable.
        table[..101].fill(0);
        folder.write(&format!("slow/{name}"), table);
    }
    let fen = "k7/8/1K6/8/8/8/8/7R_w_-_-_0_1";
    assert!(ask(&folder, "--standard slow", fen).starts_with("HTTP/1.0 500"));
    assert!(ask(&folder, "--standard slow", "k7").starts_with("HTTP/1.0 400"));

    let reply = ask(&folder, "--standard slow --hot-prefix fast", fen);
    let reply: Value = serde_json::from_str(reply.lines().last().unwrap()).unwrap();
    let moves = reply["moves"].as_array().unwrap();
    assert_eq!((&reply["dtz"], moves.len()), (&json!(1), 20));
    assert!(moves.contains(&json!({ "uci": "h1h8", "dtz": -1 })), "{reply}");
    assert!(moves.contains(&json!({ "uci": "h1h7", "dtz": -2 })), "{reply}");
}
