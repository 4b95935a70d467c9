//! Many checks, with flapping health, leave descriptors, threads, children and memory flat.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpListener;
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use healthbox::sys::tree;

use crate::harness::*;

/// A wrapper is sick for a moment after this many passes.
const PASSES_PER_FLAP: usize = 50;
/// The allocator may touch a few more pages. A leak of 8 bytes a check would show in the long run.
const MEMORY_SLACK_KIB: u64 = 64;

/// Each check passes while the directory `up` exists. `ADDRESS` is a server that goes by it too.
const KINDS: [(&str, &str, &str); 8] = [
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
        children = children.min(
            tree::all()
                .filter(|&pid| tree::parent(pid) == Some(wrapper.pid()))
                .count(),
        );
    }
    Held {
        descriptors,
        threads: wrapper.status("Threads"),
        children,
    }
}

fn serve(listener: TcpListener, up: &Path) {
    for mut client in listener.incoming().flatten() {
        let mut request = [0; 1024];
        let _ = client.read(&mut request);
        let _ = match up.exists() {
            true => client.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\nfine"),
            false if request.starts_with(b"GET /hang") => {
                client.read_to_end(&mut Vec::new()).map(drop)
            }
            false => client.write_all(b"HTTP/1.1 503 Busy\r\nContent-Length: 0\r\n\r\n"),
        };
    }
}

fn soak_one((kind, variable, check): (&str, &str, &str), passes: usize) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let check = check.replace("ADDRESS", &listener.local_addr().unwrap().to_string());
    let plan = plan(&[
        (variable, &check),
        W_1H,
        (INTERVAL, "1ms"),
        (TIMEOUT, "200ms"),
    ]);
    let [up, down] = ["up", "down"].map(|name| plan.dir.path().join(name));
    fs::create_dir(&up).unwrap();
    let unix = UnixListener::bind(up.join("socket")).unwrap();
    thread::spawn(move || unix.incoming().for_each(drop));
    let sign = up.clone();
    thread::spawn(move || serve(listener, &sign));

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
    assert_eq!(late.children, 1, "{kind}: only the service");
    assert!(late_memory <= early_memory + MEMORY_SLACK_KIB, "{kind}");
}

/// Failed checks come on top of `passes`.
fn soak(passes: usize) {
    thread::scope(|scope| {
        for kind in KINDS {
            scope.spawn(move || soak_one(kind, passes / KINDS.len()));
        }
    });
}

#[test]
fn short() {
    soak(2000);
}

#[test]
#[ignore = "run by tests/stress/run"]
fn long() {
    soak(100_000);
}
