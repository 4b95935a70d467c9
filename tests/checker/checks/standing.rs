//! What a failure means, depending on whether the check has ever passed.

use crate::REBOOT;
use crate::sandbox::STATE;

#[test]
fn a_new_check_cannot_condemn_a_known_good_system() {
    let mut machine = sandbox!();
    machine.boot(true).exits(0);
    machine.configure("[Check all]\nCommand=test -e /fake/well\nWait=0");
    machine.program("/usr/libexec/health-checker/new.py", "#!/bin/no-python\n");
    for _ in 0..2 {
        machine
            .boot(true)
            .exits(1)
            .says("status 1; the check has never passed at boot")
            .says("is its interpreter installed?")
            .calls(&[]);
    }

    // They do not shield the system from a check that has passed.
    machine.boot(false).calls(&[REBOOT]);
}

#[test]
fn one_pass_at_boot_is_enough_to_count_and_one_by_hand_is_not() {
    let mut machine = sandbox!();
    machine.boot(true).exits(0);
    machine.configure("[Check all]\nCommand=test -e /fake/well\nWait=0");
    machine.run(": >/fake/well; health-checker").exits(0);
    machine.remove("/fake/well");
    machine.boot(true).exits(1).calls(&[]);
    machine.write("/fake/well", "");
    machine.boot(true).exits(0);
    machine.remove("/fake/well");
    machine.boot(true).exits(1).calls(&[REBOOT]);
}

#[test]
fn a_typo_for_one_boot_does_not_erase_a_pass() {
    let mut machine = sandbox!();
    machine.recorder("pg_isready", "");
    let sound = "[Check db]\nCommand=pg_isready\nWait=0";
    machine.configure(sound);
    machine.boot(true).exits(0);
    for (right, wrong) in [("Check", "Chek"), ("db]", "db"), ("isready", "isreddy")] {
        machine.configure(&sound.replace(right, wrong));
        machine.boot(true).calls(&[]);
    }
    machine.configure(sound);
    machine.remove("/usr/bin/pg_isready");
    machine.boot(true).exits(1).calls(&[REBOOT]);
}

#[test]
fn a_record_in_format_1_counts_and_plugins_join_it_at_their_next_pass() {
    let mut machine = sandbox!();
    machine.boot(true).exits(0);
    let mut state: serde_json::Value = serde_json::from_str(&machine.read(STATE)).unwrap();
    state["proven_checks"] = ["db:8a86"].into();
    let old_state = state.to_string();

    machine.write(STATE, &old_state);
    machine.boot(false).exits(1).calls(&[]);
    machine.boot(true).exits(0);
    machine.boot(false).exits(1).calls(&[REBOOT]);

    machine.write(STATE, &old_state);
    machine.configure("[Check db]\nCommand=pg_isready\nWait=0");
    machine.boot(true).exits(1).calls(&[REBOOT]);
}

#[test]
fn an_optional_check_never_changes_the_verdict() {
    let mut machine = sandbox!();
    for (lines, said) in [
        ("Probe=htp://x", "conf:4: Probe="),
        ("Command=true\nTimeout=soon", "conf:5: Timeout="),
        ("Command=echo 'unclosed", "not valid shell"),
        ("Command=no-such-program", "mistyped"),
    ] {
        machine.configure(&format!("[Check extra]\nRequired=no\nWait=0\n{lines}"));
        machine.boot(true).exits(0).says(said);
    }
}

#[test]
fn a_plugin_whose_link_leads_nowhere_fails_once_it_has_passed() {
    let mut machine = sandbox!();
    machine.set_health(true);
    let link = machine.path("/usr/libexec/health-checker/shop");
    std::os::unix::fs::symlink("/opt/shop", link).unwrap();
    machine.boot(true).exits(0).says("leads nowhere");
    machine.program("/opt/shop", "#!/bin/sh\n");
    machine.boot(true).exits(0);
    machine.remove("/opt/shop");
    machine.boot(true).says("leads nowhere").calls(&[REBOOT]);
}
