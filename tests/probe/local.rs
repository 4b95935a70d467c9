//! `unit:`, `mount:`, `writable:` and `file:`.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;
use std::time::{Duration, SystemTime};

use tempfile::TempDir;

use crate::support::write_program;
use crate::{Verdict, isolated, probe};

/// A probe of a unit that goes through these states, one a query, and stays in the last.
/// A state is its LoadState, ActiveState, SubState and Job.
fn unit(dir: &TempDir, line: &str, states: &[&str]) -> Command {
    let systemctl = r#"#!/bin/sh
        echo "$@" >asked
        printf 'LoadState=%s\nActiveState=%s\nSubState=%s\nJob=%s\n' $(head -n 1 states)
        sed -i '1{$!d}' states"#;
    write_program(&dir.path().join("systemctl"), systemctl);
    fs::write(dir.path().join("states"), states.join("\n") + "\n").unwrap();
    let mut command = probe(line);
    command
        .current_dir(dir)
        .env("PATH", format!("{}:/usr/bin:/bin", dir.path().display()));
    command
}

#[test]
fn a_unit_is_judged_by_its_state() {
    let dir = TempDir::new().unwrap();
    let ask = |state| unit(&dir, "unit:app", &[state, "loaded active running"]);
    ask("loaded active exited").passes();
    ask("loaded reloading reload 7").passes();
    ask("loaded failed failed").fails("has failed");
    ask("loaded inactive dead").fails("is inactive");
    ask("not-found inactive dead").fails("no such unit");
    ask("masked inactive dead").fails("is masked");
    assert!(
        fs::read_to_string(dir.path().join("asked"))
            .unwrap()
            .contains("-- app.service ")
    );
}

#[test]
fn a_starting_unit_is_waited_for() {
    let dir = TempDir::new().unwrap();
    let [queued, starting] = ["loaded inactive dead 7", "loaded activating start 7"];
    unit(
        &dir,
        "unit:app",
        &[queued, starting, "loaded active running"],
    )
    .passes();
    unit(&dir, "unit:app", &[starting, "loaded failed failed"]).fails("has failed");
    // On a loaded machine the time-out may be heard before the reason.
    unit(&dir, "unit:app --timeout 500ms", &[starting]).fails("");
}

#[test]
fn a_unit_cannot_be_judged_without_systemd() {
    let dir = TempDir::new().unwrap();
    probe("unit:app")
        .env("PATH", dir.path())
        .fails("could not be run: cannot start systemctl");
}

#[test]
fn a_mount_point_differs_from_a_directory() {
    let dir = TempDir::new().unwrap();
    symlink("/proc", dir.path().join("link")).unwrap();
    for target in ["mount:/", "mount:/proc/", "mount:link"] {
        probe(target).current_dir(&dir).passes();
    }
    probe("mount:.")
        .current_dir(&dir)
        .fails("nothing is mounted");
    probe("mount:absent")
        .current_dir(&dir)
        .fails("No such file");
}

#[test]
fn a_bind_mount_counts() {
    let dir = TempDir::new().unwrap();
    let script = r#"
        mkdir a 'my disk'
        mount --bind a 'my disk'
        "$HEALTHBOX" health-probe 'mount:my disk'"#;
    let Some(command) = isolated(script, dir.path()) else {
        return;
    };
    command.passes();
}

#[test]
fn a_hidden_mount_does_not_count() {
    let dir = TempDir::new().unwrap();
    let script = r#"
        mkdir -p srv/data
        mount -t tmpfs none srv/data
        mount -t tmpfs none srv
        mkdir srv/data
        "$HEALTHBOX" health-probe mount:srv/data"#;
    let Some(command) = isolated(script, dir.path()) else {
        return;
    };
    command.fails("hidden");
}

#[test]
fn a_file_must_exist_and_may_have_to_be_fresh() {
    let dir = TempDir::new().unwrap();
    let ask = |options: &str| probe(&format!("file:{}/stamp {options}", dir.path().display()));
    ask("").fails("No such file");
    let file = fs::File::create(dir.path().join("stamp")).unwrap();
    ask("--max-age 1h").passes();
    let two_hours = Duration::from_secs(7200);
    file.set_modified(SystemTime::now() - two_hours).unwrap();
    ask("").passes();
    ask("--max-age 1h").fails("has not changed in the last 1h");
    file.set_modified(SystemTime::now() + two_hours).unwrap();
    ask("--max-age 3h").passes();
    ask("--max-age 1h").fails("in the future");
}

#[test]
fn writable_leaves_nothing_behind() {
    let dir = TempDir::new().unwrap();
    probe("writable:.").current_dir(&dir).passes();
    assert_eq!(fs::read_dir(&dir).unwrap().count(), 0);
    probe("writable:absent")
        .current_dir(&dir)
        .fails("No such file");
}

#[test]
fn a_read_only_or_full_disk_is_not_writable() {
    let dir = TempDir::new().unwrap();
    fs::create_dir(dir.path().join("disk")).unwrap();
    for (prepare, reason) in [
        ("mount -t tmpfs -o ro none disk", "Read-only"),
        (
            "mount -t tmpfs -o size=1 none disk; echo >disk/filler",
            "No space left",
        ),
    ] {
        let script = format!(
            r#"{prepare}
            trap 'ls -A disk | grep probe || :' EXIT
            "$HEALTHBOX" health-probe writable:disk"#
        );
        let Some(command) = isolated(&script, dir.path()) else {
            return;
        };
        command.fails(reason);
    }
}
