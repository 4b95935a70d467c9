//! `mount:PATH`.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use nix::errno::Errno;
use nix::sys::statvfs::statvfs;

use super::{Failure, Outcome, unhealthy};
use crate::sys::mounts::Mounts;

pub fn examine(path: &Path) -> Outcome {
    let unreachable = |error| Failure::doing("cannot reach the mount point", error);
    let point = fs::canonicalize(path).map_err(unreachable)?;
    // Sets off an automount, which a stat would not.
    let _ = locate(&point, libc::O_DIRECTORY);
    match Mounts::current().map_err(Failure::trouble)?.at(&point) {
        None => Err(unhealthy("nothing is mounted there")),
        Some(mount) if mount.fs_type == "autofs" => {
            Err(unhealthy("the automount point has nothing mounted on it"))
        }
        Some(_) if is_hidden(&point).map_err(unreachable)? => {
            Err(unhealthy("the mount is hidden by a later one above it"))
        }
        Some(_) => answers(&point),
    }
}

/// The kernel caches what stat tells, but passes this on to a FUSE daemon or a file server.
fn answers(point: &Path) -> Outcome {
    match statvfs(point) {
        // A refusal is an answer too.
        Ok(_) | Err(Errno::ENOSYS | Errno::EACCES | Errno::EPERM | Errno::EOVERFLOW) => Ok(()),
        Err(errno) => Err(Failure::doing("the mount is broken", errno.into())),
    }
}

/// The table still lists a mount that no path leads to.
fn is_hidden(point: &Path) -> io::Result<bool> {
    match point.parent() {
        Some(parent) => Ok(mount_id(point)? == mount_id(parent)?),
        None => Ok(false),
    }
}

fn mount_id(path: &Path) -> io::Result<String> {
    let place = locate(path, 0)?;
    let facts = fs::read_to_string(format!("/proc/self/fdinfo/{}", place.as_raw_fd()))?;
    let id = facts.lines().find(|line| line.starts_with("mnt_id:"));
    Ok(id.ok_or(io::ErrorKind::Unsupported)?.to_owned())
}

/// Needs no permission to read.
fn locate(path: &Path, flags: libc::c_int) -> io::Result<File> {
    OpenOptions::new()
        .read(true)
        .custom_flags(libc::O_PATH | flags)
        .open(path)
}
