//! HTTP servers that are slow, endless, odd or broken.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::sync::mpsc;
use std::thread::sleep;
use std::time::Duration;

use crate::servers::{listener, scripted_http};
use crate::{Verdict, probe, support};

const OK: &str = "HTTP/1.1 200 OK\r\n";
const CHUNKED: &str = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n";

/// A server that sends these pieces, with a pause between them, and hangs up.
fn sending(pieces: &[&str]) -> String {
    let pieces: Vec<String> = pieces.iter().map(|piece| piece.to_string()).collect();
    let address = scripted_http(move |mut client| {
        pieces.iter().try_for_each(|piece| {
            sleep(Duration::from_millis(2));
            client.write_all(piece.as_bytes())
        })
    });
    format!("http://{address}/")
}

/// A server that sends `start`, then `piece` for ever.
fn endless(start: &'static str, piece: String, pause: Duration) -> String {
    let address = scripted_http(move |mut client: TcpStream| -> io::Result<()> {
        client.write_all(start.as_bytes())?;
        loop {
            client.write_all(piece.as_bytes())?;
            sleep(pause);
        }
    });
    format!("http://{address}/")
}

#[test]
fn text_is_found_however_the_reply_is_cut() {
    let replies = [
        format!("{CHUNKED}5\r\nall i\r\n6;x=y\r\ns well\r\n0\r\nTrailer: 1\r\n\r\n"),
        format!("{OK}Content-Length: 11\r\n\r\nall is well"),
        "HTTP/1.0 200 OK\n\nall is well".to_owned(),
        format!("HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n{OK}\r\nall is well"),
    ];
    let mut random = fastrand::Rng::with_seed(4);
    for reply in replies.iter().cycle().take(24) {
        let (mut pieces, mut rest) = (Vec::new(), reply.as_str());
        while !rest.is_empty() {
            let piece;
            (piece, rest) = rest.split_at(random.usize(1..=rest.len().min(30)));
            pieces.push(piece);
        }
        let url = sending(&pieces);
        probe(&format!("{url} --contains 'all is well'")).passes();
        probe(&format!("{url} --contains Trailer")).fails("lacks");
    }
}

#[test]
fn what_follows_the_body_is_not_searched() {
    let url = sending(&[&format!("{OK}Content-Length: 2\r\n\r\nnot ok")]);
    probe(&format!("{url} --contains ok")).fails("lacks");
}

#[test]
fn broken_replies_are_named_and_not_quoted() {
    let many_headers = format!("{OK}{}\r\n", "A: b\r\n".repeat(200));
    for (reply, reason) in [
        ("", "hung up"),
        (OK, "hung up"),
        ("SSH-2.0-hunter2\r\n", "not valid HTTP"),
        (
            "HTTP/1.1 500 hunter2\r\n\r\n",
            "HTTP status 500 Internal Server Error",
        ),
        ("HTTP/1.1 799 hunter2\r\n\r\n", "HTTP status 799"),
        (
            &format!("{OK}Content-Length: hunter2\r\n\r\n"),
            "not valid HTTP",
        ),
        (&format!("{CHUNKED}hunter2\r\n"), "not valid HTTP"),
        (&many_headers, "more than 128 headers"),
    ] {
        probe(&format!("{} --contains well", sending(&[reply]))).fails(reason);
    }
}

#[test]
fn one_deadline_covers_a_silent_or_dripping_server() {
    let (_silent, port) = listener();
    let drip = Duration::from_millis(20);
    let mut targets = vec![
        format!("http://127.0.0.1:{port}/"),
        format!("tcp://127.0.0.1:{port} --contains well"),
        endless("HTTP/1.1 200 OK\r\nA: ", "b".into(), drip),
        endless("", "HTTP/1.1 102 Processing\r\n\r\n".into(), drip),
        endless(CHUNKED, "1\r\nx\r\n".into(), drip) + " --contains well",
    ];
    if cfg!(all(feature = "tls", feature = "grpc")) {
        targets.push(format!("https://127.0.0.1:{port}/ --insecure"));
        targets.push(format!("grpc://127.0.0.1:{port}"));
    }
    for target in targets {
        probe(&format!("{target} --timeout 200ms")).fails("timed out after 200ms");
    }
}

#[test]
fn a_body_that_never_ends_does_not_hold_up_the_verdict() {
    for pause in [Duration::ZERO, Duration::from_secs(60)] {
        let url = || endless(CHUNKED, "4\r\nwell\r\n".into(), pause);
        probe(&url()).passes();
        probe(&(url() + " --contains well")).passes();
    }
}

#[test]
fn a_slow_page_is_read_to_its_end() {
    let (report, reports) = mpsc::channel();
    let address = scripted_http(move |mut client| {
        let mut serve = || {
            write!(client, "{OK}Content-Length: 200000\r\n\r\n")?;
            for _ in 0..5 {
                sleep(Duration::from_millis(100));
                client.write_all(&[b'x'; 40_000])?;
            }
            client.read(&mut [0])
        };
        report.send(serve().map_err(|error| error.kind())).unwrap();
        Ok(())
    });
    for options in ["", "--contains x"] {
        probe(&format!("http://{address}/ {options}")).passes();
        assert_eq!(reports.recv().unwrap(), Ok(0));
    }
}

#[test]
fn a_field_is_not_fooled_by_another_level() {
    let body = r#"{"status":"DOWN","parts":[{"status":"UP","token":"hunter2"}]}"#;
    let url = sending(&[OK, "\r\n", &body[..20], &body[20..]]);
    let ask = |options: &str| probe(&format!("{url} {options}"));
    ask("--field /status=UP").fails("/status in the body has another value");
    ask("--field /parts/0/status=UP --field /status=DOWN --contains parts").passes();
    ask("--field /parts/0/status=UP --field /parts/1=UP").fails("has no /parts/1");
    ask("--field /parts/0/token=other").fails("another value");
    ask("--contains DOWN --contains UP").passes();
    ask("--contains UP --contains hunter22").fails("--contains number 2");

    let url = sending(&[OK, "Content-Length: 999\r\n\r\n", body]);
    probe(&format!("{url} --field /status=DOWN")).fails("hung up");
    let nested = "[".repeat(1 << 20);
    for cut_short in [&body[..body.len() - 1], "", &nested] {
        let url = sending(&[OK, "\r\n", cut_short]);
        probe(&format!("{url} --field /status=DOWN")).fails("not JSON");
    }
    let url = endless(
        "HTTP/1.1 200 OK\r\n\r\n[",
        "1,".repeat(9999),
        Duration::ZERO,
    );
    probe(&format!("{url} --field /0=1")).fails("longer than the 4 MiB");
}

#[test]
fn a_flood_is_refused_in_little_memory() {
    for (start, reason) in [
        ("HTTP/1.1 200 OK\r\n\r\n", "longer than 64 MiB"),
        ("HTTP/1.1 200 OK\r\nA: ", "longer than 64 KiB"),
        (CHUNKED, "not valid HTTP"),
    ] {
        let url = endless(start, "1".repeat(1 << 16), Duration::ZERO);
        let script = r#"ulimit -d 16384; exec "$0" health-probe "$1" --contains well --timeout 60"#;
        Command::new("sh")
            .args(["-c", script, support::BINARY, &url])
            .fails(reason);
    }
}
