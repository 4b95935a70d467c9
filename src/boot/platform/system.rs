//! The running system and its service manager.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use crate::boot::platform::tools;
use crate::check::{Command, systemctl};
use crate::duration;
use crate::sys::files;

pub const UNIT: &str = "health-checker.service";
const SYSTEMCTL_TIMEOUT: Duration = Duration::from_secs(30);
const TRIES_FILE: &str = "/etc/kernel/tries";
const DEFAULT_TRIES: u32 = 3;

pub fn kernel_command_line() -> String {
    files::read_text("/proc/cmdline").unwrap_or_default()
}

pub fn boot_id() -> String {
    files::read_text("/proc/sys/kernel/random/boot_id")
        .unwrap_or_default()
        .trim()
        .to_owned()
}

pub fn is_root() -> bool {
    nix::unistd::geteuid().is_root()
}

pub fn has_systemd() -> bool {
    sd_notify::booted().unwrap_or(false)
}

pub fn is_container() -> bool {
    let markers = [
        "/run/systemd/container",
        "/run/host/container-manager",
        "/run/.containerenv",
        "/.dockerenv",
    ];
    let init_environment = files::read_text("/proc/1/environ").unwrap_or_default();
    markers.iter().any(|marker| Path::new(marker).exists())
        || init_environment
            .split('\0')
            .any(|variable| variable.starts_with("container="))
}

/// The target of a boot that a generator has taken over, as for an offline update or a relabelling.
pub fn special_target() -> Option<String> {
    let target = fs::read_link("/run/systemd/generator.early/default.target").ok()?;
    let name = target.file_name()?.to_string_lossy().into_owned();
    (name != "multi-user.target" && name != "graphical.target").then_some(name)
}

/// A `health-checker-reboot` on the kernel command line, unless it says `enabled`. A misspelt value
/// was meant to forbid reboots too.
pub fn word_against_reboots() -> Option<String> {
    word_against_reboots_in(&kernel_command_line())
}

pub fn word_against_reboots_in(command_line: &str) -> Option<String> {
    // To the kernel and to systemd, `-` and `_` in a parameter's name are the same.
    let command_line = command_line
        .replace('"', "")
        .replace('_', "-")
        .to_ascii_lowercase();
    let mut words = command_line.split_whitespace().map(str::to_owned);
    words.find(|word| {
        word.starts_with("health-checker-reboot") && word != "health-checker-reboot=enabled"
    })
}

/// Only x86 has this: `type_of_loader`, in the kernel's boot protocol.
pub fn kernel_says_kexec() -> bool {
    const TYPE_OF_LOADER: usize = 0x210;
    const KEXEC: u8 = 0xd;
    let parameters = files::read_up_to("/sys/kernel/boot_params/data", files::LARGEST_FILE);
    parameters.is_ok_and(|bytes| {
        bytes
            .get(TYPE_OF_LOADER)
            .is_some_and(|byte| byte >> 4 == KEXEC)
    })
}

/// How many tries an update gets.
pub fn kernel_tries(warnings: &mut Vec<String>) -> u32 {
    let Ok(text) = files::read_text(TRIES_FILE) else {
        return DEFAULT_TRIES;
    };
    text.trim()
        .parse()
        .ok()
        .filter(|tries| *tries > 0)
        .unwrap_or_else(|| {
            warnings.push(format!(
                "{TRIES_FILE} must hold a number above 0; taking {DEFAULT_TRIES}"
            ));
            DEFAULT_TRIES
        })
}

/// sdbootutil puts the snapshot's number and an `@` before the kernel's version.
pub fn has_modules(version: &str) -> bool {
    let version = version.rsplit('@').next().unwrap_or(version);
    !version.is_empty() && Path::new("/usr/lib/modules").join(version).is_dir()
}

/// The last two start greenboot's count in GRUB, which ends by booting the second entry for ever.
pub fn greenboot_is_enabled() -> bool {
    let units = [
        "greenboot-healthcheck.service",
        "greenboot-grub2-set-counter.service",
        "greenboot-set-rollback-trigger.service",
    ];
    units.into_iter().any(is_enabled)
}

/// Whether start-up pulls a unit in. Looking at the links saves a call to systemctl, and also
/// works in an installer's chroot.
pub fn is_enabled(unit: &str) -> bool {
    is_enabled_in(Path::new("/"), unit)
}

pub fn is_enabled_in(root: &Path, unit: &str) -> bool {
    const DEPENDENCIES: [&str; 7] = [
        "default.target.wants",
        "multi-user.target.wants",
        "graphical.target.wants",
        "boot-complete.target.requires",
        "greenboot-success.target.requires",
        "ostree-finalize-staged.service.requires",
        "ostree-finalize-staged.service.wants",
    ];
    let directories = ["etc", "run", "usr/lib"].map(|dir| root.join(dir).join("systemd/system"));
    let has_link = |dependencies: &&str| {
        directories
            .iter()
            .any(|dir| dir.join(dependencies).join(unit).is_symlink())
    };
    // Not so if it is masked, or if its package is gone and has left the links.
    let can_start = || {
        let unit_file = directories
            .iter()
            .find_map(|dir| dir.join(unit).metadata().ok());
        unit_file.is_some_and(|file| file.is_file() && file.len() > 0)
    };
    DEPENDENCIES.iter().any(has_link) && can_start()
}

#[derive(Clone, Copy, PartialEq)]
pub enum Manager {
    Starting,
    Stopping,
    /// Up and running, in a rescue shell, or not answering.
    Other,
}

pub fn manager() -> Manager {
    // The exit status is 0 for "running" alone.
    let answer =
        Command::new("systemctl", ["is-system-running"]).ask(Instant::now() + SYSTEMCTL_TIMEOUT);
    match answer.output.trim() {
        "starting" => Manager::Starting,
        "stopping" => Manager::Stopping,
        _ => Manager::Other,
    }
}

/// The units other than ours that are in the middle of starting, each with the ID of its job.
pub fn starting_units() -> Vec<(String, String)> {
    let jobs = systemctl::ask(
        &["list-jobs", "--no-legend", "--full"],
        Instant::now() + SYSTEMCTL_TIMEOUT,
    );
    let start = |job: &str| match job.split_whitespace().collect::<Vec<_>>()[..] {
        [id, unit, "start" | "restart", "running"] if unit != UNIT => {
            Some((unit.to_owned(), id.to_owned()))
        }
        _ => None,
    };
    jobs.unwrap_or_default().lines().filter_map(start).collect()
}

/// The unit's `TimeoutStartSec=`, if the admin gave it a finite one.
pub fn start_timeout() -> Option<Duration> {
    let unit = systemctl::show(
        Some(UNIT),
        "LoadState,TimeoutStartUSec",
        Instant::now() + SYSTEMCTL_TIMEOUT,
    )
    .ok()?;
    let timeout = duration::parse_positive(unit.get("TimeoutStartUSec")).ok()?;
    (timeout < duration::FOREVER && unit.get("LoadState") != "not-found").then_some(timeout)
}

/// Always 0 before systemd 256.
pub fn soft_reboots() -> u32 {
    let manager = systemctl::show(None, "SoftRebootsCount", Instant::now() + SYSTEMCTL_TIMEOUT);
    manager
        .ok()
        .and_then(|manager| manager.get("SoftRebootsCount").parse().ok())
        .unwrap_or(0)
}

/// Returns at once. `systemctl reboot` would go through logind, which the update may have broken,
/// and may turn into a kexec or a soft-reboot, which skip the loader.
pub fn reboot() -> std::io::Result<()> {
    tools::run(
        "systemctl",
        &[
            "start",
            "--no-block",
            "--job-mode=replace-irreversibly",
            "reboot.target",
        ],
    )
}

/// Without waiting, as the target stops this very unit.
pub fn start_emergency_shell() -> std::io::Result<()> {
    tools::run("systemctl", &["start", "--no-block", "emergency.target"])
}
