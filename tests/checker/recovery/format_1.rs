//! Files that release 0.1.0 wrote, and that it has to read again after a rollback.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::esp::{ENTRIES, boot, install};
use crate::sandbox::{MOTD, STATE};
use crate::{EMERGENCY, REBOOT, STOP};

const PIN: &str = "/efi/loader/health-checker.pin";
const REPORT: &str = "/var/lib/health-checker/report.json";

/// What that release insists on. It ignores other members, and refuses other words.
#[allow(dead_code)]
mod reader {
    use super::*;

    #[derive(Deserialize)]
    pub struct State {
        pub version: u64,
        pub memory: Memory,
        boots: Vec<Boot>,
        proven_checks: Vec<String>,
    }

    #[derive(Deserialize)]
    pub struct Memory {
        pub passed: Vec<String>,
        exhausted: Vec<String>,
        pub episode: Episode,
    }

    #[derive(Deserialize)]
    pub struct Episode {
        pub reboots: u32,
        retries: BTreeMap<String, u32>,
        pub given_up: Vec<String>,
        pub sent_to: Option<String>,
        ended_with: Option<Vec<String>>,
    }

    #[derive(Deserialize)]
    struct Boot {
        boot_id: String,
        time: i64,
        entry: String,
        action: Option<Action>,
        how_to_retry: Option<String>,
    }

    #[derive(Deserialize)]
    #[serde(tag = "step", rename_all = "kebab-case")]
    enum Action {
        Report { because: Because },
        Retry,
        FullReboot,
        Rollback { to: String },
        LastResort { kind: String },
    }

    #[derive(Deserialize)]
    #[serde(rename_all = "kebab-case")]
    enum Because {
        NotStartingUp,
        Container,
        Disabled,
        BadSettings,
        AdminsChoice,
        NoPassOnRecord,
        NoState,
    }

    #[derive(Deserialize)]
    pub struct Report {
        entry: String,
        checks: Vec<Check>,
        mistakes: Vec<String>,
        action: Option<Action>,
    }

    #[derive(Deserialize)]
    struct Check {
        name: String,
        source: Source,
        milliseconds: u64,
        output: String,
    }

    #[derive(Deserialize)]
    #[serde(rename_all = "kebab-case")]
    enum Source {
        Plugin,
        Stock,
        Declared,
    }

    #[derive(Deserialize)]
    pub struct Pin {
        pub pinned: Vec<String>,
        pub bad: Vec<String>,
        known: Vec<String>,
    }
}

fn json(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

/// Whether all that `old` holds is in `new` too.
fn keeps(new: &Value, old: &Value) -> bool {
    match old {
        Value::Object(members) => members.iter().all(|(key, old)| keeps(&new[key], old)),
        _ => new == old,
    }
}

#[test]
fn the_state_opens_whole_however_it_was_saved() {
    let stored = include_str!("../fixtures/state-1.json");
    let machine = sandbox!();
    for saved in [
        stored.to_owned(),
        format!("\u{feff}{}\r\n", stored.replace('\n', "\r\n")),
    ] {
        machine.write(STATE, saved);
        let status = machine.run("health-checker status --json").json();
        assert_eq!(
            (&status["boots"], &status["known_good"]),
            (&json(stored)["boots"], &"old".into())
        );
    }
    let state: healthbox::boot::records::state::State = healthbox::stored::decode(stored).unwrap();
    assert!(keeps(
        &json(&healthbox::stored::encode(&state)),
        &json(stored)
    ));
}

#[test]
fn a_report_opens_whole() {
    let stored = include_str!("../fixtures/report-1.json");
    let machine = sandbox!();
    machine.write(REPORT, stored);
    let mut shown = machine.run("health-checker status --json").json()["last_run"].clone();
    shown["version"] = 1.into();
    assert!(keeps(&shown, &json(stored)), "{shown}");
}

#[test]
fn after_its_rollback_the_known_good_system_and_the_held_back_update_are_still_known() {
    let mut machine = sandbox!();
    machine.write(STATE, include_str!("../fixtures/state-1-rolled-back.json"));
    machine.write(PIN, include_str!("../fixtures/pin-1.json"));
    machine.write("/efi/loader/loader.conf", "default new.conf");
    machine.install("bootctl");
    super::esp::set_variable(&machine, "LoaderEntryDefault", "old.conf");
    boot(&mut machine, &["*old.conf", "new+0-3.conf"], true).calls(&[]);
    assert!(machine.read(MOTD).contains("new is held back"));

    install(&machine, &format!("{ENTRIES}/fix+3.conf"));
    machine.write("/efi/loader/loader.conf", "default fix.conf");
    machine
        .run("health-checker unpin")
        .calls(&["bootctl set-default "]);
}

#[test]
fn its_known_good_system_is_the_fallback_although_nothing_else_vouches_for_it() {
    let mut machine = sandbox!();
    machine.write(STATE, include_str!("../fixtures/state-1-rolled-back.json"));
    install(&machine, &format!("{ENTRIES}/fix+0-3.conf"));
    machine.write(
        &format!("{ENTRIES}/old.conf"),
        "linux /k\noptions root=/dev/vda single",
    );
    super::esp::run_loader(&machine, &["*fix+0-3.conf", "old.conf"]);
    machine
        .boot(false)
        .calls(&["bootctl set-oneshot old.conf", REBOOT]);
}

#[test]
fn its_mark_counts_as_the_one_retry() {
    let mut machine = sandbox!();
    boot(&mut machine, &["*old.conf"], true);
    machine.write(
        "/efi/loader/health-checker.retried",
        "2027-01-02 14:19:00 UTC\n",
    );
    boot(&mut machine, &["*old.conf"], false).calls(&[STOP, EMERGENCY]);
}

#[test]
fn it_can_read_what_we_leave_in_the_middle_of_a_recovery() {
    let mut machine = sandbox!();
    machine.write("/etc/greenboot/check/required.d/app.sh", "true");
    machine.write("/efi/loader/loader.conf", "default new.conf");
    boot(&mut machine, &["*old.conf"], true);
    machine.write("/proc/cmdline", "health-checker-reboot=off");
    boot(&mut machine, &["*new+1-2.conf", "old.conf"], false)
        .says("neither enabled nor disabled")
        .calls(&[]);
    machine.write("/proc/cmdline", "");
    boot(&mut machine, &["*new+0-3.conf", "old.conf"], false);

    let state: reader::State = serde_json::from_str(&machine.read(STATE)).unwrap();
    let episode = state.memory.episode;
    assert_eq!(
        (state.version, state.memory.passed),
        (1, vec!["old".to_owned()])
    );
    assert_eq!(
        (episode.reboots, episode.given_up, episode.sent_to),
        (1, vec!["new".into()], Some("old".into()))
    );
    let pin: reader::Pin = serde_json::from_str(&machine.read(PIN)).unwrap();
    assert_eq!(
        (pin.pinned, pin.bad),
        (vec!["old".to_owned()], vec!["new".to_owned()])
    );
    serde_json::from_str::<reader::Report>(&machine.read(REPORT)).unwrap();
}
