//! greenboot's folders and settings.

use std::os::unix::fs::symlink;

use crate::REBOOT;
use crate::sandbox::Sandbox;

const SETTINGS: &str = "/etc/greenboot/greenboot.conf";
const REQUIRED: &str = "/etc/greenboot/check/required.d/app.sh";

/// Not executable, and of no use to a shell other than bash.
fn script(machine: &Sandbox, path: &str, rest: &str) {
    let record = r#"[[ $# = 0 ]] && echo "${0#*/greenboot/}" >>/fake/calls"#;
    machine.write(path, format!("{record}\n{rest}\n"));
}

#[test]
fn scripts_run_in_greenboots_order_and_way() {
    let mut machine = sandbox!();
    for path in [
        "/etc/greenboot/check/wanted.d/a.sh",
        "/usr/lib/greenboot/check/wanted.d/b.sh",
    ] {
        script(&machine, path, "false");
    }
    for path in [
        "/etc/greenboot/check/required.d/1.sh",
        "/etc/greenboot/check/required.d/2.sh",
        "/usr/lib/greenboot/check/required.d/2.sh",
        "/etc/greenboot/check/required.d/2.sh.rpmsave",
        "/etc/greenboot/check/required.d/notes.txt",
        "/etc/greenboot/green.d/a.sh",
        "/usr/lib/greenboot/green.d/b.sh",
        "/etc/greenboot/red.d/c.sh",
    ] {
        script(&machine, path, "");
    }
    machine.program(
        "/etc/greenboot/check/required.d/3",
        "#!/bin/sh\necho program $# >>/fake/calls",
    );
    machine.boot(true).exits(0).calls(&[
        "check/required.d/2.sh",
        "check/required.d/1.sh",
        "check/required.d/2.sh",
        "program 0",
        "check/wanted.d/b.sh",
        "check/wanted.d/a.sh",
        "green.d/b.sh",
        "green.d/a.sh",
    ]);
}

#[test]
fn a_required_script_that_hangs_leads_to_red_d_and_a_reboot() {
    let mut machine = sandbox!();
    machine.write(REQUIRED, "[[ ! -e /fake/broken ]] || sleep 999");
    machine.boot(true).exits(0);
    script(&machine, "/etc/greenboot/red.d/page.sh", "false");
    machine.write("/fake/broken", "");
    machine.configure("[Check app.sh]\nTimeout=2s");
    machine
        .boot(true)
        .says("timed out")
        .calls(&["red.d/page.sh", REBOOT]);
}

#[test]
fn a_script_that_needs_the_network_is_tried_again() {
    let mut machine = sandbox!();
    machine.write(
        REQUIRED,
        "[[ -e /fake/online ]] || { : >/fake/online; false; }",
    );
    machine.boot(true).exits(0);
    assert!(machine.has("/fake/online"));
}

#[test]
fn disabled_scripts_do_not_run_and_an_unclear_list_rules_out_a_reboot() {
    let mut machine = sandbox!();
    machine.write("/usr/lib/greenboot/check/required.d/dns.sh", "false");
    machine.write(
        SETTINGS,
        "DISABLED_HEALTHCHECKS=(\n\t\"dns.sh\"\n\t\"gone.sh\"\n)\n",
    );
    machine.boot(true).exits(0).never_says("dns.sh");
    machine.write(SETTINGS, "DISABLED_HEALTHCHECKS=($MINE)\n");
    machine
        .boot(false)
        .says("greenboot.conf:1: DISABLED_HEALTHCHECKS")
        .calls(&[]);
}

#[test]
fn the_hooks_are_left_to_an_enabled_greenboot() {
    const UNIT: &str = "greenboot-healthcheck.service";
    let mut machine = sandbox!();
    script(&machine, "/etc/greenboot/green.d/a.sh", "");
    let unit_file = format!("/usr/lib/systemd/system/{UNIT}");
    let wants = machine.path("/etc/systemd/system/multi-user.target.wants");
    std::fs::create_dir_all(&wants).unwrap();
    symlink(&unit_file, wants.join(UNIT)).unwrap();
    // The link has outlived its package.
    machine.boot(true).calls(&["green.d/a.sh"]);
    machine.write(&unit_file, "[Service]\n");
    machine.boot(true).exits(0).calls(&[]);
    symlink("/dev/null", wants.with_file_name(UNIT)).unwrap();
    machine.boot(true).calls(&["green.d/a.sh"]);
}
