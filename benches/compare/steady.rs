//! What a wrapper costs while its service is healthy.

use std::time::Duration;
use std::{fs, thread};

use crate::measure::{self, table};
use crate::rig::{self, CURL, Rig};
use crate::wrapped::{Contestant, Wrapped};

/// CPU times are in milliseconds a check.
pub struct Steady {
    pub name: String,
    pub cpu: f64,
    own_cpu: f64,
    memory: u64,
    threads: usize,
}

/// Runs the contestants side by side, until each has made that many checks after its first.
pub fn watch(contestants: Vec<Contestant>, watchdog: Duration, checks: u32) -> Vec<Steady> {
    let stagger = watchdog / 2 / contestants.len() as u32;
    let attend = |wrapped: Wrapped| {
        let pid = wrapped.pid();
        wrapped.hear("WATCHDOG=1");
        let before = measure::own_cpu(pid);
        // A check that fails on a busy machine has cost something too.
        let failed: usize = (0..checks).map(|_| wrapped.hear("WATCHDOG=1")).sum();
        let after = measure::own_cpu(pid);
        let size = (measure::anonymous_kib(pid), measure::threads(pid));
        wrapped.ask_to_stop();
        (
            wrapped,
            before,
            after,
            f64::from(checks) + failed as f64,
            size,
        )
    };
    let finished: Vec<_> = thread::scope(|scope| {
        let started = contestants.into_iter().map(|contestant| {
            thread::sleep(stagger);
            let wrapped = contestant.start(watchdog);
            scope.spawn(move || attend(wrapped))
        });
        let attendants: Vec<_> = started.collect();
        attendants
            .into_iter()
            .map(|attendant| attendant.join().unwrap())
            .collect()
    });
    // Reaped one at a time, since all share one counter.
    let results = finished
        .into_iter()
        .map(|(wrapped, before, after, made, (memory, threads))| {
            let name = wrapped.name.clone();
            let own_cpu = (after - before) / made;
            let cpu = own_cpu + (wrapped.stop() - after) / (made + 1.0);
            Steady {
                name,
                cpu,
                own_cpu,
                memory,
                threads,
            }
        });
    results.collect()
}

pub fn checks(rig: &Rig) {
    let http = rig.http("ok");
    let mut contestants = Contestant::probe_under_each(rig, "HTTP", &http);
    contestants.extend(Contestant::shell_under_each(
        rig,
        "curl",
        &format!("{CURL} {http}"),
    ));
    for peer in &rig.probes {
        let script = format!("{} {http}", peer.display());
        contestants.extend(Contestant::shell_under_each(rig, &rig::name(peer), &script));
    }
    contestants.extend(Contestant::shell_under_each(rig, "sh -c true", "true"));
    let socket = format!("unix:{}/http.sock", rig.nginx.dir.path().display());
    for (kind, line) in [
        ("HTTPS", rig.https("ok")),
        ("gRPC", rig.grpc()),
        ("unix:", socket),
    ] {
        contestants.extend(Contestant::probe_under_each(rig, kind, &line));
    }
    let floor = ["floor", &rig.nginx.port.to_string()];
    contestants.push(Contestant::new(rig, "floor.c, HTTP".to_owned(), &floor));
    let results = watch(contestants, Duration::from_millis(400), 200);

    table(
        "A check under a wrapper",
        &[
            "Wrapper, check",
            "CPU with children, ms",
            "Times the first",
            "Own CPU, ms",
            "Anonymous KiB",
            "Tasks",
        ],
    );
    for Steady {
        name,
        cpu,
        own_cpu,
        memory,
        threads,
    } in &results
    {
        let ratio = cpu / results[0].cpu;
        println!("| {name} | {cpu:.3} | {ratio:.1} | {own_cpu:.3} | {memory} | {threads} |");
    }
}

pub fn idle(rig: &Rig) {
    let start = |contestant: Contestant| contestant.start(Duration::from_secs(30));
    let mut contestants = Contestant::probe_under_each(rig, "HTTP", &rig.http("ok"));
    contestants.extend(Contestant::shell_under_each(rig, "sh -c true", "true"));
    let mut running: Vec<(Wrapped, u32)> = Vec::new();
    for wrapped in contestants.into_iter().map(start) {
        wrapped.hear("WATCHDOG=1");
        let pid = wrapped.pid();
        running.push((wrapped, pid));
    }
    for healthdog in &rig.healthdogs {
        let words = [healthdog.to_str().unwrap(), "--healthcheck", "true"];
        let wrapped = start(Contestant::new(
            rig,
            rig::name(healthdog) + ", true",
            &words,
        ));
        wrapped.hear("WATCHDOG=1");
        // It becomes the service, and leaves the checks to a child.
        let children = fs::read_to_string(format!("/proc/{0}/task/{0}/children", wrapped.pid()));
        running.push((wrapped, children.unwrap().trim().parse().unwrap()));
    }
    let tini = start(Contestant::new(
        rig,
        "tini, no check".to_owned(),
        &["tini", "-s", "--"],
    ));
    let pid = tini.pid();
    running.push((tini, pid));

    thread::sleep(Duration::from_secs(1));
    let before: Vec<u64> = running
        .iter()
        .map(|(_, pid)| measure::sleeps(*pid))
        .collect();
    thread::sleep(Duration::from_secs(10));
    table(
        "Between two checks",
        &[
            "Wrapper, check",
            "Wake-ups in 10 s",
            "Anonymous KiB",
            "Tasks",
        ],
    );
    for ((wrapped, pid), before) in running.into_iter().zip(before) {
        let (memory, threads) = (measure::anonymous_kib(pid), measure::threads(pid));
        println!(
            "| {} | {} | {memory} | {threads} |",
            wrapped.name,
            measure::sleeps(pid) - before
        );
        wrapped.stop();
    }
}
