//! Short-lived children: starting them cheaply, reaping them, and leaving none behind.

use std::ffi::{CStr, CString};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, ExitStatus};
use std::sync::LazyLock;
use std::{env, fmt, io};

use libc::c_int;
use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::spawn::{PosixSpawnAttr, PosixSpawnFileActions, PosixSpawnFlags, posix_spawnp};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::stat::Mode;
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};

use super::{signals, tree};

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Exit {
    Code(u8),
    Signal(c_int),
}

impl Exit {
    pub const SUCCESS: Self = Self::Code(0);

    /// Ends this process the same way. To systemd, death by TERM is a success but exit 143 is
    /// not, and exit 139 is not abnormal.
    pub fn mirror(self) -> ExitCode {
        match self {
            Self::Code(code) => code.into(),
            Self::Signal(number) => {
                signals::die_of(number);
                (128 + number as u8).into()
            }
        }
    }
}

impl From<ExitStatus> for Exit {
    fn from(status: ExitStatus) -> Self {
        match status.signal() {
            Some(number) => Self::Signal(number),
            None => Self::Code(libc::WEXITSTATUS(status.into_raw()) as u8),
        }
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Code(code) => write!(f, "exited with status {code}"),
            Self::Signal(number) => write!(f, "was killed by {}", signals::name(number)),
        }
    }
}

/// Where a child's standard input, output or error leads.
#[derive(Clone, Copy)]
pub enum Stream<'fd> {
    Ours,
    Null,
    To(BorrowedFd<'fd>),
}

/// Our environment as of the first spawn; nothing changes it after that.
static ENVIRONMENT: LazyLock<Vec<CString>> = LazyLock::new(|| {
    env::vars_os()
        .filter_map(|(name, value)| {
            CString::new([name.as_bytes(), b"=", value.as_bytes()].concat()).ok()
        })
        .collect()
});

pub(super) fn load_environment() {
    LazyLock::force(&ENVIRONMENT);
}

/// A child in a process group of its own. Dropping it kills what is left of the group.
pub struct Child {
    pid: Pid,
}

impl Child {
    /// Uses posix_spawn, which costs a fraction of the fork that std would need in order to
    /// reset the signal mask.
    pub fn spawn(argv: &[CString], extra_env: &[&CStr], streams: [Stream; 3]) -> io::Result<Self> {
        let mut attributes = PosixSpawnAttr::init()?;
        attributes.set_flags(
            PosixSpawnFlags::POSIX_SPAWN_SETPGROUP
                | PosixSpawnFlags::POSIX_SPAWN_SETSIGMASK
                | PosixSpawnFlags::POSIX_SPAWN_SETSIGDEF,
        )?;
        attributes.set_sigmask(&SigSet::empty())?;
        attributes.set_sigdefault(&Signal::SIGPIPE.into())?;

        let mut actions = PosixSpawnFileActions::init()?;
        for (target, stream) in (0..).zip(streams) {
            match stream {
                Stream::Ours => {}
                Stream::Null => {
                    actions.add_open(target, "/dev/null", OFlag::O_RDWR, Mode::empty())?
                }
                Stream::To(fd) => actions.add_dup2(fd.as_raw_fd(), target)?,
            }
        }

        let is_replaced = |old: &CStr| extra_env.iter().any(|new| name_of(new) == name_of(old));
        let ours = (ENVIRONMENT.iter().map(CString::as_c_str)).filter(|old| !is_replaced(old));
        let environment: Vec<_> = extra_env.iter().copied().chain(ours).collect();
        let spawn =
            |argv: &[CString]| posix_spawnp(&argv[0], &actions, &attributes, argv, &environment);
        let pid = match spawn(argv) {
            // A script without "#!", which a shell would run too.
            Err(Errno::ENOEXEC) => spawn(&[&[c"/bin/sh".to_owned()], argv].concat()),
            result => result,
        }?;
        Ok(Self { pid })
    }

    pub fn pid(&self) -> Pid {
        self.pid
    }

    /// A descriptor that becomes readable when the child exits.
    pub fn exit_fd(&self) -> io::Result<OwnedFd> {
        // SAFETY: takes no pointers.
        let fd = unsafe { libc::syscall(libc::SYS_pidfd_open, self.pid.as_raw(), 0) };
        Errno::result(fd)?;
        // SAFETY: the descriptor is new, so nothing else owns it.
        Ok(unsafe { OwnedFd::from_raw_fd(fd as c_int) })
    }

    pub fn try_wait(&self) -> Option<Exit> {
        reap(self.pid.as_raw(), 0).map(|(_, exit)| exit)
    }

    /// Kills a child that is still running, even the descendants that left its group, as those
    /// of timeout(1) do.
    pub fn kill(&self) {
        // Stopped, it can neither fork nor go on to its next command meanwhile.
        signals::send(group(self.pid), libc::SIGSTOP);
        tree::kill_descendants(self.pid);
        self.kill_group();
    }

    fn kill_group(&self) {
        signals::send(group(self.pid), libc::SIGKILL);
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.kill_group();
    }
}

fn name_of(variable: &CStr) -> Option<&[u8]> {
    variable.to_bytes().split(|byte| *byte == b'=').next()
}

/// The ID by which kill(2) knows the group that a process leads.
pub fn group(leader: Pid) -> Pid {
    Pid::from_raw(-leader.as_raw())
}

/// Reaps one child of this thread, or an adopted orphan. Other threads keep their own children.
pub fn reap_any() -> Option<(Pid, Exit)> {
    reap(-1, libc::__WNOTHREAD)
}

/// Reaps any one child, and tells whether it dumped core too. ECHILD means that none is left.
pub fn reap_status() -> nix::Result<Option<(Pid, ExitStatus)>> {
    wait_status(-1, 0)
}

fn reap(pid: libc::pid_t, flags: c_int) -> Option<(Pid, Exit)> {
    let (pid, status) = wait_status(pid, flags).ok()??;
    Some((pid, status.into()))
}

/// Not nix's waitpid, which loses the status of a child that a real-time signal killed.
fn wait_status(pid: libc::pid_t, flags: c_int) -> nix::Result<Option<(Pid, ExitStatus)>> {
    let mut status = 0;
    // SAFETY: the pointer is to a live local.
    let reaped = Errno::result(unsafe { libc::waitpid(pid, &mut status, flags | libc::WNOHANG) })?;
    Ok((reaped > 0).then(|| (Pid::from_raw(reaped), ExitStatus::from_raw(status))))
}
