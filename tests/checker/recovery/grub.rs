//! GRUB's menus as the distributions lay them out. `tests/boot/grub` runs the script in GRUB.

use std::fs;

use crate::sandbox::{Ran, Sandbox};

const SCRIPT: &str = "/boot/grub/health-checker.cfg";
const CUSTOM: &str = "/boot/grub/custom.cfg";
const APT: &str = "/etc/apt/apt.conf.d/50health-checker";
const OPTIONS: &str = "root=UUID=1 ro";

const HEADER: &str = r#"if [ -s $prefix/grubenv ]; then
  load_env
fi
if [ "${next_entry}" ] ; then
   set default="${next_entry}"
   set boot_once=true
else
   set default="DEFAULT"
fi
function load_video {
  insmod all_video
}
# Prefer a font; if there is none, do without.
if loadfont unicode ; then if [ x = x ]; then set gfxmode=auto; fi
else set lang=en; fi
if [ -n "$extra_cmdline" ]; then
  submenu "Bootable snapshot" {
    menuentry "Help" { true; }
  }
fi
"#;
const FOOTER: &str = "if [ -f  ${config_directory}/custom.cfg ]; then
  source ${config_directory}/custom.cfg
fi
";

fn entry(id: &str, release: &str, initrd: &str, options: &str) -> String {
    format!(
        "menuentry 'It'\\''s {id}' --class os $menuentry_id_option '{id}' {{
\tlinux\t/vmlinuz-{release} {options}
\tinitrd\t/initrd-{initrd}
}}\n"
    )
}

impl Sandbox {
    fn install_kernel(&self, release: &str) {
        self.write(&format!("/boot/vmlinuz-{release}"), release);
        self.write(&format!("/boot/initrd-{release}"), "initrd");
        self.write(&format!("/usr/lib/modules/{release}/modules.dep"), "");
    }

    fn write_menu(&self, default: &str, entries: &str) {
        let header = HEADER.replace("DEFAULT", default);
        self.write("/boot/grub/grub.cfg", format!("{header}{entries}{FOOTER}"));
    }

    /// As `update-grub` does it. The newest release comes first.
    fn generate_menu(&self, default: &str, releases: &[&str], options: &str) {
        let mut entries = entry("simple", releases[0], releases[0], options);
        entries += "submenu 'Advanced' $menuentry_id_option 'advanced' {\n";
        for release in releases {
            self.install_kernel(release);
            let recovery = format!("{options} single");
            entries += &entry(&format!("{release}-recovery"), release, release, &recovery);
            entries += &entry(release, release, release, options);
        }
        self.write_menu(default, &(entries + "}\n"));
    }

    fn boot_kernel(&mut self, release: &str, options: &str, is_healthy: bool) -> Ran {
        let line = format!("BOOT_IMAGE=(hd0,gpt2)/vmlinuz-{release} {options}\n");
        self.write("/proc/cmdline", line);
        self.write("/proc/sys/kernel/osrelease", format!("{release}\n"));
        self.boot(is_healthy)
    }

    fn unpin(&self) -> Ran {
        self.run("health-checker unpin").exits(0)
    }

    /// The options of the try with this number, as the script would give them.
    fn try_options(&self, number: u32) -> String {
        let script = self.read(SCRIPT);
        let (_, rest) = script.split_once("set health_checker_next=").unwrap();
        let (token, _) = rest.split_once('.').unwrap();
        format!(
            "health-checker.try={token}.{number} panic=10 rd.shell=0 rd.emergency=reboot {OPTIONS}"
        )
    }
}

/// Kernel 6.1 has passed, and 6.2 has just been installed.
fn updated() -> Option<Sandbox> {
    let mut sandbox = Sandbox::new()?;
    sandbox.write("/etc/apt/apt.conf.d/01autoremove", "");
    sandbox.generate_menu("0", &["6.1", "6.0"], OPTIONS);
    sandbox.boot_kernel("6.1", OPTIONS, true).exits(0);
    sandbox.generate_menu("0", &["6.2", "6.1", "6.0"], OPTIONS);
    sandbox.unpin().says("try 6.2 3 times, then 6.1");
    Some(sandbox)
}

#[test]
fn a_failing_update_is_tried_held_back_and_retried() {
    let Some(mut sandbox) = updated() else { return };
    assert!(sandbox.read(APT).contains("^linux-.*-6[.]1(-unsigned)?$"));
    let size = sandbox.read(SCRIPT).len();
    for number in 1..=2 {
        let ran = sandbox.boot_kernel("6.2", &sandbox.try_options(number), false);
        ran.never_says("in place of").says("reboot");
    }
    let ran = sandbox.boot_kernel("6.2", &sandbox.try_options(3), false);
    ran.says("boot 6.1 in place of 6.2");
    assert_eq!(sandbox.read(SCRIPT).len(), size);
    let fallback = format!("health-checker.fallback=held {OPTIONS}");
    sandbox.boot_kernel("6.1", &fallback, true).exits(0);
    assert!(!sandbox.read(SCRIPT).contains("vmlinuz-6.2"));

    let ran = sandbox.run("health-checker retry").exits(0);
    ran.says("try 6.2 3 times, then 6.1");
    (sandbox.boot_kernel("6.2", &sandbox.try_options(1), true)).exits(0);
    assert!(!sandbox.read(SCRIPT).contains("menuentry"));
    assert!(sandbox.read(APT).contains("6[.]2"));
}

#[test]
fn status_tells_of_the_present_failure_and_of_the_end_of_a_hold() {
    let Some(mut sandbox) = updated() else { return };
    let fall_back = |sandbox: &mut Sandbox, token: &str| {
        let options = format!("health-checker.fallback={token} {OPTIONS}");
        sandbox.boot_kernel("6.1", &options, true).exits(0);
        sandbox.run("health-checker status")
    };
    sandbox.boot_kernel("6.2", &sandbox.try_options(3), false);
    fall_back(&mut sandbox, "held").says("In the last failed boot, of 6.2");

    // The next update panics.
    sandbox.generate_menu("0", &["6.3", "6.2", "6.1"], OPTIONS);
    sandbox.unpin();
    let options = sandbox.try_options(3);
    let token = options.split(['=', '.']).nth(2).unwrap();
    let ran = fall_back(&mut sandbox, token).never_says("last failed boot");
    ran.says("6.3 ran out of tries before any health check");

    sandbox.set_unit_enabled(false);
    sandbox.unpin().says("no longer held back");
    assert!((sandbox.read("/run/motd.d/health-checker")).contains("It boots next"));
    let ran = sandbox.run("health-checker status");
    ran.says("6.3 boots next").never_says("is held back");
}

#[test]
fn a_trial_outlives_the_loss_of_var() {
    let Some(mut sandbox) = updated() else { return };
    fs::remove_dir_all(sandbox.path("/var/lib/health-checker")).unwrap();
    let ran = sandbox.boot_kernel("6.2", &sandbox.try_options(3), false);
    ran.says("boot 6.1 in place of 6.2");
}

#[test]
fn a_pinned_kernel_gets_no_trial_and_no_rollback() {
    let Some(mut sandbox) = updated() else { return };
    sandbox.generate_menu("advanced>6.2", &["6.2", "6.1"], OPTIONS);
    sandbox.unpin();
    assert!(!sandbox.read(SCRIPT).contains("menuentry"));
    let ran = sandbox.boot_kernel("6.2", OPTIONS, false);
    ran.says("the admin chose this entry").calls(&[]);
    let ran = sandbox.run("health-checker --dry-run");
    ran.says("pinned to 6.2");
}

#[test]
fn an_edited_entry_is_the_admins_choice() {
    let Some(mut sandbox) = updated() else { return };
    let ran = sandbox.boot_kernel("6.2", &format!("{OPTIONS} nomodeset"), false);
    ran.says("the admin chose this entry").calls(&[]);
}

#[test]
fn forbidding_reboots_or_disabling_leaves_only_the_admins_files() {
    let changes: [fn(&Sandbox); 3] = [
        |sandbox| sandbox.set_unit_enabled(false),
        |sandbox| sandbox.configure("[Boot]\nMaxReboots=0\n"),
        |sandbox| {
            sandbox.generate_menu(
                "0",
                &["6.2", "6.1"],
                "root=UUID=1 health-checker-reboot=disabled",
            )
        },
    ];
    for change in changes {
        let Some(sandbox) = updated() else { return };
        let admins = b"# \xe9t\xe9\r\nset timeout=1\r\n";
        sandbox.write(CUSTOM, [sandbox.read(CUSTOM).as_bytes(), admins].concat());
        sandbox.unpin();
        assert!(fs::read(sandbox.path(CUSTOM)).unwrap().starts_with(admins));
        change(&sandbox);
        sandbox.unpin();
        assert_eq!(fs::read(sandbox.path(CUSTOM)).unwrap(), admins);
        assert_eq!(fs::read_dir(sandbox.path("/boot/grub")).unwrap().count(), 2);
        assert!(!sandbox.has(APT));
    }
}

#[test]
fn no_trial_begins_where_boots_do_not_see_the_menu() {
    let mut sandbox = sandbox!();
    sandbox.boot_kernel("6.1", OPTIONS, true).exits(0);
    // The admin mounts /boot for the update alone.
    sandbox.generate_menu("0", &["6.2", "6.1"], OPTIONS);
    sandbox.unpin();
    assert!(!sandbox.has(SCRIPT));
}

#[test]
fn options_that_grub_or_the_kernel_adds_do_not_hide_the_entry() {
    let mut sandbox = sandbox!();
    let options = format!("{OPTIONS} $vt_handoff");
    sandbox.generate_menu("0", &["6.1"], &options);
    let line = format!("built.in=1 BOOT_IMAGE=/vmlinuz-6.1 {OPTIONS} vt.handoff=7");
    sandbox.write("/proc/cmdline", line);
    sandbox.boot(true).exits(0);
    sandbox.generate_menu("0", &["6.2", "6.1"], &options);
    sandbox.unpin().says("try 6.2 3 times, then 6.1");
}

#[test]
fn a_kernel_updated_in_place_falls_back_to_another_kernel() {
    let mut sandbox = sandbox!();
    ["linux", "linux-lts", "spare"].map(|name| sandbox.install_kernel(name));
    sandbox.write("/boot/initrd-spare", "all drivers");
    let plain = entry("a", "linux", "linux", OPTIONS) + &entry("b", "linux", "spare", OPTIONS);
    sandbox.write_menu("0", &plain);
    sandbox.boot_kernel("linux", OPTIONS, true).exits(0);
    (sandbox.run("health-checker --dry-run")).says("install a second one");

    sandbox.write_menu(
        "0",
        &(plain + &entry("c", "linux-lts", "linux-lts", OPTIONS)),
    );
    sandbox.write("/boot/vmlinuz-linux", "newer");
    (sandbox.unpin()).says("try vmlinuz-linux 3 times, then vmlinuz-linux-lts");
}

#[test]
fn blscfg_follows_saved_entry_and_passes_over_the_rescue_image() {
    let mut sandbox = sandbox!();
    let fallback_counting = "if [ -n \"${boot_counter}\" ]; then\n set default=1\nfi\n";
    sandbox.write_menu(
        "${saved_entry}",
        &format!("{fallback_counting}insmod blscfg\nblscfg\n"),
    );
    let install = |sandbox: &Sandbox, release: &str, options: &str| {
        sandbox.install_kernel(release);
        let text = format!(
            "title Fedora {release}\nlinux /vmlinuz-{release}\ninitrd /initrd-{release} $tuned_initrd\n\
             options {options} $tuned_params\ngrub_users $grub_users\ngrub_arg --unrestricted\n"
        );
        sandbox.write(&format!("/boot/loader/entries/id-{release}.conf"), text);
        sandbox.write("/boot/grub/grubenv", format!("saved_entry=id-{release}\n"));
    };
    install(&sandbox, "0-rescue", OPTIONS);
    fs::remove_dir_all(sandbox.path("/usr/lib/modules/0-rescue")).unwrap();
    install(&sandbox, "6.9", OPTIONS);
    sandbox.boot_kernel("6.9", OPTIONS, true).exits(0);
    sandbox.write("/boot/initrd-6.9", "rebuilt");
    sandbox.unpin().never_says("rescue");

    // kernel-install has copied the command line of a try.
    let copied =
        format!("health-checker.try=1-a.1 panic=10 rd.shell=0 rd.emergency=reboot {OPTIONS}");
    install(&sandbox, "6.10", &copied);
    sandbox.unpin().says("try 6.10 3 times, then 6.9");
    assert!(
        !sandbox
            .read("/boot/loader/entries/id-6.10.conf")
            .contains("panic")
    );
    assert!(sandbox.read(SCRIPT).contains("(on trial)' --unrestricted"));
}

#[test]
fn a_kernel_that_came_by_kexec_is_not_taken_for_the_one_before() {
    let Some(mut sandbox) = updated() else { return };
    sandbox.write("/proc/sys/kernel/osrelease", "6.2\n");
    sandbox.reboot();
    let report = sandbox.run("health-checker --dry-run --json").json();
    assert_eq!(report["action"]["step"], "full-reboot");
}

#[test]
fn bad_options_fall_back_to_those_that_passed() {
    let mut sandbox = sandbox!();
    sandbox.generate_menu("0", &["6.1"], OPTIONS);
    sandbox.boot_kernel("6.1", OPTIONS, true).exits(0);
    (sandbox.run("health-checker --dry-run")).says("install a second kernel");
    sandbox.generate_menu("0", &["6.1"], &format!("{OPTIONS} bad=1"));
    sandbox.unpin().says("try 6.1 3 times, then 6.1");
    let options = format!("{} bad=1", sandbox.try_options(3));
    sandbox
        .boot_kernel("6.1", &options, false)
        .says("do a rollback");
    let fallback = format!("health-checker.fallback=held {OPTIONS}");
    sandbox.boot_kernel("6.1", &fallback, true).exits(0);
    let script = sandbox.read(SCRIPT);
    assert!(script.contains(&format!("{fallback}\n")) && !script.contains("bad=1"));
}

#[test]
fn what_the_admin_does_at_the_menu_leaves_the_trial_as_it_is() {
    let Some(mut sandbox) = updated() else { return };
    let script = sandbox.read(SCRIPT);
    let ran = sandbox.boot_kernel("6.2", OPTIONS, false);
    ran.says("the admin chose this entry").calls(&[]);
    let edited = format!("{} nomodeset", sandbox.try_options(1));
    let disabled = format!("{OPTIONS} health-checker-reboot=disabled");
    for (release, options) in [("6.2", edited), ("6.1", disabled)] {
        sandbox.boot_kernel(release, &options, true).exits(0);
        sandbox.unpin();
        assert_eq!(sandbox.read(SCRIPT), script, "{options}");
    }
}

#[test]
fn resuming_from_hibernation_costs_no_tries() {
    let Some(sandbox) = updated() else { return };
    let options = sandbox.try_options(3);
    let count = options.split(['=', ' ']).nth(1).unwrap();
    let block = format!("# GRUB Environment Block\nhealth_checker_try={count}\n");
    sandbox.write("/boot/grub/health-checker.env", format!("{block:#<1024}"));
    sandbox
        .unpin()
        .says("try 6.2 3 times")
        .never_says("in place of");
}

#[test]
fn a_count_that_linux_cannot_see_is_left_behind_at_shutdown() {
    let Some(sandbox) = updated() else { return };
    let before = sandbox.try_options(1);
    sandbox.unpin();
    assert_eq!(sandbox.try_options(1), before);
    sandbox.write("/boot/grub/grubenv", "env_block=512+1\n");
    sandbox.unpin().says("try 6.2 3 times");
    assert_ne!(sandbox.try_options(1), before);
}

#[test]
fn a_default_that_gets_no_trial_is_not_called_protected() {
    let Some(sandbox) = updated() else { return };
    let status = || sandbox.run("health-checker status");
    status().says("fails a check?       yes");
    let disabled = format!("{OPTIONS} health-checker-reboot=disabled");
    sandbox.generate_menu("0", &["6.2", "6.1"], &disabled);
    status().says("no: GRUB's default has health-checker-reboot=disabled");
    sandbox.generate_menu("0", &["6.2", "6.1"], "root=UUID=2 ro");
    status().says("no: GRUB's default, 6.2, is no ordinary entry");
    sandbox.generate_menu("0", &["6.2"], OPTIONS);
    status().says("no: 6.2 boots next, with no kernel to go back to");
}

#[test]
fn an_update_does_not_make_this_boot_the_admins_choice() {
    let Some(mut sandbox) = updated() else { return };
    let ran = sandbox.run("health-checker --dry-run").never_says("admin");
    ran.says("6.2, which has yet to pass\nFallbacks     6.0\n");
    sandbox.boot_kernel("6.0", OPTIONS, true);
    (sandbox.run("health-checker --dry-run")).says("6.0, chosen by the admin");
}

#[test]
fn a_default_whose_number_depends_on_a_condition_is_left_alone() {
    let Some(sandbox) = updated() else { return };
    let firmware = "if [ \"$grub_platform\" = efi ]; then\nmenuentry 'Setup' {\nfwsetup\n}\nfi\n";
    let [new, old] = ["6.2", "6.1"].map(|release| entry(release, release, release, OPTIONS));
    sandbox.write_menu("2", &format!("{new}{firmware}{old}"));
    sandbox.unpin();
    assert!(!sandbox.read(SCRIPT).contains("menuentry"));
}
