//! Dispatch, and what every applet has in common.

use std::fs;
use std::process::{Command, Output};

#[path = "../support/mod.rs"]
mod support;

use support::{BINARY, applet, text};

const APPLETS: [&str; 5] = [
    "health-checker",
    "health-probe",
    "health-watch",
    "sd-healthcheck",
    "sd-notify-test",
];

fn healthbox(args: &[&str]) -> Output {
    Command::new(BINARY).args(args).output().unwrap()
}

#[test]
fn the_list_names_every_applet() {
    assert_eq!(
        text(&healthbox(&["--list"]).stdout),
        APPLETS.join("\n") + "\n"
    );
}

#[test]
fn every_applet_answers_through_its_link_and_as_an_argument() {
    let dir = tempfile::tempdir().unwrap();
    let links = dir.path().join("new/bin");
    for _twice in 0..2 {
        assert!(
            healthbox(&["--install", links.to_str().unwrap()])
                .status
                .success()
        );
    }
    for name in APPLETS {
        for (option, answer) in [("-h", "Usage: "), ("--help", "Usage: "), ("--version", "")] {
            let output = Command::new(links.join(name)).arg(option).output().unwrap();
            assert!(
                output.status.success()
                    && text(&output.stdout).starts_with(&format!("{answer}{name}"))
            );
            assert_eq!(output, healthbox(&[name, option]));
        }
        let output = applet(name).arg("--nonsense").output().unwrap();
        assert_eq!(
            (output.status.code(), text(&output.stderr).lines().count()),
            (Some(2), 1)
        );
    }
}

#[test]
fn an_unknown_name_is_an_error_and_never_a_default() {
    for output in [
        healthbox(&[]),
        healthbox(&["reboot"]),
        applet("health-check").arg("health-probe").output().unwrap(),
    ] {
        assert_eq!(output.status.code(), Some(2));
        assert!(text(&output.stderr).contains("sd-healthcheck"));
    }
}

#[test]
fn installing_never_replaces_another_program() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("sd-healthcheck"), "theirs").unwrap();
    let output = healthbox(&[&format!("--install={}", dir.path().display())]);
    assert_eq!(output.status.code(), Some(1));
    assert_eq!(
        fs::read_to_string(dir.path().join("sd-healthcheck")).unwrap(),
        "theirs"
    );
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 1);
}
