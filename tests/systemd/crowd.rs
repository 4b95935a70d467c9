//! Many wrappers on a busy machine, with no false watchdog kill.

use std::fs;
use std::thread;
use std::time::Duration;

use crate::daemons::{NGINX, configure_nginx};
use crate::rig::{Rig, Unit};

const WRAPPERS: usize = 200;
const PROBES: [&str; 4] = [
    "http://127.0.0.1:8080/ --contains fine",
    "http://localhost:8080/",
    "tcp://127.0.0.1:8080",
    "mount:/proc",
];

#[test]
#[ignore = "run by tests/stress/run"]
fn long() {
    let Some(rig) = Rig::start(&["nginx"]) else {
        return;
    };
    let server = rig.unit("server", &format!("Type=exec\nExecStart={NGINX}"));
    configure_nginx(&server, "fine");
    server.ctl("start");

    let cores = thread::available_parallelism().unwrap().get();
    let hogs: Vec<Unit> = (0..cores)
        .map(|core| {
            rig.unit(
                &format!("hog-{core}"),
                "Type=exec\nExecStart=sh -c 'while :; do :; done'",
            )
        })
        .collect();
    let crowd: Vec<Unit> = (PROBES.iter().cycle().take(WRAPPERS).enumerate())
        .map(|(number, probe)| {
            let wrapper = rig.program("sd-healthcheck");
            let settings =
                format!("WatchdogSec=2s\nEnvironment=\"SD_HEALTHCHECK_PROBE={probe}\"\nExecStart={wrapper} sleep infinity");
            rig.unit(&format!("member-{number}"), &settings)
        })
        .collect();
    for unit in hogs.iter().chain(&crowd) {
        unit.ctl("start");
    }

    thread::sleep(Duration::from_secs(600));
    let load = fs::read_to_string("/proc/loadavg").unwrap();
    let ended = crowd
        .iter()
        .filter(|unit| unit.show("SubState") != "running")
        .count();
    let lapses: usize = crowd
        .iter()
        .map(|unit| unit.read("err").matches("Unhealthy").count())
        .sum();
    println!(
        "crowd: {WRAPPERS} wrappers and {cores} hogs on {cores} cores for 10 minutes: \
         {ended} killed, {lapses} spells of failed checks; load {}",
        load.trim()
    );
    assert!(hogs.iter().all(|hog| hog.show("SubState") == "running"));
    assert_eq!(ended, 0);
}
