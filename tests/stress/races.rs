//! Signals at random moments lose no signal, no exit status and no process.

use std::io::Read;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use healthbox::sys::process::Exit;
use healthbox::sys::signals;
use nix::sys::signal::{SigSet, SigmaskHow};

use crate::harness::*;

const CHECKS: [(&str, &str); 6] = [
    (CMD, "true"),
    (CMD, "false"),
    (CMD, "sleep 99; :"),
    (CMD, "sleep 99 & exit 0"),
    (CMD, "sleep 99 | sleep 99 | sleep 99"),
    (PROBE, "writable:."),
];

/// From before the wrapper's `main` to well into its checks, with most weight on the start.
fn random_pause(rng: &mut Rng) {
    thread::sleep(Duration::from_micros(20).mul_f64(1000_f64.powf(rng.f64())));
}

fn death(name: &str) -> Exit {
    Exit::Signal(signals::parse(name).unwrap())
}

/// The service and all checks write to the stream, so it ends when the last of them has.
fn launch(rng: &mut Rng, steps: &str) -> (Wrapper, UnixStream) {
    let check = rng.choice(CHECKS).unwrap();
    let mut plan = plan(&[
        check,
        W_1H,
        (INTERVAL, "1ms"),
        (TIMEOUT, rng.choice(["3ms", "1min"]).unwrap()),
    ]);
    let (reader, writer) = UnixStream::pair().unwrap();
    plan.command.stdout(OwnedFd::from(writer));
    (plan.puppet(steps), reader)
}

fn all_output(mut stream: UnixStream) -> String {
    let mut output = String::new();
    stream
        .set_read_timeout(Some(Duration::from_secs(30)))
        .unwrap();
    stream
        .read_to_string(&mut output)
        .expect("no process is left");
    output
}

/// One signal that the service does not handle, which may cross with its own exit.
fn fatal(rng: &mut Rng) -> usize {
    // Not INT or HUP, which a background job or nohup(1) passes down as ignored.
    let signal = rng
        .choice(["TERM", "USR1", "USR2", "ALRM", "RTMIN", "RTMAX"])
        .unwrap();
    let code = rng.bool().then(|| rng.u8(..));
    let steps = code.map_or(String::new(), |code| format!("say:leaving exit:{code}"));
    let (mut wrapper, stream) = launch(rng, &steps);
    random_pause(rng);
    wrapper.signal(signal);

    let output = all_output(stream);
    let own_exit = code.filter(|_| output == "leaving\n").map(Exit::Code);
    let exit = wrapper.end();
    assert!(
        exit == death(signal) || Some(exit) == own_exit,
        "{exit:?} after {signal}"
    );
    1
}

/// The service ends only once it has had every signal. It inherits them blocked, so that even
/// the earliest one must arrive; real-time ones queue, so each of those is counted.
fn counted(rng: &mut Rng) -> usize {
    // Not PIPE, which Rust's runtime discards if it is pending before `main`.
    let mut sent: Vec<&str> = ["TERM", "INT", "QUIT", "ABRT", "HUP", "USR1", "CONT", "ALRM"].into();
    sent.retain(|_| rng.u8(..3) == 0);
    sent.extend(vec!["RTMIN"; rng.usize(1..5)]);
    rng.shuffle(&mut sent);
    let (ending, exit) = match (
        rng.bool(),
        rng.u8(..),
        rng.choice(["TERM", "SEGV", "KILL", "RTMAX"]).unwrap(),
    ) {
        (true, code, _) => (format!("exit:{code}"), Exit::Code(code)),
        (false, _, name) => (format!("raise:{name}"), death(name)),
    };
    let steps = format!("await:{} ", sent.join(" await:"));

    let mask = SigSet::all()
        .thread_swap_mask(SigmaskHow::SIG_BLOCK)
        .unwrap();
    let (mut wrapper, stream) = launch(rng, &(steps + &ending));
    mask.thread_set_mask().unwrap();
    for name in &sent {
        random_pause(rng);
        wrapper.signal(name);
    }
    // Noise all through the exit.
    let deadline = Instant::now() + Duration::from_secs(30);
    while wrapper.child.try_wait().unwrap().is_none() {
        assert!(Instant::now() < deadline, "one of {sent:?} was lost");
        wrapper.signal("USR2");
        thread::sleep(Duration::from_micros(rng.u64(..200)));
    }
    assert_eq!(wrapper.end(), exit);
    assert_eq!(all_output(stream), format!("got {}\n", sent.join("\ngot ")));
    sent.len()
}

fn race(seeds: Range<u64>) {
    const AT_ONCE: usize = 4;
    // Compiled now, and not with every signal blocked.
    crate::puppet::path();
    let lane = |first: usize| {
        let run = |seed: u64| {
            let kind = if seed % 2 == 0 { fatal } else { counted };
            std::panic::catch_unwind(|| kind(&mut Rng::with_seed(seed)))
                .unwrap_or_else(|_| panic!("seed {seed}"))
        };
        seeds
            .clone()
            .skip(first)
            .step_by(AT_ONCE)
            .map(run)
            .sum::<usize>()
    };
    let signals: usize = thread::scope(|scope| {
        let lanes: [_; AT_ONCE] = std::array::from_fn(|first| scope.spawn(move || lane(first)));
        lanes.into_iter().map(|lane| lane.join().unwrap()).sum()
    });
    println!(
        "races: {} runs and {signals} signals; nothing was lost",
        seeds.count()
    );
}

#[test]
fn short() {
    race(0..400);
}

#[test]
#[ignore = "run by tests/stress/run"]
fn long() {
    race(0..10_000);
}
