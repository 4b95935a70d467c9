//! Telling which system an entry is, and whether it may serve as a fallback.

use std::fs;

use super::esp::{
    ENTRIES, boot, install, run_loader, set_features, set_variable, unified_image, variable_path,
};
use crate::sandbox::{Ran, Sandbox};
use crate::{EMERGENCY, REBOOT, STOP};

const OPTIONS: &str = "root=UUID=1 ro quiet";

fn write_entry(machine: &Sandbox, file: &str, kernel: &str, options: &str) {
    let name = file.split(['+', '.']).next().unwrap();
    machine.write(
        &format!("{ENTRIES}/{file}"),
        format!("linux /{name}\noptions {options}\n"),
    );
    machine.write(&format!("/efi/{name}"), kernel);
}

/// Boots with the files as they are.
fn boot_as_is(machine: &mut Sandbox, files: &[&str], is_healthy: bool) -> Ran {
    run_loader(machine, files);
    machine.boot(is_healthy)
}

#[test]
fn a_new_kernel_behind_an_old_name_is_an_update() {
    let mut machine = sandbox!();
    machine.write("/etc/kernel/tries", "1");
    write_entry(&machine, "os-current.conf", "6.8", OPTIONS);
    boot_as_is(&mut machine, &["*os-current.conf"], true);
    write_entry(&machine, "os-oldkern.conf", "6.8", OPTIONS);
    write_entry(&machine, "os-current.conf", "6.9", OPTIONS);
    boot_as_is(
        &mut machine,
        &["*os-current.conf", "os-oldkern.conf"],
        false,
    )
    .calls(&["bootctl set-oneshot os-oldkern.conf", REBOOT]);
    boot_as_is(
        &mut machine,
        &["*os-oldkern.conf", "os-current+0-1.conf"],
        true,
    );
    machine
        .run("health-checker status")
        .says("os-current is held back");

    // And so is the next one, although we have marked that name bad.
    machine.write("/efi/os-current", "6.10");
    machine.run("health-checker unpin").exits(0);
    assert!(machine.has(&format!("{ENTRIES}/os-current+1.conf")));
    machine.run("health-checker status").never_says("held back");
}

#[test]
fn a_kernel_that_was_replaced_since_the_boot_is_not_taken_for_the_one_that_runs() {
    let mut machine = sandbox!();
    machine.write("/etc/kernel/tries", "1");
    write_entry(&machine, "os.conf", "6.8", OPTIONS);
    boot_as_is(&mut machine, &["*os.conf"], true);
    write_entry(&machine, "previous.conf", "6.8", OPTIONS);
    write_entry(&machine, "os.conf", "6.9", OPTIONS);
    machine.run("health-checker --boot").exits(0);
    boot_as_is(&mut machine, &["*os.conf", "previous.conf"], false).says("rollback to previous");
}

#[test]
fn two_images_with_one_id_are_two_systems() {
    let mut machine = sandbox!();
    machine.write("/efi/EFI/Linux/linux.efi", unified_image("good", OPTIONS));
    boot_as_is(&mut machine, &["*linux.efi"], true);
    machine.write(
        "/efi/EFI/Linux/linux+0-3.efi",
        unified_image("bad", OPTIONS),
    );
    boot_as_is(&mut machine, &["*linux+0-3.efi", "linux.efi"], false)
        .calls(&["bootctl set-oneshot linux.efi", REBOOT]);
    boot_as_is(&mut machine, &["*linux.efi", "linux+0-3.efi"], true).calls(&[]);
    machine
        .run("health-checker status")
        .says("linux is held back");
}

#[test]
fn only_an_ordinary_boot_of_this_installation_is_a_fallback() {
    for (options, is_fallback) in [
        ("root=UUID=1 ro", true),
        ("root=UUID=2 ro quiet", false),
        ("inst.stage2=hd:LABEL=Installer quiet", false),
        ("root=UUID=1 ro quiet init=/bin/bash", false),
        ("root=UUID=1 ro quiet some.option=never-heard-of", false),
    ] {
        let mut machine = sandbox!();
        write_entry(&machine, "new+0-3.conf", "6.9", OPTIONS);
        write_entry(&machine, "other.conf", "6.8", options);
        let expected = if is_fallback {
            ["bootctl set-oneshot other.conf", REBOOT]
        } else {
            [STOP, EMERGENCY]
        };
        boot_as_is(&mut machine, &["*new+0-3.conf", "other.conf"], false).calls(&expected);
    }
}

#[test]
fn linux_picked_by_hand_beside_a_default_of_windows_is_only_reported() {
    let mut machine = sandbox!();
    boot(&mut machine, &["*old.conf"], true);
    machine.write("/efi/loader/loader.conf", "default auto-windows");
    set_variable(&machine, "LoaderEntries", "old.conf\0auto-windows");
    machine.boot(false).says("the admin chose").calls(&[]);
}

#[test]
fn a_profile_that_the_admin_picked_is_only_reported() {
    let mut machine = sandbox!();
    machine.write("/efi/EFI/Linux/os.efi", unified_image("6.8", OPTIONS));
    boot_as_is(&mut machine, &["*os.efi", "os.efi@debug"], true);
    boot_as_is(&mut machine, &["os.efi", "*os.efi@debug"], false)
        .says("the admin chose")
        .calls(&[]);
    boot_as_is(&mut machine, &["*os.efi", "os.efi@debug"], false).calls(&[REBOOT]);
}

#[test]
fn a_loader_that_only_names_its_entry_is_not_steered() {
    let mut machine = sandbox!();
    machine.write("/etc/kernel/tries", "1");
    machine.boot(true);
    ["new.conf", "old.conf"]
        .iter()
        .for_each(|file| install(&machine, &format!("{ENTRIES}/{file}")));
    run_loader(&machine, &["*new.conf", "old.conf"]);
    set_variable(&machine, "LoaderInfo", "Limine 9.3");
    set_features(&machine, 0b1111);
    machine.boot(false).calls(&[REBOOT]);
    machine.boot(false).calls(&[STOP]);
    assert!(machine.has(&format!("{ENTRIES}/new.conf")));
}

#[test]
fn a_one_shot_for_grub2_bls_is_spelt_as_its_menu_has_it() {
    let mut machine = sandbox!();
    ["new+0-3.conf", "old+3.conf"]
        .iter()
        .for_each(|file| install(&machine, &format!("{ENTRIES}/{file}")));
    run_loader(&machine, &["*new+0-3.conf", "old+3.conf"]);
    set_variable(&machine, "LoaderInfo", "GRUB2 2.14");
    set_variable(&machine, "LoaderEntrySelected", "new+1-2.conf");
    machine.remove(&variable_path("LoaderFeatures"));
    machine
        .boot(false)
        .calls(&["bootctl set-oneshot old.conf", REBOOT]);
}

#[test]
fn sdbootutil_does_not_leave_the_machine_on_an_untried_kernel_of_the_good_snapshot() {
    let mut machine = sandbox!();
    let in_snapshot = |number| format!("{OPTIONS} rootflags=subvol=@/.snapshots/{number}/snapshot");
    write_entry(&machine, "good.conf", "6.8", &in_snapshot(1));
    boot_as_is(&mut machine, &["*good.conf"], true);
    write_entry(&machine, "untried.conf", "6.9", &in_snapshot(1));
    write_entry(&machine, "bad+0-3.conf", "6.9", &in_snapshot(2));
    // It pins the snapshot's top entry.
    machine.recorder("sdbootutil", "bootctl set-default untried.conf");
    let ran = boot_as_is(
        &mut machine,
        &["*bad+0-3.conf", "untried.conf", "good.conf"],
        false,
    );
    assert_eq!(
        ran.calls[2..],
        [
            "bootctl set-default good.conf",
            "bootctl set-oneshot good.conf",
            REBOOT
        ]
    );
    boot_as_is(
        &mut machine,
        &["untried.conf", "*good.conf", "bad+0-3.conf"],
        true,
    );
    machine
        .run("health-checker --dry-run")
        .says("good, which has passed before");
}

#[test]
fn a_fact_that_cannot_be_read_is_unknown() {
    for unreadable in [
        variable_path("LoaderEntrySelected"),
        variable_path("LoaderEntryDefault"),
        variable_path("LoaderEntryOneShot"),
        "/efi/loader/loader.conf".to_owned(),
        "/efi/loader/health-checker.pin".to_owned(),
    ] {
        let mut machine = sandbox!();
        boot(&mut machine, &["*old.conf"], true);
        install(&machine, &format!("{ENTRIES}/new+0-3.conf"));
        run_loader(&machine, &["*new+0-3.conf", "old.conf"]);
        set_variable(&machine, "LoaderEntryDefault", "new.conf");
        machine.remove(&unreadable);
        fs::create_dir(machine.path(&unreadable)).unwrap();
        machine
            .boot(false)
            .says("leaving it up")
            .says("cannot be read")
            .calls(&[]);
    }
}

#[test]
fn an_update_gets_counted_tries_without_etc_kernel_tries_but_only_while_the_unit_is_enabled() {
    for (is_enabled, file) in [(true, "new+3.conf"), (false, "new.conf")] {
        let mut machine = sandbox!();
        boot(&mut machine, &["*old.conf"], true);
        machine.set_unit_enabled(is_enabled);
        install(&machine, &format!("{ENTRIES}/new.conf"));
        machine.run("health-checker unpin").exits(0);
        assert!(machine.has(&format!("{ENTRIES}/{file}")), "{file}");
    }
}

#[test]
fn enabling_the_unit_after_an_update_in_place_records_nothing() {
    let mut machine = sandbox!();
    write_entry(&machine, "os.conf", "6.9", OPTIONS);
    run_loader(&machine, &["*os.conf"]);
    machine.reboot();
    machine.write("/fake/manager", "running\n");
    machine
        .run("health-checker --boot")
        .exits(0)
        .says("replaced since the boot");
    machine.run("health-checker status").says("none on record");
}

#[test]
fn a_second_bad_image_under_one_name_does_not_keep_the_third_from_booting() {
    let mut machine = sandbox!();
    let install = |machine: &Sandbox, name: &str, kernel| {
        machine.write(
            &format!("/efi/EFI/Linux/{name}.efi"),
            unified_image(kernel, OPTIONS),
        );
        machine.run("health-checker unpin").exits(0)
    };
    machine.write("/etc/kernel/tries", "1");
    machine.write("/efi/loader/loader.conf", "default arch.efi");
    install(&machine, "lts", "6.6");
    install(&machine, "arch", "6.8");
    boot_as_is(&mut machine, &["*arch.efi", "lts.efi"], true);
    install(&machine, "arch", "6.9");
    boot_as_is(&mut machine, &["*arch.efi", "lts.efi"], false).says("rollback to lts");
    boot_as_is(&mut machine, &["*lts.efi", "arch+0-1.efi"], true);
    install(&machine, "arch", "6.10").calls(&["bootctl set-default "]);
    boot_as_is(
        &mut machine,
        &["*arch.efi", "lts.efi", "arch+0-1.efi"],
        false,
    )
    .says("rollback to lts");
    boot_as_is(
        &mut machine,
        &["*lts.efi", "arch+0-1.efi", "arch+0-2.efi"],
        true,
    );
    install(&machine, "arch", "6.11").calls(&["bootctl set-default "]);
}

#[test]
fn our_pin_does_not_make_way_for_an_installer() {
    let mut machine = sandbox!();
    machine.write("/efi/loader/loader.conf", "default new.conf");
    boot(&mut machine, &["*new+0-3.conf", "old.conf"], false);
    boot(&mut machine, &["*old.conf", "new+0-3.conf"], true);
    write_entry(
        &machine,
        "installer.conf",
        "6.1",
        "inst.stage2=hd:LABEL=Installer",
    );
    machine.run("health-checker unpin").exits(0).calls(&[]);
}

#[test]
fn a_writable_root_that_has_been_in_use_is_never_left() {
    let mut machine = sandbox!();
    let in_snapshot = |number| format!("{OPTIONS} rootflags=subvol=@/.snapshots/{number}/snapshot");
    [1, 5]
        .iter()
        .for_each(|n| machine.write(&format!("/.snapshots/{n}/snapshot/file"), ""));
    machine.write("/etc/kernel/tries", "1");
    write_entry(&machine, "first.conf", "6.8", &in_snapshot(1));
    boot_as_is(&mut machine, &["*first.conf"], true);
    write_entry(&machine, "now.conf", "6.9", &in_snapshot(5));
    write_entry(&machine, "older.conf", "6.8", &in_snapshot(5));
    boot_as_is(
        &mut machine,
        &["*now.conf", "older.conf", "first.conf"],
        true,
    );
    machine.write("/efi/now", "6.9, rebuilt");
    boot_as_is(
        &mut machine,
        &["*now.conf", "older.conf", "first.conf"],
        false,
    )
    .says("rollback to older");
}

#[test]
fn a_machine_that_updates_in_place_is_told_its_gaps_and_left_as_it_was() {
    let mut machine = sandbox!();
    machine.write("/etc/kernel/tries", "1");
    write_entry(&machine, "arch.conf", "6.8", OPTIONS);
    boot_as_is(&mut machine, &["*arch.conf"], true);
    machine
        .run("health-checker status")
        .says("no: an update would replace the only kernel");
    write_entry(&machine, "lts.conf", "6.6", OPTIONS);
    machine
        .run("health-checker status")
        .says("no: an update in place gets no counter");

    machine.write("/efi/arch", "6.9");
    boot_as_is(&mut machine, &["*arch.conf", "lts.conf"], false);
    boot_as_is(&mut machine, &["*lts.conf", "arch+0-1.conf"], true);
    machine.set_unit_enabled(false);
    machine.run("health-checker unpin").exits(0);
    assert!(machine.has(&format!("{ENTRIES}/arch.conf")));
}
