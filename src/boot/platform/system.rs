//! The running system and its service manager.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use crate::boot::platform::tools;
use crate::check::{Command, systemctl};
use crate::duration;
use crate::sys::files;

const UNIT: &str = "health-checker.service";
const PATIENCE: Duration = Duration::from_secs(30);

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

/// To the kernel and to systemd, `-` and `_` in a parameter's name are the same.
pub fn reboots_are_disabled() -> bool {
    let command_line = kernel_command_line().replace('"', "").replace('_', "-");
    command_line
        .split_whitespace()
        .any(|word| word.eq_ignore_ascii_case("health-checker-reboot=disabled"))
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
    let answer = Command::new("systemctl", ["is-system-running"]).ask(Instant::now() + PATIENCE);
    match answer.output.trim() {
        "starting" => Manager::Starting,
        "stopping" => Manager::Stopping,
        _ => Manager::Other,
    }
}

/// Whether a unit other than ours is in the middle of starting.
pub fn other_units_are_starting() -> bool {
    let jobs = systemctl::ask(
        &["list-jobs", "--no-legend", "--full"],
        Instant::now() + PATIENCE,
    );
    jobs.unwrap_or_default().lines().any(|job| {
        matches!(job.split_whitespace().collect::<Vec<_>>()[..], [_, unit, "start" | "restart", "running"] if unit != UNIT)
    })
}

/// The unit's `TimeoutStartSec=`, if the admin gave it a finite one.
pub fn start_timeout() -> Option<Duration> {
    let unit = systemctl::show(
        Some(UNIT),
        "LoadState,TimeoutStartUSec",
        Instant::now() + PATIENCE,
    )
    .ok()?;
    let timeout = duration::parse_positive(unit.get("TimeoutStartUSec")).ok()?;
    (timeout < duration::FOREVER && unit.get("LoadState") != "not-found").then_some(timeout)
}

/// Always 0 before systemd 256.
pub fn soft_reboots() -> u32 {
    let manager = systemctl::show(None, "SoftRebootsCount", Instant::now() + PATIENCE);
    manager
        .ok()
        .and_then(|manager| manager.get("SoftRebootsCount").parse().ok())
        .unwrap_or(0)
}

/// Returns at once. It must be a full reboot: kexec and soft-reboot would skip the loader.
pub fn reboot() -> std::io::Result<()> {
    let command = Command::new("systemctl", ["reboot", "--check-inhibitors=no"]).with_env(&[
        c"SYSTEMCTL_SKIP_AUTO_KEXEC=1",
        c"SYSTEMCTL_SKIP_AUTO_SOFT_REBOOT=1",
    ]);
    tools::run_within("systemctl", &command, PATIENCE)
}

/// Without waiting, as the target stops this very unit.
pub fn start_emergency_shell() -> std::io::Result<()> {
    tools::run("systemctl", &["start", "--no-block", "emergency.target"])
}
