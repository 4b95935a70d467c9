use std::fs;

pub use super::esp::{boot, variable_path};
use super::esp::{boot_into, install, set_variable};
use crate::sandbox::MOTD;
use crate::{EMERGENCY, REBOOT, STOP};

#[test]
fn a_bad_update_gets_its_tries_and_then_the_old_entry_wherever_the_entries_are() {
    for (directory, suffix) in [
        ("/efi/loader/entries", "conf"),
        ("/boot/loader/entries", "conf"),
        ("/boot/efi/loader/entries", "conf"),
        ("/boot/EFI/Linux", "efi"),
    ] {
        let mut machine = sandbox!();
        let mut boot = |files: &[&str], is_healthy| {
            let files: Vec<_> = files
                .iter()
                .map(|file| format!("{file}.{suffix}"))
                .collect();
            boot_into(
                &mut machine,
                directory,
                &files.iter().map(String::as_str).collect::<Vec<_>>(),
                is_healthy,
            )
        };
        boot(&["*old"], true).exits(0).calls(&[]);
        boot(&["*new+1-1", "old"], false).calls(&[REBOOT]);
        boot(&["*new+0-2", "old"], false)
            .says("do a rollback")
            .calls(&[&format!("bootctl set-oneshot old.{suffix}"), REBOOT]);
        boot(&["*old", "new+0-2"], true).exits(0).calls(&[]);
    }
}

#[test]
fn a_variable_that_pins_the_bad_entry_is_cleared() {
    let mut machine = sandbox!();
    set_variable(&machine, "LoaderEntryDefault", "new.conf");
    boot(&mut machine, &["*new+0-3.conf", "old.conf"], false).calls(&[
        "bootctl set-default ",
        "bootctl set-oneshot old.conf",
        REBOOT,
    ]);
}

#[test]
fn a_pin_in_loader_conf_is_overridden_until_the_next_update() {
    let mut machine = sandbox!();
    machine.write(
        "/efi/loader/loader.conf",
        "timeout 3\r\n#default x\r\n\r\n default\t\"New.conf\" \r\n",
    );
    boot(&mut machine, &["*new+0-3.conf", "old.conf"], false).calls(&[
        "bootctl set-default old.conf",
        "bootctl set-oneshot old.conf",
        REBOOT,
    ]);
    boot(&mut machine, &["*old.conf", "new+0-3.conf"], true).calls(&[]);
    machine.run("health-checker unpin").exits(0).calls(&[]);

    install(&machine, "/efi/loader/entries/fix+3.conf");
    machine
        .run("health-checker unpin")
        .calls(&["bootctl set-oneshot fix.conf"]);
    machine.write("/efi/loader/loader.conf", "default fix.conf");
    machine
        .run("health-checker unpin")
        .calls(&["bootctl set-default "]);
    assert!(!machine.has("/efi/loader/health-checker.pin"));
}

#[test]
fn a_line_that_the_loader_ignores_is_named() {
    let mut machine = sandbox!();
    machine.write("/efi/loader/loader.conf", "\u{feff}default old.conf");
    boot(&mut machine, &["*new.conf", "old.conf"], true)
        .says("the loader ignores")
        .says("byte order mark");
}

#[test]
fn the_admins_own_pin_is_left_alone() {
    let mut machine = sandbox!();
    set_variable(&machine, "LoaderEntryDefault", "old.conf");
    boot(&mut machine, &["new+3.conf", "*old.conf"], true).calls(&[]);
    machine.run("health-checker unpin").calls(&[]);
}

#[test]
fn sdbootutil_makes_the_fallback_permanent() {
    let mut machine = sandbox!();
    machine.recorder("sdbootutil", "");
    boot(&mut machine, &["*new+0-3.conf", "old.conf"], false).calls(&[
        "sdbootutil set-default-snapshot 1",
        "bootctl set-oneshot old.conf",
        REBOOT,
    ]);
}

#[test]
fn an_uncounted_update_is_counted_by_us_and_then_marked_bad() {
    let mut machine = sandbox!();
    machine.write("/etc/kernel/tries", "2\r\n");
    boot(&mut machine, &["*old.conf"], true);
    boot(&mut machine, &["*new.conf", "old.conf"], false).calls(&[REBOOT]);
    boot(&mut machine, &["*new.conf", "old.conf"], false)
        .calls(&["bootctl set-oneshot old.conf", REBOOT]);
    assert!(machine.has("/efi/loader/entries/new+0-2.conf"));
}

#[test]
fn a_known_good_entry_gets_one_retry_then_the_emergency_shell_once() {
    let mut machine = sandbox!();
    let files = ["*now.conf", "older.conf"];
    boot(&mut machine, &files, true);
    boot(&mut machine, &files, false).calls(&[REBOOT]);
    boot(&mut machine, &files, false)
        .says("starting emergency shell")
        .calls(&[STOP, EMERGENCY]);
    machine.run("health-checker --boot").exits(1).calls(&[]);
    machine
        .run("health-checker --recover")
        .says("already run")
        .calls(&[]);
    machine.configure("[Boot]\nLastResort=stop");
    boot(&mut machine, &files, false).calls(&[STOP]);
}

#[test]
fn an_entry_that_the_admin_chose_is_only_reported_and_never_becomes_known_good() {
    let mut machine = sandbox!();
    boot(&mut machine, &["*now.conf", "spare.conf"], true);
    boot(&mut machine, &["now.conf", "*spare.conf"], false)
        .says("the admin chose")
        .calls(&[]);
    boot(&mut machine, &["now.conf", "*spare.conf"], true).calls(&[]);
    assert_eq!(
        machine.run("health-checker status --json").json()["known_good"],
        "now"
    );
}

#[test]
fn a_rollback_that_the_loader_does_not_take_is_not_claimed() {
    let mut machine = sandbox!();
    machine.write("/efi/loader/loader.conf", "default new.conf");
    boot(&mut machine, &["*new+1-2.conf", "old.conf"], true);
    fs::rename(
        machine.path("/efi/loader/entries/new+1-2.conf"),
        machine.path("/efi/loader/entries/new+0-3.conf"),
    )
    .unwrap();
    machine.recorder("bootctl", "");
    machine.reboot();
    machine.set_health(false);
    let ran = machine
        .run("health-checker --boot")
        .never_says("do a rollback");
    assert!(
        ran.calls
            .ends_with(&[STOP.to_owned(), EMERGENCY.to_owned()]),
        "{ran:#?}"
    );
}

#[test]
fn an_update_that_cannot_mount_the_esp_still_falls_back() {
    let mut machine = sandbox!();
    boot(&mut machine, &["*old.conf"], true);
    boot_into(
        &mut machine,
        "/unmounted/loader/entries",
        &["*new+0-3.conf", "old.conf"],
        true,
    );
    fs::remove_dir_all(machine.path("/efi")).unwrap();
    machine
        .boot(false)
        .calls(&["bootctl set-oneshot old.conf", REBOOT]);
}

#[test]
fn after_kexec_nothing_is_marked_and_a_failure_gets_one_full_reboot() {
    let mut machine = sandbox!();
    set_variable(&machine, "LoaderTimeInitUSec", "1000");
    set_variable(&machine, "LoaderTimeExecUSec", "2000");
    boot(&mut machine, &["*old.conf"], true);
    boot(&mut machine, &["*new+0-3.conf", "old.conf"], true).calls(&[]);
    assert_eq!(
        machine.run("health-checker status --json").json()["known_good"],
        "old"
    );
    boot(&mut machine, &["*new+0-3.conf", "old.conf"], false).calls(&[REBOOT]);
    boot(&mut machine, &["*new+0-3.conf", "old.conf"], false).calls(&[STOP, EMERGENCY]);
}

#[test]
fn a_soft_reboot_is_a_start_up_but_a_restart_is_not() {
    let mut machine = sandbox!();
    boot(&mut machine, &["*old.conf"], true);
    machine.set_health(false);
    machine.run("health-checker --boot").calls(&[]);
    machine.write("/fake/units/manager", "SoftRebootsCount=1\n");
    machine.run("health-checker --boot").calls(&[REBOOT]);
    machine.run("health-checker status").says("reboot in full");
}

#[test]
fn an_update_that_never_reached_the_checks_is_reported_once() {
    let mut machine = sandbox!();
    boot(&mut machine, &["*old.conf"], true);
    boot(&mut machine, &["*old.conf", "panics+0-3.conf"], true);
    assert!(
        machine.read(MOTD).contains("panics ran out of tries")
            && machine.read(MOTD).contains("rolled back to old")
    );
    boot(&mut machine, &["*old.conf", "panics+0-3.conf"], true);
    let motd = machine.read(MOTD);
    assert!(
        motd.contains("panics is held back") && !motd.contains("rolled back"),
        "{motd}"
    );
}

#[test]
fn a_dry_run_explains_the_facts_and_the_step() {
    let mut machine = sandbox!();
    boot(&mut machine, &["*old.conf"], true);
    machine.write("/proc/cmdline", "health-checker-reboot=disabled");
    boot(&mut machine, &["*new+0-3.conf", "old.conf"], false).calls(&[]);
    machine.write("/proc/cmdline", "");
    machine
        .run("health-checker --dry-run")
        .says("new, try 3, with 0 left")
        .says("would roll back to old")
        .calls(&[]);
}

#[test]
fn a_pass_never_undoes_an_update_that_was_installed_meanwhile() {
    let mut machine = sandbox!();
    machine.recorder("sdbootutil", "");
    boot(&mut machine, &["*new+0-3.conf", "old.conf"], false);
    boot(&mut machine, &["*old.conf", "new+0-3.conf"], false);
    install(&machine, "/efi/loader/entries/fix+3.conf");
    set_variable(&machine, "LoaderEntryDefault", "fix.conf");
    machine.set_health(true);
    machine.run("health-checker --boot").exits(0).calls(&[]);
}

#[test]
fn an_update_that_our_pin_held_back_comes_before_the_last_resort() {
    let mut machine = sandbox!();
    machine.write("/efi/loader/loader.conf", "default new.conf");
    boot(&mut machine, &["*old.conf"], true);
    boot(&mut machine, &["*new+0-3.conf", "old.conf"], false);
    boot(&mut machine, &["*old.conf", "new+0-3.conf"], false);
    machine.write("/efi/loader/loader.conf", "default fix.conf");
    boot(
        &mut machine,
        &["fix+3.conf", "*old.conf", "new+0-3.conf"],
        false,
    )
    .calls(&["bootctl set-default ", REBOOT]);
}

#[test]
fn an_entry_rebuilt_beside_its_exhausted_namesake_is_an_update() {
    let mut machine = sandbox!();
    machine.write("/efi/loader/loader.conf", "default lts.conf");
    boot(&mut machine, &["*lts+0-3.conf", "old.conf"], false);
    boot(&mut machine, &["*old.conf", "lts+0-3.conf"], true);
    install(&machine, "/boot/loader/entries/lts.conf");
    machine.write("/boot/k", "rebuilt");
    machine
        .run("health-checker unpin")
        .calls(&["bootctl set-default "]);
}

#[test]
fn snapshots_that_are_gone_or_only_archives_are_no_fallback() {
    let mut machine = sandbox!();
    ["4", "2", "1"]
        .iter()
        .for_each(|n| machine.write(&format!("/.snapshots/{n}/snapshot/file"), ""));
    machine.make_read_only("/.snapshots/2/snapshot");
    boot(
        &mut machine,
        &["*new+0-3.conf", "gone.conf", "archive.conf", "old.conf"],
        false,
    )
    .says("rollback to old");
}

#[test]
fn under_saved_an_unknown_entry_is_the_admins_choice() {
    let mut machine = sandbox!();
    machine.write("/efi/loader/loader.conf", "default @saved");
    set_variable(&machine, "LoaderEntryLastBooted", "now.conf");
    boot(&mut machine, &["*now.conf", "other.conf"], true);
    set_variable(&machine, "LoaderEntryLastBooted", "other.conf");
    boot(&mut machine, &["now.conf", "*other.conf"], false)
        .says("the admin chose")
        .calls(&[]);
}

#[test]
fn an_update_that_the_loader_dropped_may_be_innocent_too() {
    let mut machine = sandbox!();
    boot(&mut machine, &["*old.conf"], true);
    boot(&mut machine, &["*old.conf", "new+0-3.conf"], false);
    machine
        .run("health-checker status")
        .says("may be innocent")
        .says("health-checker retry");
}

#[test]
fn an_update_has_the_options_of_a_try_only_while_the_loader_would_leave_it() {
    const NEW: &str = "/efi/loader/entries/new+3.conf";
    let mut machine = sandbox!();
    boot(&mut machine, &["*old.conf"], true);
    install(&machine, NEW);
    let plain = machine.read(NEW);
    let is_marked_after_unpin = || {
        machine.run("health-checker unpin").exits(0);
        machine.read(NEW) != plain
    };
    assert!(is_marked_after_unpin());
    assert!((machine.read(NEW)).contains("options health-checker.try=entry panic=10 "));
    for (file, text) in [
        ("/efi/loader/loader.conf", "default new.conf"),
        ("/etc/health-checker.conf", "[Boot]\nMaxReboots=0"),
        ("/var/lib/systemd/pcrlock.json", "{}"),
    ] {
        machine.write(file, text);
        assert!(!is_marked_after_unpin(), "{file}");
        machine.remove(file);
        assert!(is_marked_after_unpin(), "{file}");
    }
    machine.set_unit_enabled(false);
    assert!(!is_marked_after_unpin());
    machine.set_unit_enabled(true);
    assert!(is_marked_after_unpin());

    super::esp::run_loader(&machine, &["*new+2-1.conf", "old.conf"]);
    let tried = "/efi/loader/entries/new+2-1.conf";
    fs::rename(machine.path(NEW), machine.path(tried)).unwrap();
    machine.boot(true).exits(0);
    assert_eq!(machine.read(tried), plain);
}

/// Puts a file system that never answers on `dir`.
fn hang(machine: &mut crate::sandbox::Sandbox, dir: &str) -> bool {
    let has_fuse = crate::support::is_root() && std::path::Path::new("/dev/fuse").exists();
    let hung_fuse = crate::puppet::compile("checker/checks/hung_fuse.c", &[]);
    fs::create_dir_all(machine.path(dir)).unwrap();
    machine.mount(&format!("{} .{dir} fake/let-go", hung_fuse.display()));
    crate::support::require(has_fuse, "root and /dev/fuse")
}

#[test]
fn a_hung_esp_does_not_keep_the_machine_from_falling_back() {
    let mut machine = sandbox!();
    boot(&mut machine, &["*old.conf"], true);
    if hang(&mut machine, "/efi") {
        boot(&mut machine, &["*new+0-3.conf", "old.conf"], false)
            .says("do not answer")
            .calls(&["bootctl set-oneshot old.conf", REBOOT]);
        assert!(!machine.has("/fake/let-go"));
    }
}

#[test]
fn a_hung_metrics_file_does_not_either() {
    let mut machine = sandbox!();
    machine.boot(true);
    machine.configure("[Boot]\nMetricsFile=/srv/hc.prom");
    if hang(&mut machine, "/srv") {
        machine
            .boot(false)
            .says("Cannot write /srv/hc.prom")
            .calls(&[REBOOT]);
        assert!(!machine.has("/fake/let-go"));
    }
}
