//! Many checks, with flapping health, leave descriptors, threads, children and memory flat.

use std::fs;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::os::unix::net::UnixListener;
use std::thread;
use std::time::{Duration, Instant};

use healthbox::check::probe::Probe;
use healthbox::sys::tree;

use crate::harness::*;
use crate::servers::{self, Server};

/// A wrapper is sick for a moment after this many passes.
const PASSES_PER_FLAP: usize = 50;
/// The allocator may touch a few more pages. A leak of 8 bytes a check would show in the long run.
const MEMORY_SLACK_KIB: u64 = 64;

/// A name, a variable and its value.
type Kind<'a> = (&'a str, &'a str, &'a str);

/// Each check passes while the directory `up` exists. `ADDRESS` is a server that goes by it too.
const KINDS: [Kind; 8] = [
    ("command that fails", CMD, "test -d up"),
    (
        "command that hangs",
        CMD,
        "test -d up || { sleep 99; false; }",
    ),
    ("command that leaves a child", CMD, "sleep 99 & test -d up"),
    ("http, status 503", PROBE, "http://ADDRESS/ --contains fine"),
    ("http, no reply", PROBE, "http://ADDRESS/hang"),
    (
        "tcp, wrong reply",
        PROBE,
        "tcp://ADDRESS --send ping --contains fine",
    ),
    ("unix, no socket", PROBE, "unix:up/socket"),
    ("writable, no directory", PROBE, "writable:up"),
];

#[derive(Debug, PartialEq)]
struct Held {
    descriptors: usize,
    threads: u64,
    /// Zombies count.
    children: usize,
}

/// What the wrapper holds between checks: the least of many looks, as some fall within a check.
fn held(wrapper: &mut Wrapper) -> Held {
    let (mut descriptors, mut children) = (usize::MAX, usize::MAX);
    let until = Instant::now() + Duration::from_secs(1);
    for look in 0.. {
        if look >= 50 && Instant::now() > until {
            break;
        }
        wrapper.expect("WATCHDOG=1");
        descriptors = descriptors.min(fs::read_dir(wrapper.proc("fd")).unwrap().count());
        if children > 1 {
            children = children.min(tree::children(wrapper.pid()).len());
        }
    }
    Held {
        descriptors,
        threads: wrapper.status("Threads"),
        children,
    }
}

/// Answers a client itself or, if there is a real server, lets the client through to it.
fn serve(mut client: TcpStream, is_up: bool, real_port: Option<u16>) -> io::Result<()> {
    if let (true, Some(port)) = (is_up, real_port) {
        let server = TcpStream::connect(("127.0.0.1", port))?;
        let pass = |mut from: &TcpStream, mut to: &TcpStream| {
            let _ = to
                .set_nodelay(true)
                .and_then(|()| io::copy(&mut from, &mut to));
            to.shutdown(Shutdown::Write)
        };
        return thread::scope(|scope| {
            scope.spawn(|| pass(&server, &client));
            pass(&client, &server)
        });
    }
    let mut request = [0; 1024];
    let length = client.read(&mut request)?;
    match is_up {
        true => client.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\nfine"),
        false if request[..length].starts_with(b"GET /hang") => {
            client.read_to_end(&mut Vec::new()).map(drop)
        }
        false => client.write_all(b"HTTP/1.1 503 Busy\r\nContent-Length: 0\r\n\r\n"),
    }
}

fn soak_one((kind, variable, check): Kind, real_port: Option<u16>, passes: usize) {
    let (listener, port) = servers::listener();
    let check = check.replace("ADDRESS", &format!("127.0.0.1:{port}"));
    let timeout = if real_port.is_some() { "5s" } else { "200ms" };
    let plan = plan(&[
        (variable, &check),
        W_1H,
        (INTERVAL, "1ms"),
        (TIMEOUT, timeout),
    ]);
    let [up, down] = ["up", "down"].map(|name| plan.dir.path().join(name));
    fs::create_dir(&up).unwrap();
    let unix = UnixListener::bind(up.join("socket")).unwrap();
    thread::spawn(move || unix.incoming().for_each(drop));
    let sign = up.clone();
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let _ = serve(client, sign.exists(), real_port);
        }
    });

    let mut wrapper = plan.puppet("");
    let mut measure_after = |flaps: usize| {
        for _ in 0..flaps {
            for _ in 0..PASSES_PER_FLAP {
                wrapper.expect("WATCHDOG=1");
            }
            fs::rename(&up, &down).unwrap();
            wrapper.expect("Unhealthy");
            fs::rename(&down, &up).unwrap();
        }
        (held(&mut wrapper), wrapper.status("RssAnon"))
    };
    let flaps = passes / PASSES_PER_FLAP;
    let warm_up = flaps.div_ceil(10);
    let (early, early_memory) = measure_after(warm_up);
    let (late, late_memory) = measure_after(flaps - warm_up);
    println!(
        "soak: {kind}: {passes} passes, {flaps} flaps; {late:?}; {early_memory} -> {late_memory} KiB"
    );
    assert_eq!(early, late, "{kind}");
    let has_helper = variable == PROBE && Probe::parse(&check).unwrap().can_block();
    assert_eq!(late.children, 1 + usize::from(has_helper), "{kind}");
    assert!(late_memory <= early_memory + MEMORY_SLACK_KIB, "{kind}");
}

/// `passes` is for each kind. Failed checks come on top.
fn soak(passes: usize) {
    let nginx = cfg!(feature = "tls").then(Server::nginx).flatten();
    #[cfg(feature = "grpc")]
    let grpc = Server::grpc();
    thread::scope(|scope| {
        for kind in KINDS {
            scope.spawn(move || soak_one(kind, None, passes));
        }
        if let Some(nginx) = &nginx {
            scope.spawn(move || {
                let check = format!(
                    "https://ADDRESS/ok --cacert {}/ca.pem",
                    nginx.dir.path().display()
                );
                soak_one(
                    ("https, broken handshake", PROBE, &check),
                    Some(nginx.tls_port),
                    passes,
                );
            });
        }
        #[cfg(feature = "grpc")]
        if let Some(grpc) = &grpc {
            soak_one(
                ("grpc, not HTTP/2", PROBE, "grpc://ADDRESS"),
                Some(grpc.port),
                passes,
            );
        }
    });
}

#[test]
fn short() {
    soak(250);
}

#[test]
#[ignore = "run by tests/stress/run"]
fn long() {
    soak(10_000);
}
