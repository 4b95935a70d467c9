//! After a rollback: the lasting notice, `retry`, and the statement of what is protected.

use super::esp::{ENTRIES, boot};
use super::legacy;
use crate::sandbox::{MOTD, Sandbox};
use crate::{EMERGENCY, REBOOT, STOP};

const METRICS: &str = "/var/hc.prom";

fn roll_back(machine: &mut Sandbox) {
    machine.configure(&format!("[Boot]\nMetricsFile={METRICS}"));
    boot(machine, &["*old.conf"], true);
    boot(machine, &["*new+0-3.conf", "old.conf"], false);
    boot(machine, &["*old.conf", "new+0-3.conf"], true);
}

/// In the login message, in `status` for root and for others, and in the metrics.
fn notices(machine: &Sandbox) -> [bool; 4] {
    let user = if crate::support::is_root() {
        "65534:65534"
    } else {
        "0:0"
    };
    [
        machine.read(MOTD).contains("is held back"),
        machine
            .run("health-checker status")
            .stdout
            .contains("is held back"),
        machine
            .run_as(user, "health-checker status")
            .stdout
            .contains("is held back"),
        machine.read(METRICS).contains("health_checker_held_back 1"),
    ]
}

#[test]
fn the_notice_lasts_until_the_update_is_replaced_or_removed() {
    for later in [
        &["*fix+2-1.conf", "old.conf", "new+0-3.conf"][..],
        &["*old.conf"],
    ] {
        let mut machine = sandbox!();
        roll_back(&mut machine);
        // More boots than the history holds.
        machine.run("for n in $(seq 33); do echo $n >/proc/sys/kernel/random/boot_id; health-checker --boot; done");
        boot(&mut machine, &["*old.conf", "new+0-3.conf"], true);
        assert_eq!(notices(&machine), [true; 4]);
        boot(&mut machine, later, true);
        assert_eq!(notices(&machine), [false; 4]);
    }
}

#[test]
fn retry_gives_fresh_tries_and_drops_the_pin() {
    let mut machine = sandbox!();
    machine
        .run("health-checker retry")
        .exits(1)
        .says("nothing to retry");
    machine.write("/efi/loader/loader.conf", "default new.conf");
    roll_back(&mut machine);
    machine
        .run("health-checker retry")
        .exits(0)
        .says("The next boot tries new again")
        .calls(&["bootctl set-default "]);
    assert!(machine.has(&format!("{ENTRIES}/new+3.conf")));
    assert_eq!(notices(&machine), [false; 4]);
    boot(&mut machine, &["*new+2-1.conf", "old.conf"], false).calls(&[REBOOT]);
}

#[test]
fn retry_works_on_snapshots_too() {
    let mut machine = sandbox!();
    legacy::boot(&mut machine, 1, &[1], true);
    legacy::boot(&mut machine, 2, &[1, 2], false);
    legacy::boot(&mut machine, 1, &[1, 2], true);
    machine.run("health-checker retry").exits(0);
    assert_eq!(machine.read("/fake/default-subvolume").trim(), "262");
}

#[test]
fn retry_names_an_update_that_is_gone() {
    let mut machine = sandbox!();
    roll_back(&mut machine);
    machine.remove(&format!("{ENTRIES}/new+0-3.conf"));
    machine
        .run("health-checker retry")
        .exits(1)
        .says("new is no longer installed")
        .calls(&[]);
}

#[test]
fn an_update_that_was_not_the_cause_boots_next() {
    let mut machine = sandbox!();
    boot(&mut machine, &["*old.conf"], true);
    boot(&mut machine, &["*new+0-3.conf", "old.conf"], false);
    boot(&mut machine, &["*old.conf", "new+0-3.conf"], false).calls(&[REBOOT]);
    let ran = boot(&mut machine, &["*old.conf", "new+0-3.conf"], false);
    assert!(
        ran.calls.ends_with(&[STOP.into(), EMERGENCY.into()]),
        "{ran:#?}"
    );
    assert!(machine.has(&format!("{ENTRIES}/new+3.conf")));
    machine
        .run("health-checker status")
        .says("To try it again, reboot")
        .never_says("held back");
}

#[test]
fn disabling_the_unit_drops_the_pin() {
    let mut machine = sandbox!();
    machine.write("/efi/loader/loader.conf", "default new.conf");
    roll_back(&mut machine);
    machine.set_unit_enabled(false);
    machine
        .run("health-checker unpin")
        .calls(&["bootctl set-default "]);
    assert!(!machine.has("/efi/loader/health-checker.pin"));
}

#[test]
fn the_dry_run_and_status_say_what_is_protected_and_what_would_close_a_gap() {
    let says = |machine: &Sandbox, words: &str| {
        for command in ["health-checker --dry-run", "health-checker status"] {
            machine.run(command).says(words);
        }
    };
    let mut machine = sandbox!();
    machine.set_unit_enabled(false);
    says(&machine, "systemctl enable --now health-checker");
    machine.set_unit_enabled(true);
    says(&machine, "no healthy boot is on record yet");
    machine.boot(true);
    says(&machine, "boot with GRUB or systemd-boot");
    boot(&mut machine, &["*old.conf"], true);
    says(&machine, "fails a check?       yes");
    says(&machine, "Only the kernel goes back");
    boot(&mut machine, &["*new.conf", "old.conf"], true);
    says(&machine, "The whole system goes back");
    machine.configure("[Boot]\nMaxReboots=0");
    says(&machine, "no: MaxReboots=0");
}

#[test]
fn a_check_that_has_never_passed_does_not_clear_the_update() {
    let mut machine = sandbox!();
    boot(&mut machine, &["*old.conf"], true);
    machine.plugin("typo.sh", "exit 1");
    boot(&mut machine, &["*new+0-3.conf", "old.conf"], false);
    boot(&mut machine, &["*old.conf", "new+0-3.conf"], true)
        .exits(1)
        .calls(&[]);
    assert!(machine.read(MOTD).contains("new is held back"));
}
