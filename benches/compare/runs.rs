//! The binary's size, and the cost of running it once.

use std::fs;

use crate::measure::{race, table};
use crate::rig::{self, CURL, Rig};

pub fn size(rig: &Rig) {
    table("Stripped binary", &["Program", "KiB"]);
    for program in [&rig.binary].into_iter().chain(&rig.wrappers) {
        let stripped = rig.path("stripped");
        rig.run(&format!("strip -o {stripped:?} {program:?}"));
        println!(
            "| {} | {} |",
            rig::name(program),
            fs::metadata(stripped).unwrap().len() >> 10
        );
    }
}

pub fn one_run(rig: &Rig) {
    let (http, https) = (rig.http("ok"), rig.https("ok"));
    let mut entries = vec![(
        "health-probe, HTTP".to_owned(),
        format!("health-probe {http}"),
    )];
    let peers = rig.probes.iter();
    entries.extend(peers.map(|peer| {
        (
            rig::name(peer) + ", HTTP",
            format!("{} {http}", peer.display()),
        )
    }));
    entries.extend(
        [
            ("curl, HTTP", format!("{CURL} {http}")),
            ("sh -c curl, HTTP", format!("sh -c '{CURL} {http}'")),
            ("health-probe, HTTPS", format!("health-probe {https}")),
            ("curl, HTTPS", format!("{CURL} {https}")),
            ("floor.c, HTTP", format!("floor {}", rig.nginx.port)),
            ("true, which does nothing", "true".to_owned()),
        ]
        .map(|(name, line)| (name.to_owned(), line)),
    );
    let mut commands: Vec<_> = entries.iter().map(|(_, line)| rig.line(line)).collect();
    let costs = race(&mut commands, 400);

    table(
        "One run",
        &["Program", "CPU, ms", "Wall, ms", "CPU, times the first"],
    );
    for ((name, _), cost) in entries.iter().zip(&costs) {
        println!(
            "| {name} | {:.2} | {:.2} | {:.2} |",
            cost.cpu,
            cost.wall,
            cost.cpu / costs[0].cpu
        );
    }
}
