//! `health-probe unit:NAME` against real units.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use crate::rig::Rig;
use crate::support;

#[test]
fn a_unit_is_healthy_once_it_is_active() {
    let Some(rig) = Rig::start(&[]) else { return };
    symlink("sd-healthcheck", rig.program("health-probe")).unwrap();
    // The probe asks the system's manager, and the rig's is a user's.
    let shim = "#!/bin/sh\nPATH=/usr/bin:/bin exec systemctl --user \"$@\"\n";
    support::write_program(Path::new(&rig.program("systemctl")), shim);
    let path = rig.program("") + ":/usr/bin:/bin";
    let probe = |name: &str, timeout: &str| -> Command {
        let mut command = rig.command(&rig.program("health-probe"));
        command
            .env("PATH", &path)
            .args([name, "--timeout", timeout]);
        command
    };
    let assert_unhealthy = |name: &str, timeout: &str, reason: &str| {
        let output = probe(name, timeout).output().unwrap();
        let said = support::text(&[output.stdout, output.stderr].concat());
        assert!(
            output.status.code() == Some(1) && said.contains(reason),
            "{said}"
        );
    };

    let unit = rig.unit(
        "slow",
        &format!("ExecStart={} await-file:go ready", rig.program("puppet")),
    );
    assert_unhealthy("unit:absent", "30s", "no such unit");
    assert_unhealthy("unit:slow", "30s", "inactive");
    unit.ctl("start --no-block");
    let mut waiting = probe("unit:slow", "30s").spawn().unwrap();
    assert_unhealthy("unit:slow", "3s", "still starting");
    unit.write("go", "");
    assert!(waiting.wait().unwrap().success());

    // Inside the wrapper, whose own reaping must leave the probe's child alone.
    let settings = format!(
        "Environment=PATH={path} SD_HEALTHCHECK_PROBE=unit:slow\nExecStart={} {}",
        rig.program("sd-healthcheck"),
        rig.program("puppet"),
    );
    rig.unit("follower", &settings).ctl("start");

    unit.signal_main("KILL");
    unit.await_property("ActiveState", "failed");
    assert_unhealthy("unit:slow.service", "30s", "has failed");
}
