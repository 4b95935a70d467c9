//! Starting a service as systemd would have. Everything here needs a process with one thread.

use std::ffi::{CStr, CString, OsStr, OsString};
use std::os::fd::RawFd;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{env, io};

use nix::errno::Errno;
use nix::unistd::{Pid, setsid};

use super::signals::Inherited;
use crate::text;

/// systemd's own exit status for a program that cannot be executed.
pub const EXIT_EXEC: u8 = 203;

/// Starts `command` in a session of its own, with our environment and the given signal state.
/// Each of `pid_variables` is set to the new process's ID. The error is fit for the user.
pub fn spawn(
    command: &[OsString],
    redirect: impl FnOnce(&mut Command),
    signals: Inherited,
    pid_variables: Vec<&'static CStr>,
) -> Result<Pid, String> {
    let prepare = move || {
        setsid()?;
        let pid = CString::new(std::process::id().to_string())?;
        for name in &pid_variables {
            // SAFETY: both strings end in NUL, and a forked child has one thread.
            Errno::result(unsafe { libc::setenv(name.as_ptr(), pid.as_ptr(), 1) })?;
        }
        signals.restore()
    };
    let mut service = Command::new(&command[0]);
    redirect(&mut service);
    // SAFETY: the parent has one thread, so the child may allocate.
    unsafe { service.args(&command[1..]).pre_exec(prepare) };
    match service.spawn() {
        Ok(child) => Ok(Pid::from_raw(child.id() as i32)),
        Err(error) => {
            let advice = match error.kind() {
                io::ErrorKind::NotFound => "; check its path, and the #! line of a script",
                io::ErrorKind::PermissionDenied => "; it must be a file with the execute bit",
                _ => "",
            };
            Err(format!(
                "cannot run {:?}: {}{advice}",
                command[0],
                text::os_error(&error)
            ))
        }
    }
}

/// Removes variables from our environment, and so from every child's.
pub fn hide_variables(hidden: impl Fn(&OsStr) -> bool) {
    for (name, _) in env::vars_os().filter(|(name, _)| hidden(name)) {
        // SAFETY: the process has one thread.
        unsafe { env::remove_var(name) };
    }
}

/// Sets a variable in our environment, and so in every child's.
pub fn set_variable(name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) {
    // SAFETY: the process has one thread.
    unsafe { env::set_var(name, value) };
}

/// Closes our copies of the descriptors that socket activation passed in.
pub fn close_activation_sockets(count: u16) {
    const FIRST: RawFd = 3;
    for fd in FIRST..FIRST + RawFd::from(count) {
        // An inherited descriptor has no close-on-exec flag, whereas all of ours have.
        // SAFETY: so nothing in this process owns the ones that are closed.
        unsafe {
            if libc::fcntl(fd, libc::F_GETFD) == 0 {
                libc::close(fd);
            }
        }
    }
}
