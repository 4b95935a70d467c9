//! `system:` and `unit:`, by hand and as checks of a start-up, under a real system manager.

use serde_json::Value;

use crate::container::Container;

fn service(debian: &Container, name: &str, settings: &str) {
    debian.write(
        &format!("/etc/systemd/system/{name}.service"),
        &format!("[Unit]\nStartLimitIntervalSec=0\n[Service]\n{settings}\n[Install]\nWantedBy=multi-user.target\n"),
    );
}

/// Goes through start-up again, and returns `name=result: reason` for these checks.
fn start_up(debian: &Container, checks: &str) -> Vec<String> {
    let settings = format!("[Boot]\nMaxReboots=0\n{checks}");
    debian.write("/etc/health-checker.conf", &settings);
    debian.sh("rm -f /var/tmp/report; rm -rf /run/health-checker; systemctl soft-reboot");
    let report = debian.until("cat /var/tmp/report | grep verdict");
    debian.until("systemctl is-system-running | grep -qx 'running\\|degraded'");
    let report: Value = serde_json::from_str(&report).unwrap();
    let declared =
        (report["checks"].as_array().unwrap().iter()).filter(|check| check["source"] == "declared");
    let word = |check: &Value, key: &str| check[key].as_str().unwrap_or_default().to_owned();
    declared
        .map(|check| format!("{}: {}", word(check, "result"), word(check, "reason")))
        .collect()
}

#[test]
fn failed_and_crashing_units_are_found_during_start_up() {
    let Some(debian) = Container::boot() else {
        return;
    };
    debian.write(
        "/etc/systemd/system/health-checker.service",
        &include_str!("../../systemd/health-checker.service").replace(
            "/usr/sbin/health-checker --boot",
            "/usr/bin/health-checker --boot --json\nStandardOutput=file:/var/tmp/report\nStandardError=journal",
        ),
    );
    service(
        &debian,
        "late",
        "Type=oneshot\nExecStart=sh -c 'sleep 2; test ! -e /var/tmp/broken'",
    );
    service(&debian, "steady", "ExecStart=sleep infinity");
    service(
        &debian,
        "crashing",
        "ExecStart=sh -c 'sleep 1; false'\nRestart=always",
    );
    debian.sh("systemctl -q enable health-checker late steady crashing");

    let sound = "[Check all]\nProbe=system:\n[Check steady]\nProbe=unit:steady\n";
    let looping = "[Check up-and-down]\nProbe=unit:crashing\nWait=0\nRequired=no\n";
    let results = start_up(&debian, &format!("{sound}{looping}"));
    assert_eq!(results[..2], ["passed: ", "passed: "]);
    assert!(results[2].starts_with("failed: "), "{results:?}");

    // No unit has failed yet when the checker starts. With such a Wait=, the failure must be final.
    debian.sh("touch /var/tmp/broken");
    assert_eq!(
        start_up(&debian, "[Check all]\nProbe=system:\nWait=1h"),
        ["failed: late.service has failed"]
    );
    assert_eq!(debian.show("health-checker", "ActiveState"), "failed");
    let (status, said) = debian.run("health-probe system:");
    assert!(
        status == 1 && said.ends_with(" late.service has failed"),
        "{said}"
    );
    debian.sh("systemctl reset-failed late; health-probe system:");
}
