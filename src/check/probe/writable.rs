//! `writable:DIR`.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process;
use std::sync::atomic::{AtomicU32, Ordering};

use super::{Failure, Outcome};

/// The file gets a byte, since an empty one can still be made on a full disk.
pub fn examine(dir: &Path) -> Outcome {
    try_file(dir, b"\n").map_err(|error| Failure::doing("cannot write there", error))
}

/// Makes and removes an empty file. That a disk is full is no fault of the last update.
pub fn writable(dir: &Path) -> io::Result<()> {
    try_file(dir, b"")
}

fn try_file(dir: &Path, content: &[u8]) -> io::Result<()> {
    let (path, mut file) = create_new(dir)?;
    let written = file.write_all(content);
    // On NFS, removing an open file only renames it.
    drop(file);
    written.and(fs::remove_file(path))
}

fn create_new(dir: &Path) -> io::Result<(PathBuf, File)> {
    static SERIAL: AtomicU32 = AtomicU32::new(0);
    loop {
        let serial = SERIAL.fetch_add(1, Ordering::Relaxed);
        let path = dir.join(format!(".health-probe.{}.{serial}", process::id()));
        match OpenOptions::new()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(&path)
        {
            // Left by a power cut, or made by the same PID in another namespace.
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            outcome => return outcome.map(|file| (path, file)),
        }
    }
}
