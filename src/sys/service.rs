//! Starting a service as systemd would have. Everything here needs a process with one thread.

use std::ffi::{CStr, CString, OsStr, OsString};
use std::os::fd::RawFd;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{env, fs, io};

use libc::c_int;
use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::sys::prctl;
use nix::sys::signal::Signal;
use nix::sys::stat::Mode;
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::{Pid, getpgid, setsid};

use super::signals::Inherited;
use super::tree;
use crate::text;

/// systemd's own exit status for a program that cannot be executed.
pub const EXIT_EXEC: u8 = 203;

/// Where a service runs.
#[derive(Clone, Copy, PartialEq)]
pub enum Session {
    Own,
    /// In our process group, so that our terminal treats it as it would without us.
    Shared,
}

impl Session {
    pub fn keeping_the_terminal() -> Self {
        let flags = OFlag::O_RDONLY | OFlag::O_NONBLOCK | OFlag::O_CLOEXEC;
        open("/dev/tty", flags, Mode::empty()).map_or(Self::Own, |_| Self::Shared)
    }
}

/// Starts `command` with our environment and the given signal state.
/// Each of `pid_variables` is set to the new process's ID. The error is fit for the user.
pub fn spawn(
    command: &[OsString],
    redirect: impl FnOnce(&mut Command),
    session: Session,
    signals: Inherited,
    pid_variables: Vec<&'static CStr>,
) -> Result<Pid, String> {
    let prepare = move || {
        if session == Session::Own {
            setsid()?;
        }
        // KILL cannot be passed on, and under KillMode=process nobody else would send it.
        prctl::set_pdeathsig(Signal::SIGKILL)?;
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

/// The descendants of a service's main process that are in its process group.
pub fn helpers(main: Pid) -> Vec<Pid> {
    let mut found = Vec::from_iter(tree::is_visible().then_some(main));
    let mut next = 0;
    while let Some(&pid) = found.get(next) {
        found.extend(tree::children(pid));
        next += 1;
    }
    let group = getpgid(Some(main));
    found.retain(|&pid| pid != main && getpgid(Some(pid)) == group);
    found
}

/// The signal, if job control has stopped this child since the last call.
pub fn suspended_by(child: Pid) -> Option<c_int> {
    match waitid(Id::Pid(child), WaitPidFlag::WSTOPPED | WaitPidFlag::WNOHANG) {
        Ok(WaitStatus::Stopped(_, signal)) if signal != Signal::SIGSTOP => Some(signal as c_int),
        _ => None,
    }
}

/// The service that a process (an ID, or `self`) belongs to.
#[derive(Debug, PartialEq)]
pub struct Owner {
    pub unit: String,
    /// Whose manager runs it, unless the system's does.
    pub user: Option<u32>,
}

impl Owner {
    pub fn of(process: &str) -> Option<Self> {
        Self::from_cgroups(&fs::read_to_string(format!("/proc/{process}/cgroup")).ok()?)
    }

    fn from_cgroups(cgroups: &str) -> Option<Self> {
        let mut paths = cgroups.lines().rev();
        let path = paths.find(|line| line.starts_with("0::") || line.contains(":name=systemd:"))?;
        let mut units = path.split('/').filter(|part| part.ends_with(".service"));
        let first = units.next()?;
        let user = (first.strip_prefix("user@"))
            .and_then(|rest| rest.strip_suffix(".service")?.parse().ok());
        let unit = if user.is_some() { units.next()? } else { first };
        // systemd escapes a name that could be taken for a file of the kernel's.
        let unit = unit.strip_prefix('_').unwrap_or(unit).to_owned();
        Some(Self { unit, user })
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cgroup_names_its_service_and_whose_it_is() {
        let owner = |text| Owner::from_cgroups(text).map(|owner| (owner.unit, owner.user));
        let hybrid = "2:cpu:/\n0::/system.slice/system-a.slice/a@b.service/payload\n";
        assert_eq!(owner(hybrid), Some(("a@b.service".into(), None)));
        let user = "0::/user.slice/user-7.slice/user@7.service/app.slice/_cpu.service\n";
        assert_eq!(owner(user), Some(("cpu.service".into(), Some(7))));
        assert_eq!(
            owner("0::/user.slice/user@7.service/app.slice/x.scope\n"),
            None
        );
    }
}
