//! The checks that need no set-up.
//!
//! A false failure rolls a machine back, so each fails only on what the machine's own
//! configuration, or systemd, calls a fault.

use std::hash::{BuildHasher, RandomState};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, io};

use super::item::{Item, Origin, Withheld};
use crate::boot::platform::system;
use crate::boot::platform::tools;
use crate::check::{Check, Command, Examine, Failure, Outcome, probe, systemctl};
use crate::sys::mounts::{Mount, Mounts};

const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(30);
const LOGIND: &str = "systemd-logind.service";
const REBOOTMGR: &str = "rebootmgr.service";

#[derive(Clone, Copy)]
struct Stock {
    name: &'static str,
    applies: fn() -> bool,
    examine: Method,
    needs_root: bool,
    unit_to_stop: Option<&'static str>,
}

#[derive(Clone, Copy)]
enum Method {
    Call(fn(Instant) -> Outcome),
    /// Is told whether it runs in the unit.
    Run(fn(bool) -> Command),
}

const STOCK: [Stock; 6] = [
    Stock {
        name: "tmp",
        applies: || exists("/tmp"),
        examine: Method::Call(|deadline| usable_directory("/tmp", "tmp.mount", deadline)),
        needs_root: false,
        unit_to_stop: None,
    },
    Stock {
        name: "etc",
        applies: || exists("/etc"),
        examine: Method::Call(|deadline| usable_directory("/etc", "etc.mount", deadline)),
        needs_root: true,
        unit_to_stop: None,
    },
    Stock {
        name: "logind",
        applies: || has_unit(LOGIND),
        examine: Method::Call(|deadline| enabled_unit_is_sound(LOGIND, deadline).map(drop)),
        needs_root: false,
        unit_to_stop: Some(LOGIND),
    },
    Stock {
        name: "mounts",
        applies: || {
            Mounts::configured().is_ok_and(|fstab| fstab.0.iter().any(is_required_subvolume))
        },
        examine: Method::Call(subvolumes_are_mounted),
        needs_root: false,
        unit_to_stop: None,
    },
    Stock {
        name: "rpmdb",
        applies: has_rpm_database,
        examine: Method::Run(verify_rpm_database),
        needs_root: true,
        unit_to_stop: None,
    },
    Stock {
        name: "rebootmgr",
        applies: || has_unit(REBOOTMGR),
        examine: Method::Call(rebootmgr_answers),
        needs_root: true,
        unit_to_stop: Some(REBOOTMGR),
    },
];

pub fn is_known(name: &str) -> bool {
    STOCK
        .iter()
        .any(|stock| stock.name.eq_ignore_ascii_case(name))
}

pub fn applicable(in_unit: bool) -> impl Iterator<Item = Item> {
    STOCK
        .into_iter()
        .filter(|stock| (stock.applies)())
        .map(move |stock| {
            let (check, attempt_timeout) = match stock.examine {
                Method::Call(call) => (Check::BuiltIn(Arc::new(Call(call))), Some(ATTEMPT_TIMEOUT)),
                Method::Run(command) => (Check::Command(command(in_unit)), None),
            };
            let check = if stock.needs_root && !system::is_root() {
                Err(Withheld::NeedsRoot)
            } else {
                Ok(check)
            };
            let stop = stock
                .unit_to_stop
                .map(|unit| Command::new("systemctl", ["stop", unit]));
            Item {
                stop,
                attempt_timeout,
                ..Item::new(stock.name, Origin::Stock, check)
            }
        })
}

struct Call(fn(Instant) -> Outcome);

impl Examine for Call {
    fn examine(&self, deadline: Instant) -> Outcome {
        self.0(deadline)
    }
}

/// Unlike stat(2), this asks nothing of a file system that is mounted there, which may hang.
fn exists(path: &str) -> bool {
    !fs::read_link(path).is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
}

/// Looking for the file saves a call to systemctl on most machines.
fn has_unit(name: &str) -> bool {
    let directories = [
        "/etc/systemd/system",
        "/run/systemd/system",
        "/run/systemd/generator",
        "/usr/lib/systemd/system",
    ];
    system::has_systemd()
        && directories
            .iter()
            .any(|directory| Path::new(directory).join(name).exists())
}

fn has_rpm_database() -> bool {
    let is_filled =
        |directory: &&str| fs::read_dir(directory).is_ok_and(|mut files| files.next().is_some());
    tools::is_installed("rpm")
        && ["/usr/lib/sysimage/rpm", "/var/lib/rpm"]
            .iter()
            .any(is_filled)
}

/// rpm's usual lock file is on the root, which may be read-only. Started from a login, SELinux
/// confines rpmdb, and lets it make files in /tmp but not in /run.
fn verify_rpm_database(in_unit: bool) -> Command {
    const LOCK_IN_RUN: &str = "_rpmlock_path /run/rpmdb";
    if in_unit {
        return Command::new("rpm", ["--define", LOCK_IN_RUN, "--verifydb"]);
    }
    let lock = format!("/tmp/.health-checker.{:x}", RandomState::new().hash_one(0));
    Command::shell(format!(
        "trap 'rm -f {lock}' EXIT
        rpm --define '_rpmlock_path {lock}' --verifydb && exit
        # With a lock, the fault is the database's. Without one, it is that of /tmp.
        ! test -e {lock} && rpm --define '{LOCK_IN_RUN}' --verifydb"
    ))
}

/// Returns whether the unit is enabled. One that is merely not running may be so on purpose.
fn enabled_unit_is_sound(unit: &str, deadline: Instant) -> Result<bool, Failure> {
    let state = systemctl::show(
        Some(unit),
        "UnitFileState,ActiveState,SubState,Job",
        deadline,
    )?;
    let setting = state.get("UnitFileState");
    if setting == "disabled" || setting.starts_with("masked") {
        return Ok(false);
    }
    match state.get("ActiveState") {
        _ if state.awaits_restart() => Err(state.failure(format!("{unit} keeps restarting"))),
        "failed" => Err(state.failure(format!("{unit} has failed"))),
        _ => Ok(setting.starts_with("enabled")),
    }
}

fn rebootmgr_answers(deadline: Instant) -> Outcome {
    if !enabled_unit_is_sound(REBOOTMGR, deadline)? || !tools::is_installed("rebootmgrctl") {
        return Ok(());
    }
    match Command::new("rebootmgrctl", ["is-active", "-q"])
        .run(deadline)
        .outcome
    {
        Err(Failure::Ended(_)) => Err(Failure::Unhealthy("rebootmgr does not answer".to_owned())),
        other => other,
    }
}

fn tables() -> Result<(Mounts, Mounts), Failure> {
    Ok((
        Mounts::configured().map_err(Failure::trouble)?,
        Mounts::current().map_err(Failure::trouble)?,
    ))
}

/// Whether the boot is meant to have mounted this line of the fstab by now.
fn is_required(line: &Mount) -> bool {
    let optional = ["noauto", "nofail", "_netdev", "x-systemd.automount"]
        .iter()
        .any(|flag| line.has(flag));
    let on_demand = ["x-systemd.wanted-by", "x-systemd.required-by"]
        .iter()
        .any(|key| line.option(key).is_some());
    line.point.is_absolute() && !optional && !on_demand
}

fn is_required_subvolume(line: &Mount) -> bool {
    line.fs_type == "btrfs"
        && line.option("subvol").or(line.option("subvolid")).is_some()
        && is_required(line)
}

fn subvolumes_are_mounted(deadline: Instant) -> Outcome {
    let (fstab, mounted) = tables()?;
    let mut required = fstab.0.iter().filter(|line| is_required_subvolume(line));
    required.try_for_each(|line| is_mounted(&line.point, &mounted, deadline))
}

/// For a mount point that the fstab requires.
fn is_mounted(point: &Path, mounted: &Mounts, deadline: Instant) -> Outcome {
    let is_there = mounted.at(point).is_some()
        || point
            .canonicalize()
            .is_ok_and(|real| mounted.at(real).is_some());
    if is_there {
        return Ok(());
    }
    let reason = format!("{} is not mounted", point.display());
    let keys = "LoadState,ActiveState,SubState,Job";
    match system::has_systemd()
        .then(|| systemctl::show(Some(&point.to_string_lossy()), keys, deadline))
    {
        // The admin may have masked the unit, or booted with fstab=no.
        Some(Ok(unit)) if matches!(unit.get("LoadState"), "masked" | "not-found") => Ok(()),
        Some(Ok(unit)) => Err(unit.failure(reason)),
        _ => Err(Failure::Unhealthy(reason)),
    }
}

fn usable_directory(directory: &str, unit: &str, deadline: Instant) -> Outcome {
    let (fstab, mounted) = tables()?;
    let path = Path::new(directory);
    match fstab.at(path) {
        Some(line) if is_required(line) => is_mounted(path, &mounted, deadline)?,
        None if mounted.at(path).is_none() && has_unit(unit) => {
            let state = systemctl::show(Some(unit), "ActiveState,SubState,Job", deadline)?;
            if state.get("ActiveState") == "failed" {
                return Err(state.failure(format!("{unit} has failed")));
            }
        }
        _ => {}
    }
    let holder = mounted.holding(path.canonicalize()?);
    match probe::writable(path) {
        Err(error)
            if error.raw_os_error() == Some(libc::EROFS) && !should_be_writable(holder, &fstab) =>
        {
            Ok(())
        }
        // Nobody runs chattr +i by accident, and an older system would find the disk just as full.
        Err(error)
            if matches!(
                error.raw_os_error(),
                Some(libc::EPERM | libc::ENOSPC | libc::EDQUOT)
            ) =>
        {
            Ok(())
        }
        result => result
            .map_err(|error| Failure::doing(format_args!("cannot write to {directory}"), error)),
    }
}

/// Whether a mount that refuses writes was set up to take them.
fn should_be_writable(mount: Option<&Mount>, fstab: &Mounts) -> bool {
    // Without the flag it is a read-only btrfs snapshot, which is as somebody made it.
    let Some(mount) = mount.filter(|mount| mount.has("ro")) else {
        return false;
    };
    // An overlay without an upper layer is what systemd-confext lays over /etc.
    let is_immutable = matches!(mount.fs_type.as_str(), "squashfs" | "erofs" | "iso9660")
        || (mount.fs_type == "overlay" && mount.option("upperdir").is_none());
    match fstab.at(&mount.point) {
        _ if is_immutable || system::is_container() => false,
        Some(line) => !line.has("ro") && line.option("ro").is_none(),
        None if mount.point == Path::new("/") => {
            let command_line = system::kernel_command_line();
            command_line
                .split_whitespace()
                .rfind(|word| ["ro", "rw"].contains(word))
                == Some("rw")
        }
        None => mount.point == Path::new("/tmp"),
    }
}
