//! ostree, bootc and rpm-ostree, as stand-ins that follow their source.

use std::fs;
use std::os::unix::fs::symlink;

use crate::REBOOT;
use crate::sandbox::{MOTD, Ran, STATE, Sandbox};

const CUSTOM: &str = "/boot/grub2/custom.cfg";
const SCRIPT: &str = "/boot/loader/health-checker.cfg";
const UNITS: &str = "usr/lib/systemd/system";
const CONTAINER: &str = "container-image-reference=ostree-unverified-registry:example.com/os\n";
const PIN_SECOND: &str = "ostree admin pin 1";

/// A deployment is named by a hex digit, which its checksum repeats.
fn id(name: char) -> String {
    format!("{}.0", name.to_string().repeat(64))
}

fn root(name: char) -> String {
    format!("/sysroot/ostree/deploy/os/deploy/{}", id(name))
}

/// A machine on which `a` has passed, and where an update has one try.
fn set_up(machine: &mut Sandbox, owners: &[&str]) {
    machine.lend("ln");
    machine.lend("mkdir");
    for program in owners.iter().chain(&["ostree"]) {
        machine.install(program);
    }
    for name in ['a', 'b', 'c'] {
        let units = format!("{}/{UNITS}", root(name));
        machine.write(&format!("{units}/health-checker.service"), "[Unit]\n");
        machine.write(
            &format!("{units}/health-checker-ostree.service"),
            "[Unit]\n",
        );
        let wants = machine.path(&format!("{units}/default.target.wants"));
        fs::create_dir(&wants).unwrap();
        symlink(
            "../health-checker.service",
            wants.join("health-checker.service"),
        )
        .unwrap();
        machine.write(&format!("{}.origin", root(name)), CONTAINER);
    }
    machine.write(
        "/etc/greenboot/greenboot.conf",
        "GREENBOOT_MAX_BOOT_ATTEMPTS=1\n",
    );
    machine.write(
        "/boot/grub2/grub.cfg",
        "set default=\"${saved_entry}\"\nblscfg\nsource $prefix/custom.cfg\n",
    );
    machine.write("/fake/booted", id('a'));
    deploy(machine, "a");
    boot(machine, 'a', true).exits(0).calls(&[]);
}

fn deploy(machine: &Sandbox, order: &str) {
    let ids = Vec::from_iter(order.chars().map(id)).join(" ");
    machine.run(&format!("ostree write {ids}")).exits(0);
}

fn order(machine: &Sandbox) -> String {
    machine
        .read("/fake/deployments")
        .lines()
        .map(|id| &id[..1])
        .collect()
}

fn boot(machine: &mut Sandbox, name: char, is_healthy: bool) -> Ran {
    machine.reboot();
    machine.write("/run/ostree-booted", "");
    machine.write("/fake/booted", id(name));
    let is_on_trial = machine
        .read(SCRIPT)
        .contains(&format!(r#""update":{{"id":"{}""#, id(name)));
    if is_on_trial {
        let count = format!("{}.1", &id(name)[..12]);
        machine.write(
            "/boot/loader/health-checker.env",
            format!("health_checker_try={count}\n"),
        );
        machine.write("/proc/cmdline", format!("health-checker.try={count}\n"));
    } else if machine.read("/proc/cmdline").contains("health-checker.try") {
        machine.write("/proc/cmdline", "rw\n");
    }
    machine.set_health(is_healthy);
    machine.run("health-checker --boot")
}

fn shut_down_into(machine: &Sandbox, order: &str) {
    deploy(machine, order);
    machine.run("health-checker unpin").exits(0);
}

/// What GRUB leaves when it gives up on `b`.
fn run_out_of_tries(machine: &Sandbox) {
    machine.write(
        "/boot/loader/health-checker.env",
        "health_checker_try=bbbbbbbbbbbb.1\n",
    );
    machine.write("/proc/cmdline", "health-checker.fallback=bbbbbbbbbbbb rw\n");
}

#[test]
fn the_owner_rolls_back_and_a_repeat_does_not_toggle() {
    for (owners, rollback) in [
        (&["bootc", "rpm-ostree"][..], "bootc rollback"),
        (&["rpm-ostree"], "rpm-ostree rollback"),
        (&[], "ostree admin set-default 1"),
    ] {
        let mut machine = sandbox!();
        set_up(&mut machine, owners);
        shut_down_into(&machine, "ba");
        let before = machine.read(STATE);
        boot(&mut machine, 'b', false).calls(&[PIN_SECOND, rollback, REBOOT]);
        assert_eq!(order(&machine), "ab");

        // The power fails before anything else is on disk.
        machine.write(STATE, before);
        machine.run("health-checker --recover").exits(1);
        assert_eq!(order(&machine), "ab");
        boot(&mut machine, 'a', true).calls(&["ostree admin pin --unpin 0"]);
        assert_eq!(order(&machine), "ab");
    }
}

#[test]
fn the_loaders_fallback_becomes_the_default_once_it_passes() {
    for owner in ["bootc", "rpm-ostree"] {
        let mut machine = sandbox!();
        set_up(&mut machine, &[owner]);
        let mut die_and_fall_back = || {
            shut_down_into(&machine, "ba");
            run_out_of_tries(&machine);
            boot(&mut machine, 'a', true).calls(&[&format!("{owner} rollback")]);
            assert!(machine.read(MOTD).contains("was rolled back to os a"));
        };
        die_and_fall_back();
        // The updater applies it again.
        die_and_fall_back();
        assert_eq!(order(&machine), "ab");
        machine.run("health-checker unpin").calls(&[]);
        machine
            .run("health-checker status")
            .says("The update os b (bbbbbbbbbbbb) is held back")
            .says("rolled back 2 times");
    }
}

#[test]
fn a_fallback_that_forbids_reboots_does_not_bring_the_update_back() {
    let mut machine = sandbox!();
    set_up(&mut machine, &[]);
    shut_down_into(&machine, "ba");
    run_out_of_tries(&machine);
    machine.configure("[Boot]\nMaxReboots=0\n");
    boot(&mut machine, 'a', false).calls(&[]);
    machine.run("health-checker unpin").exits(0);
    assert!(machine.has(SCRIPT));
    boot(&mut machine, 'a', true).calls(&["ostree admin set-default 1"]);
}

#[test]
fn ostree_does_it_where_the_owner_would_go_elsewhere() {
    for owner in ["bootc", "rpm-ostree"] {
        let mut machine = sandbox!();
        set_up(&mut machine, &[owner]);
        shut_down_into(&machine, "cba");
        boot(&mut machine, 'c', false).calls(&[
            "ostree admin pin 2",
            "ostree admin set-default 2",
            REBOOT,
        ]);
        assert_eq!(order(&machine), "acb");
    }
}

#[test]
fn ostree_does_it_where_the_owner_fails_or_only_claims_success() {
    for ending in ["exit 1", "exit 0"] {
        let mut machine = sandbox!();
        set_up(&mut machine, &[]);
        machine.recorder("bootc", ending);
        shut_down_into(&machine, "ba");
        boot(&mut machine, 'b', false).calls(&[
            PIN_SECOND,
            "bootc rollback",
            "ostree admin set-default 1",
            REBOOT,
        ]);
    }
}

#[test]
fn bootc_is_asked_only_between_container_images() {
    for (plain, rollback) in [
        ('b', "rpm-ostree rollback"),
        ('a', "ostree admin set-default 1"),
    ] {
        let mut machine = sandbox!();
        set_up(&mut machine, &["bootc", "rpm-ostree"]);
        machine.write(&format!("{}.origin", root(plain)), "refspec=os:stable\n");
        shut_down_into(&machine, "ba");
        boot(&mut machine, 'b', false).calls(&[PIN_SECOND, rollback, REBOOT]);
    }
}

#[test]
fn a_staged_update_is_not_thrown_away_by_a_rollback() {
    let mut machine = sandbox!();
    set_up(&mut machine, &["bootc"]);
    shut_down_into(&machine, "ba");
    machine.write("/fake/staged", id('c') + "\n");
    boot(&mut machine, 'b', false).calls(&["ostree admin pin 2", REBOOT]);
    assert!(machine.has("/fake/staged"));
}

#[test]
fn the_admins_pin_and_the_admins_choice_are_left_alone() {
    let mut machine = sandbox!();
    set_up(&mut machine, &["bootc"]);
    machine.run("ostree admin pin 0").exits(0);
    shut_down_into(&machine, "ba");
    boot(&mut machine, 'b', true).calls(&[]);
    boot(&mut machine, 'a', false)
        .says("the admin chose")
        .calls(&[]);
}

#[test]
fn an_update_that_could_never_pass_gets_no_trial() {
    for missing in [
        "default.target.wants/health-checker.service",
        "health-checker-ostree.service",
    ] {
        let mut machine = sandbox!();
        set_up(&mut machine, &[]);
        machine.remove(&format!("{}/{UNITS}/{missing}", root('b')));
        shut_down_into(&machine, "ba");
        assert!(!machine.has(SCRIPT), "{missing}");
    }
}

#[test]
fn with_reboots_off_there_is_no_trial() {
    let mut machine = sandbox!();
    set_up(&mut machine, &[]);
    shut_down_into(&machine, "ba");
    assert!(machine.has(SCRIPT));
    machine.configure("[Boot]\nMaxReboots=0\n");
    machine.run("health-checker unpin").exits(0);
    assert!(!machine.has(SCRIPT));

    machine.configure("");
    machine.write("/fake/options-b", "rw health-checker-reboot=disabled");
    shut_down_into(&machine, "ba");
    assert!(!machine.has(SCRIPT));
}

#[test]
fn beside_any_part_of_greenboot_nothing_is_changed() {
    for (unit, directory) in [
        ("greenboot-healthcheck.service", "multi-user.target.wants"),
        (
            "greenboot-grub2-set-counter.service",
            "ostree-finalize-staged.service.requires",
        ),
    ] {
        let mut machine = sandbox!();
        set_up(&mut machine, &["bootc"]);
        machine.write(&format!("/etc/systemd/system/{unit}"), "[Unit]\n");
        machine
            .run(&format!(
                "cd /etc/systemd/system; mkdir -p {directory}; ln -s ../{unit} {directory}"
            ))
            .exits(0);
        shut_down_into(&machine, "ba");
        assert!(!machine.has(SCRIPT));
        boot(&mut machine, 'b', false)
            .says("greenboot is enabled")
            .calls(&[]);
    }
}

#[test]
fn the_updates_own_entry_from_the_menu_is_only_reported() {
    let mut machine = sandbox!();
    set_up(&mut machine, &[]);
    shut_down_into(&machine, "ba");
    machine.write("/fake/booted", id('b'));
    machine.reboot();
    machine.write("/run/ostree-booted", "");
    machine.set_health(false);
    machine
        .run("health-checker --boot")
        .says("the admin chose")
        .calls(&[PIN_SECOND]);
}

#[test]
fn one_boot_with_reboots_off_does_not_end_the_trial() {
    let mut machine = sandbox!();
    set_up(&mut machine, &[]);
    shut_down_into(&machine, "ba");
    machine.write("/proc/cmdline", "rw health-checker-reboot=disabled\n");
    boot(&mut machine, 'a', true).exits(0);
    machine.run("health-checker unpin").exits(0);
    assert!(machine.has(SCRIPT));
}

#[test]
fn options_stay_text_in_grubs_script() {
    let mut machine = sandbox!();
    set_up(&mut machine, &[]);
    machine.write(
        "/fake/options-b",
        "ds=nocloud;s=x#1 a=\"b c\" $ignition_firstboot $x;halt a=${b}c $",
    );
    shut_down_into(&machine, "ba");
    let script = machine.read(SCRIPT);
    let quoted = "'ds=nocloud;s=x#1' 'a=b c' ${ignition_firstboot} ${x}';halt' 'a='${b}'c' '$' 'ostree=/ostree/boot.1/0'";
    assert!(script.contains(quoted), "{script}");
}

#[test]
fn disabling_the_unit_undoes_everything() {
    let mut machine = sandbox!();
    set_up(&mut machine, &[]);
    machine.write(CUSTOM, "set timeout=9\r\n");
    shut_down_into(&machine, "ba");
    machine.configure("[Boot]\nMaxReboots=0\n");
    boot(&mut machine, 'b', false).calls(&[PIN_SECOND]);
    machine.configure("");
    shut_down_into(&machine, "cba");
    assert!(machine.has(SCRIPT));

    machine.set_unit_enabled(false);
    machine
        .run("health-checker unpin")
        .calls(&["ostree admin pin --unpin 2"]);
    assert_eq!(machine.read(CUSTOM), "set timeout=9\r\n");
    assert_eq!(
        machine.run("echo /boot/*/health* /boot/health*").stdout,
        "/boot/*/health* /boot/health*\n"
    );
}

#[test]
fn a_default_of_grubs_own_is_named_as_a_gap() {
    let mut machine = sandbox!();
    set_up(&mut machine, &["bootc"]);
    machine.write(
        "/boot/grub2/grubenv",
        "# GRUB Environment Block\nsaved_entry=ostree-2\n",
    );
    machine
        .run("health-checker --dry-run")
        .says("managed by bootc")
        .says("saved_entry names an entry");
}

#[test]
fn what_cannot_be_read_or_steered_is_only_reported() {
    let mut machine = sandbox!();
    set_up(&mut machine, &["bootc"]);
    shut_down_into(&machine, "ba");
    machine.program(
        "/usr/bin/ostree",
        "#!/bin/sh\necho 'error: no sysroot'; exit 1\n",
    );
    boot(&mut machine, 'b', false).says("no sysroot").calls(&[]);

    machine.write("/proc/cmdline", "composefs=0123 rw\n");
    machine
        .boot(false)
        .says("composefs back end is not supported")
        .calls(&[]);
}
