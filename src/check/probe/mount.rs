//! `mount:PATH`.

use std::fs::{self, OpenOptions};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use super::{Failure, Outcome, unhealthy};
use crate::sys::mounts::Mounts;

pub fn examine(path: &Path) -> Outcome {
    let point: PathBuf = fs::canonicalize(path)
        .map_err(|error| Failure::doing("cannot reach the mount point", error))?;
    // Sets off an automount, which a stat would not. Only the table below decides.
    let _ = OpenOptions::new()
        .read(true)
        .custom_flags(libc::O_PATH | libc::O_DIRECTORY)
        .open(&point);
    match Mounts::current().map_err(Failure::trouble)?.at(&point) {
        Some(mount) if mount.fs_type == "autofs" => {
            Err(unhealthy("the automount point has nothing mounted on it"))
        }
        Some(_) => Ok(()),
        None => Err(unhealthy("nothing is mounted there")),
    }
}
