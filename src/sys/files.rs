//! Reading files within a limit, and changing them so that a power cut leaves old or new.

use std::ffi::CString;
use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use nix::fcntl::{FcntlArg, OFlag, fcntl};

use crate::text;

/// The largest settings or state file that we read.
pub const LARGEST_FILE: u64 = 1 << 20;

pub const PUBLIC: u32 = 0o644;
pub const PRIVATE: u32 = 0o600;

pub fn read_up_to(path: impl AsRef<Path>, limit: u64) -> io::Result<Vec<u8>> {
    // Opening a FIFO would otherwise wait for a writer.
    let file = OpenOptions::new()
        .read(true)
        .custom_flags(libc::O_NONBLOCK)
        .open(path)?;
    // A pipe that does have a writer, as from the shell's <(command), is read to its end.
    fcntl(&file, FcntlArg::F_SETFL(OFlag::empty()))?;
    let mut bytes = Vec::new();
    if file.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
        let message = format!("it is larger than the limit of {} MiB", limit >> 20);
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, message));
    }
    Ok(bytes)
}

pub fn read_text(path: impl AsRef<Path>) -> io::Result<String> {
    Ok(text::decode(&read_up_to(path, LARGEST_FILE)?))
}

/// Turns "no such file" into `None`.
pub fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Replaces a file whole, making its directory if need be. On success it is on the disk.
pub fn replace(path: &Path, contents: &[u8], mode: u32) -> io::Result<()> {
    if path.metadata().is_ok_and(|existing| !existing.is_file()) {
        return Err(io::Error::other("it is not a regular file"));
    }
    let dir = parent(path);
    make_directory(dir)?;
    // One fixed name, so that interrupted writes cannot pile up.
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let draft = dir.join(format!(".{name}.new"));
    let _ = fs::remove_file(&draft);

    let mut file = OpenOptions::new()
        .write(true)
        .create_new(true)
        .mode(mode)
        .open(&draft)?;
    // Undoes the umask. FAT refuses, and has no modes anyway.
    let _ = file.set_permissions(Permissions::from_mode(mode));
    file.write_all(contents)
        .and_then(|()| file.sync_all())
        .and_then(|()| rename(&draft, path))
        .inspect_err(|_| drop(fs::remove_file(&draft)))
}

/// Replaces a file that is not ours, keeping its mode and any link to it. A new one is public.
pub fn edit(path: &Path, contents: &[u8]) -> io::Result<()> {
    let path = if_present(path.canonicalize())?.unwrap_or(path.to_owned());
    let mode = path
        .metadata()
        .map_or(PUBLIC, |old| old.permissions().mode());
    replace(&path, contents, mode)
}

/// Writes a file in place, and flushes its file system. GRUB replays no journal, so after a power
/// cut it would not see a rename.
pub fn overwrite(path: &Path, contents: &[u8], mode: u32) -> io::Result<()> {
    let mut file = OpenOptions::new()
        .write(true)
        .create(true)
        .truncate(false)
        .mode(mode)
        .open(path)?;
    file.write_all(contents)?;
    file.set_len(contents.len() as u64)?;
    Ok(nix::unistd::syncfs(file)?)
}

/// Renames within a directory, durably.
pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    fs::rename(from, to)?;
    sync_parent(to)
}

/// Removes a file, durably. One that is already gone is no error.
pub fn remove(path: &Path) -> io::Result<()> {
    if if_present(path.symlink_metadata())?.is_none() {
        return Ok(());
    }
    fs::remove_file(path)?;
    sync_parent(path)
}

/// Whatever the umask, all may list a new directory and only its owner may change it.
pub fn make_directory(dir: &Path) -> io::Result<()> {
    if dir.is_dir() {
        return Ok(());
    }
    if let Some(above) = dir.parent().filter(|it| !it.as_os_str().is_empty()) {
        make_directory(above)?;
    }
    fs::DirBuilder::new()
        .recursive(true)
        .mode(0o755)
        .create(dir)?;
    // FAT refuses, and has no modes anyway.
    let _ = fs::set_permissions(dir, Permissions::from_mode(0o755));
    sync_parent(dir)
}

fn sync_parent(path: &Path) -> io::Result<()> {
    File::open(parent(path))?.sync_all()
}

fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// fnmatch(3).
pub fn glob_matches(pattern: &str, name: &str) -> bool {
    let (Ok(pattern), Ok(name)) = (CString::new(pattern), CString::new(name)) else {
        return false;
    };
    // SAFETY: both strings end in NUL.
    unsafe { libc::fnmatch(pattern.as_ptr(), name.as_ptr(), 0) == 0 }
}
