//! What servers send. A whole attempt is made, against a socket of ours that plays the input.

use std::io::Write;
use std::net::{Shutdown, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::time::{Duration, Instant};

use healthbox::check::probe::Probe;
use healthbox::check::{Failure, Task};

use super::Parser;

/// Any file of one line will do.
const PASSWORD: &str = "--password-file /proc/sys/kernel/ostype";

pub const PARSERS: &[Parser<[u8]>] = &[
    Parser {
        name: "http",
        check: |reply| play("http://app/ --contains UP --field /a/0/b=UP", reply),
        samples: &[
            b"HTTP/1.1 200 OK\r\nContent-Length: 18\r\n\r\n{\"a\":[{\"b\":\"UP\"}]}",
            b"HTTP/1.1 103 A\r\n\r\nHTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n\
              6\r\n{\"a\":[\r\n14;x\r\n{\"b\":\"hunter2 UP\"}]}\r\n0\r\n\r\n",
            b"HTTP/1.0 503 hunter2\n\n{\"a\":{\"0\":{\"b\":1e9}}}",
        ],
    },
    #[cfg(feature = "grpc")]
    Parser {
        name: "grpc",
        check: |reply| play("grpc://app", reply),
        samples: &[b"\0\0\0\x04\0\0\0\0\0\0\0\x01\x01\x04\0\0\0\x01\x88\
              \0\0\x07\0\0\0\0\0\x01\0\0\0\0\x02\x08\x01\
              \0\0\x0f\x01\x05\0\0\0\x01\0\x0bgrpc-status\x010"],
    },
    Parser {
        name: "postgres",
        check: |reply| with_and_without_password("postgres://app", reply),
        samples: &[
            b"R\0\0\0\x08\0\0\0\0S\0\0\0\x08a\0b\0K\0\0\0\x0c12345678Z\0\0\0\x05I",
            b"R\0\0\0\x0c\0\0\0\x05saltE\0\0\0\x1cSFATAL\0C28P01\0Mhunter2\0\0",
            b"R\0\0\0\x17\0\0\0\x0aSCRAM-SHA-256\0\0R\0\0\0\x1c\0\0\0\x0br=hunter2,s=YQ==,i=1",
        ],
    },
    Parser {
        name: "mysql",
        check: |reply| with_and_without_password("mysql://app", reply),
        samples: &[
            b"\x45\0\0\0\x0a8\0\x01\0\0\0abcdefgh\0\xff\xf7\x2d\x02\0\xff\xdf\x15\0\0\0\0\0\0\0\0\0\0\
              ijklmnopqrst\0caching_sha2_password\0\
              \x02\0\0\x02\x01\x04\x01\0\0\x04\0\x01\0\0\x01\0",
            b"\x45\0\0\0\x0a5\0\x01\0\0\0abcdefgh\0\xff\xf7\x2d\x02\0\xff\xdf\x15\0\0\0\0\0\0\0\0\0\0\
              ijklmnopqrst\0mysql_native_password\0\
              \x12\0\0\x02\xfeclient_ed25519\0ab\x0a\0\0\x04\xff\x15\x04hunter2",
        ],
    },
    Parser {
        name: "redis",
        check: |reply| with_and_without_password("redis://app", reply),
        samples: &[b"+PONG\r\n", b"+OK\r\n-LOADING hunter2\r\n"],
    },
    Parser {
        name: "dns",
        check: dns,
        samples: &[
            b"\x81\x80\0\x01\0\x02\0\0\0\0\x03app\0\0\x01\0\x01\
              \xc0\x0c\0\x05\0\x01\0\0\0\x01\0\x0a\x07hunter2\xc0\x0c\
              \xc0\x21\0\x01\0\x01\0\0\0\x01\0\x04\xc0\0\x02\x01",
            b"\x81\x83\0\x01\0\0\0\0\0\0\x03app\0\0\x01\0\x01",
        ],
    },
];

fn with_and_without_password(target: &str, reply: &[u8]) {
    play(&format!("{target} {PASSWORD}"), reply);
    play(target, reply);
}

/// The reply ends, so the attempt must.
fn play(line: &str, reply: &[u8]) {
    let name = format!("healthbox-replies-{}", std::process::id());
    let server = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
    let probe = Probe::parse(&format!("{line} --unix-socket @{name}")).unwrap();
    let deadline = Instant::now() + Duration::from_secs(60);
    let mut task = Task::new(probe.attempt(deadline));
    assert_eq!(task.advance(), None);
    let (mut client, _) = server.accept().unwrap();
    client.write_all(reply).unwrap();
    client.shutdown(Shutdown::Write).unwrap();
    // Or a long dialogue would fill the socket.
    client.set_nonblocking(true).unwrap();
    let outcome = std::iter::repeat_with(|| {
        let _ = std::io::copy(&mut client, &mut std::io::sink());
        task.advance()
    })
    .take(reply.len() + 10)
    .find_map(|outcome| outcome);
    judge(outcome.expect("it waits for more").err(), reply);
}

/// The input is a datagram, less its ID.
fn dns(reply: &[u8]) {
    let server = UdpSocket::bind("127.0.0.1:0").unwrap();
    let probe = Probe::parse(&format!("dns://{}/app", server.local_addr().unwrap())).unwrap();
    let mut task = Task::new(probe.attempt(Instant::now() + Duration::from_secs(60)));
    assert_eq!(task.advance(), None);
    let mut id = [0; 2];
    let (_, client) = server.recv_from(&mut id).unwrap();
    // A truncated answer would send the probe to a TCP port that is not ours.
    let mut datagram = [&id, reply].concat();
    datagram
        .iter_mut()
        .skip(2)
        .take(1)
        .for_each(|flags| *flags &= !2);
    server.send_to(&datagram, client).unwrap();
    // It may go on to ask for an IPv6 address.
    if let Some(outcome) = task.advance() {
        judge(outcome.err(), reply);
    }
}

fn judge(failure: Option<Failure>, reply: &[u8]) {
    match failure {
        None => assert!(!reply.is_empty()),
        Some(Failure::Unhealthy(reason) | Failure::Starting(reason) | Failure::Missing(reason)) => {
            assert!(!reason.contains("hunter2") && !reason.contains(char::is_control));
        }
        Some(other) => panic!("{other:?}"),
    }
}
