//! Settings as people really write them: each does what was meant, or says why not.

use std::os::unix::fs::symlink;

use crate::sandbox::Sandbox;
use crate::{REBOOT, support};

#[test]
fn a_dangling_link_is_a_mistake_that_names_the_file() {
    for link in [
        "/etc/health-checker.conf",
        "/etc/health-checker.conf.d",
        "/run/health-checker.conf.d/site.conf",
    ] {
        let mut machine = sandbox!();
        machine.boot(true).exits(0);
        machine.reboot();
        std::fs::create_dir_all(machine.path(link).parent().unwrap()).unwrap();
        symlink("/srv/gone", machine.path(link)).unwrap();
        let said = format!("{link}: it is a link that leads nowhere");
        machine.run("health-checker").exits(78).says(&said);
        machine.set_health(false);
        machine.run("health-checker --boot").exits(1).calls(&[]);
    }
}

#[test]
fn all_lines_of_a_check_must_pass_until_a_later_file_replaces_them() {
    let machine = sandbox!();
    for (good, bad, reason) in [
        (
            "Probe=writable:/tmp",
            "Probe=tcp://127.0.0.1:1",
            "probe 1: ",
        ),
        ("Command=exit 0 # fine", "Command=exit 3", "status 3"),
    ] {
        machine.remove("/etc/health-checker.conf.d/later.conf");
        for (first, second, code) in [(good, good, 0), (good, bad, 1), (bad, good, 1)] {
            machine.configure(&format!("[Check two]\n{first}\n{second}"));
            machine.run("health-checker").exits(code);
        }
        machine.run("health-checker").says(reason);
        machine.write(
            "/etc/health-checker.conf.d/later.conf",
            format!("[Check two]\n{good}"),
        );
        machine.run("health-checker").exits(0);
    }
}

#[test]
fn every_hook_line_runs() {
    let mut machine = sandbox!();
    machine.configure(
        "[Boot]\nOnSuccess=echo one >>/fake/calls; false\nOnSuccess=grep -c verdict >>/fake/calls",
    );
    machine.boot(true).exits(0).calls(&["one", "1"]);
}

#[test]
fn a_plugin_may_be_named_without_its_ending() {
    let mut machine = sandbox!();
    machine.plugin("backup.sh", "exit 1");
    for settings in ["Enabled=no", "Required=no"] {
        machine.configure(&format!("[Check backup]\n{settings}"));
        machine.boot(true).exits(0).never_says("no check named");
    }
    // A declared check of that name is another check.
    machine.configure("[Check backup]\nCommand=true\nEnabled=no");
    machine.run("health-checker").exits(1);
}

#[test]
fn a_check_that_replaces_a_stock_one_says_so() {
    let machine = sandbox!();
    machine.write("/etc/fstab", "UUID=1 /srv btrfs subvol=srv");
    machine.configure("[Check mounts]\nProbe=writable:/tmp");
    machine
        .run("health-checker")
        .exits(0)
        .says("conf:1: this check replaces the stock check mounts");
}

#[test]
fn what_is_not_understood_is_said_and_rules_out_a_reboot() {
    const MAIN: &str = "/etc/health-checker.conf";
    for (file, text, said) in [
        (MAIN, "[Boot]\nMaxReboot=0", "unknown key MaxReboot="),
        (
            MAIN,
            "[Recovery]\nMaxReboots=0",
            "unknown section [Recovery]",
        ),
        (
            MAIN,
            "[Check tmp]\nMaxReboots=0",
            "MaxReboots= belongs under [Boot]",
        ),
        (
            MAIN,
            "[Boot]\nEnabled=no",
            "Enabled= belongs under [Check NAME]",
        ),
        (MAIN, "[Check app.sh]\nRequierd=no", "unknown key Requierd="),
        (
            MAIN,
            "[Check ap.sh]\nEnabled=no",
            "there is no check named ap.sh",
        ),
        (
            "/etc/health-checker.conf.d/no-reboots.conf.txt",
            "[Boot]\nMaxReboots=0",
            "its name does not end in .conf",
        ),
        (
            "/etc/health-checker.conf.d/no-reboots",
            "[Boot]\nMaxReboots=0",
            "its name does not end in .conf",
        ),
    ] {
        let mut machine = sandbox!();
        machine.write(file, text);
        machine.boot(true).exits(0).says(said);
        machine.run("health-checker status").says(said);
        machine.boot(false).exits(1).says(said).calls(&[]);
        machine.remove(file);
        machine.boot(false).calls(&[REBOOT]);
    }
}

#[test]
fn a_comment_after_a_value_is_named_as_the_cause() {
    let mut machine = sandbox!();
    for text in [
        "[Boot]\nMetricsFile=/tmp/x # note",
        "[Boot]\nMaxReboots=0 ; never",
        "[Boot] # recovery\nMaxReboots=0",
        "[Check web]\nProbe=writable:/tmp # note",
    ] {
        machine.configure(text);
        let ran = machine.boot(true).exits(78);
        ran.says("a comment needs a line of its own");
    }
    assert!(!machine.has("/tmp/x # note"));
}

#[test]
fn a_command_that_is_only_a_comment_does_not_pass() {
    let machine = sandbox!();
    machine.configure("[Check db]\nCommand=# pg_isready");
    machine
        .run("health-checker")
        .exits(78)
        .says("conf:2: Command=");
}

#[test]
fn a_section_whose_plugin_is_gone_does_not_turn_recovery_off() {
    let mut machine = sandbox!();
    machine.plugin("old.sh", "exit 1");
    machine.configure("[Check Old]\nEnabled=no");
    machine.boot(true).exits(0);
    machine.remove("/usr/libexec/health-checker/old.sh");
    machine.boot(true).exits(0).says("Old is gone");
    machine.boot(false).calls(&[REBOOT]);
}

fn everything_public(machine: &Sandbox) -> String {
    let script = "health-checker status; health-checker status --json
        grep -rs '' /var/lib/health-checker /run/health-checker /run/motd.d";
    machine.run_as("65534:65534", script).stdout
}

#[test]
fn no_other_user_can_see_a_password() {
    let mut machine = sandbox!();
    if !support::require(support::is_root(), "root, to become another user") {
        return;
    }
    machine.mount("mkdir -p fake/proc; mount -t proc none fake/proc");
    let spy = "PASSWORD=hunter2 cat /fake/proc/[0-9]*/cmdline >>/fake/seen; :";
    machine.configure(&format!(
        "[Boot]\nOnSuccess={spy}\n[Check db]\nCommand={spy}"
    ));
    machine.boot(true).exits(0);
    let seen = machine.read("/fake/seen");
    assert!(
        seen.contains("health-checker") && !seen.contains("hunter2"),
        "{seen}"
    );

    machine.configure("[Check db]\nWait=5 \\\nCommand=PASSWORD=hunter2 login\naHVudGVy=='");
    machine.boot(true).exits(78);
    let public = everything_public(&machine);
    assert!(
        public.contains("conf:2: Wait=") && !public.contains("hunter2") && !public.contains("aHVu"),
        "{public}"
    );
}
