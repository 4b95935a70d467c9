//! Calling the system's own programs, none of which may hang recovery.

use std::path::Path;
use std::time::{Duration, Instant};
use std::{env, io};

use nix::sched::{self, CloneFlags};

use crate::check::{Command, Finished};
use crate::sys::mounts::Mounts;

/// Generous, for sdbootutil may re-enrol a TPM.
const TIMEOUT: Duration = Duration::from_secs(120);

pub fn is_installed(program: &str) -> bool {
    env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .any(|dir| dir.join(program).is_file())
}

pub fn run(program: &str, args: &[&str]) -> io::Result<()> {
    run_within(program, &Command::new(program, args), TIMEOUT)
}

pub fn run_within(name: &str, command: &Command, timeout: Duration) -> io::Result<()> {
    succeeded(name, command.run(Instant::now() + timeout)).map(drop)
}

pub fn ask(program: &str, args: &[&str]) -> io::Result<String> {
    succeeded(
        program,
        Command::new(program, args).ask(Instant::now() + TIMEOUT),
    )
}

/// Remounts a read-only `/boot` or `/.snapshots` that holds `path`. A read-only root stays so.
/// Only this process sees the change, so it ends with the step.
pub fn make_writable(path: &Path) -> io::Result<()> {
    let mounts = Mounts::current()?;
    match mounts
        .holding(path)
        .filter(|mount| mount.has("ro") && mount.point != Path::new("/"))
    {
        Some(mount) => {
            sched::unshare(CloneFlags::CLONE_NEWNS)?;
            run(
                "mount",
                &["-o", "remount,rw", &mount.point.to_string_lossy()],
            )
        }
        None => Ok(()),
    }
}

/// The error has the program's last words, so it is for the log alone.
fn succeeded(name: &str, Finished { outcome, output }: Finished) -> io::Result<String> {
    match (outcome, output.trim_end().lines().last()) {
        (Ok(()), _) => Ok(output),
        (Err(failure), None) => Err(io::Error::other(format!("{name} {failure}"))),
        (Err(failure), Some(last_words)) => {
            Err(io::Error::other(format!("{name} {failure}: {last_words}")))
        }
    }
}
