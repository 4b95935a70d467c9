//! The benchmark. `benches/run` builds it and starts it in private namespaces.

#[path = "../../tests/probe/servers/mod.rs"]
#[allow(dead_code)]
mod servers;
#[path = "../../tests/support/mod.rs"]
mod support;

mod checker;
mod databases;
mod measure;
mod readiness;
mod rig;
mod runs;
mod steady;
mod wide;
mod wrapped;

use std::process::{self, ExitCode};
use std::{env, fs};

use rig::Rig;

type Section = (&'static str, fn(&Rig));

const SECTIONS: &[Section] = &[
    ("size", runs::size),
    ("run", runs::one_run),
    ("checks", steady::checks),
    ("databases", databases::beside_clients),
    ("field", databases::field),
    ("idle", steady::idle),
    ("ready", readiness::delay),
    ("startup", readiness::load),
    ("checker", checker::at_scale),
    ("wide", wide::all),
];

fn main() -> ExitCode {
    // It mounts over /run, so it must never start anywhere else.
    if process::id() != 1 || env::var_os("BENCH_BINARY").is_none() {
        println!("Nothing was measured: the benchmark is started by \"make bench\".");
        return ExitCode::SUCCESS;
    }
    let chosen: Vec<String> = env::args().skip(1).collect();
    let names: Vec<&str> = SECTIONS.iter().map(|(name, _)| *name).collect();
    if let Some(unknown) = chosen.iter().find(|name| !names.contains(&name.as_str())) {
        eprintln!(
            "there is no section {unknown}; choose from: {}",
            names.join(" ")
        );
        return ExitCode::from(2);
    }

    let rig = Rig::new();
    checker::isolate(&rig);
    println!("{}", machine());
    for (name, section) in SECTIONS {
        if chosen.is_empty() || chosen.iter().any(|choice| choice == name) {
            section(&rig);
        }
    }
    ExitCode::SUCCESS
}

fn machine() -> String {
    let read = |path: &str| fs::read_to_string(path).unwrap();
    format!(
        "{} cores of {}, Linux {}, load {}",
        std::thread::available_parallelism().unwrap(),
        measure::field(&read("/proc/cpuinfo"), "model name").unwrap_or(env::consts::ARCH),
        read("/proc/sys/kernel/osrelease").trim(),
        read("/proc/loadavg").split(' ').next().unwrap(),
    )
}
