//! Signals as data. They are blocked and read from a descriptor; there is no handler anywhere.
//!
//! Signals are plain numbers here, as nix's type has no real-time ones.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd};
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use libc::c_int;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::Pid;

const FLAGS: SfdFlags = SfdFlags::SFD_CLOEXEC.union(SfdFlags::SFD_NONBLOCK);

static PIPE_WAS_IGNORED: AtomicBool = AtomicBool::new(false);
static STOP: OnceLock<SignalFd> = OnceLock::new();

/// Rust ignores SIGPIPE before `main`, so what we were started with must be noted earlier still.
#[used]
#[unsafe(link_section = ".init_array")]
static NOTE_SIGPIPE: extern "C" fn() = {
    extern "C" fn note() {
        PIPE_WAS_IGNORED.store(is_ignored(libc::SIGPIPE), Ordering::Relaxed);
    }
    note
};

/// A signal that somebody sent us.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Received {
    pub number: c_int,
    /// The payload, if it came by sigqueue(3).
    pub value: Option<usize>,
}

impl Received {
    /// Sends it on, to a process or, if the ID is negative, to a group.
    pub fn pass_to(self, target: Pid) {
        if let (Some(value), 1..) = (self.value, target.as_raw()) {
            let value = libc::sigval {
                sival_ptr: ptr::without_provenance_mut(value),
            };
            // SAFETY: the payload is copied, never dereferenced.
            if unsafe { libc::sigqueue(target.as_raw(), self.number, value) } == 0 {
                return;
            }
        }
        send(target, self.number);
    }
}

/// kill(2). A target that is already gone is no error.
pub fn send(target: Pid, number: c_int) {
    // SAFETY: takes no pointers.
    unsafe { libc::kill(target.as_raw(), number) };
}

/// The signal state that we were started with, for a service to inherit.
#[derive(Clone, Copy)]
pub struct Inherited {
    mask: SigSet,
    child_was_ignored: bool,
    pipe_was_ignored: bool,
}

impl Inherited {
    /// What systemd gives a service: nothing blocked, and only PIPE ignored. This resets our own
    /// dispositions, so call it after [`Signals::catch_all`].
    pub fn as_from_systemd() -> Self {
        (1..=libc::SIGRTMAX()).for_each(|number| set_ignored(number, false));
        Self {
            mask: SigSet::empty(),
            child_was_ignored: false,
            pipe_was_ignored: true,
        }
    }

    /// For use between fork and exec.
    pub(super) fn restore(&self) -> io::Result<()> {
        set_ignored(libc::SIGPIPE, self.pipe_was_ignored);
        set_ignored(libc::SIGCHLD, self.child_was_ignored);
        Ok(self.mask.thread_set_mask()?)
    }
}

/// Every signal that can be caught. Also readable when a child has exited.
pub struct Signals {
    fd: SignalFd,
    pub inherited: Inherited,
    /// Leaves out what a terminal sends to our whole process group.
    pub skips_terminal: bool,
}

impl Signals {
    /// Call before starting any thread or child: a signal that comes during a spawn then waits here.
    pub fn catch_all() -> io::Result<Self> {
        let inherited = Inherited {
            mask: SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK)?,
            child_was_ignored: is_ignored(libc::SIGCHLD),
            pipe_was_ignored: PIPE_WAS_IGNORED.load(Ordering::Relaxed),
        };
        keep_exit_statuses();
        let fd = SignalFd::with_flags(&SigSet::all(), FLAGS)?;
        Ok(Self {
            fd,
            inherited,
            skips_terminal: false,
        })
    }

    /// The next signal from outside, without waiting.
    pub fn take(&self) -> Option<Received> {
        loop {
            let info = self.fd.read_signal().ok()??;
            let number = info.ssi_signo as c_int;
            let is_skipped = match number {
                // From the kernel, these are about our own children and our own CPU limit.
                libc::SIGCHLD | libc::SIGXCPU => info.ssi_code > 0,
                // The kernel raises these in our name when a write of ours fails.
                libc::SIGPIPE | libc::SIGXFSZ => info.ssi_pid == std::process::id(),
                libc::SIGINT
                | libc::SIGQUIT
                | libc::SIGWINCH
                | libc::SIGTSTP
                | libc::SIGTTIN
                | libc::SIGTTOU => self.skips_terminal && info.ssi_code == libc::SI_KERNEL,
                _ => false,
            };
            if !is_skipped {
                let value = (info.ssi_code == libc::SI_QUEUE).then_some(info.ssi_ptr as usize);
                return Some(Received { number, value });
            }
        }
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

/// Turns TERM, INT, QUIT and HUP into a request that every wait in every thread notices.
/// The signal is never read, so the request stands. Call before starting any thread.
pub fn watch_for_stop() -> io::Result<()> {
    let stops: SigSet = [
        Signal::SIGTERM,
        Signal::SIGINT,
        Signal::SIGQUIT,
        Signal::SIGHUP,
    ]
    .into_iter()
    .filter(|signal| !is_ignored(*signal as c_int))
    .collect();
    let fd = SignalFd::with_flags(&stops, FLAGS)?;
    // A file size limit should fail the write, not end the program.
    (stops | Signal::SIGXFSZ).thread_block()?;
    keep_exit_statuses();
    let _ = STOP.set(fd);
    Ok(())
}

pub fn told_to_stop() -> bool {
    stop_fd().is_some_and(|fd| {
        poll(&mut [PollFd::new(fd, PollFlags::POLLIN)], PollTimeout::ZERO) == Ok(1)
    })
}

pub(super) fn stop_fd<'fd>() -> Option<BorrowedFd<'fd>> {
    STOP.get().map(AsFd::as_fd)
}

/// While SIGCHLD is ignored, the kernel throws children's statuses away.
fn keep_exit_statuses() {
    set_ignored(libc::SIGCHLD, false);
}

/// Dies of a signal, without a core of our own. Returns only in PID 1, which is immune.
pub(super) fn die_of(number: c_int) {
    let _ = nix::sys::prctl::set_dumpable(false);
    take_default_action(number);
}

/// Takes a signal's default action. After a job-control signal it returns once we are continued.
pub fn take_default_action(number: c_int) {
    let mask = SigSet::thread_get_mask();
    set_ignored(number, false);
    let mut only = *SigSet::empty().as_ref();
    // SAFETY: the set is initialised, and outlives the calls.
    unsafe {
        libc::sigaddset(&mut only, number);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &only, ptr::null_mut());
    }
    send(Pid::this(), number);
    let _ = mask.and_then(|mask| mask.thread_set_mask());
}

fn is_ignored(number: c_int) -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: all zeroes is a valid sigaction, and a null new action changes nothing.
    unsafe {
        libc::sigaction(number, ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}

fn set_ignored(number: c_int, ignored: bool) {
    // SAFETY: neither disposition runs any code of ours.
    unsafe {
        libc::signal(
            number,
            if ignored {
                libc::SIG_IGN
            } else {
                libc::SIG_DFL
            },
        )
    };
}

/// `SIGTERM`, or `SIGRTMIN+3`.
pub fn name(number: c_int) -> String {
    match Signal::try_from(number) {
        Ok(signal) => signal.to_string(),
        Err(_) => format!("SIGRTMIN{:+}", number - libc::SIGRTMIN()),
    }
}

/// Reads `HUP`, `sighup`, `RTMIN+3` or `1`.
pub fn parse(text: &str) -> Option<c_int> {
    let upper = text.to_ascii_uppercase();
    let bare = upper.strip_prefix("SIG").unwrap_or(&upper);
    let offset = |text: &str| {
        if text.is_empty() {
            Some(0)
        } else {
            text.parse::<i8>().ok().map(c_int::from)
        }
    };
    let real_time = libc::SIGRTMIN()..=libc::SIGRTMAX();
    match bare.split_at_checked(5) {
        Some(("RTMIN", rest)) => {
            Some(real_time.start() + offset(rest)?).filter(|n| real_time.contains(n))
        }
        Some(("RTMAX", rest)) => {
            Some(real_time.end() + offset(rest)?).filter(|n| real_time.contains(n))
        }
        _ => match bare.parse() {
            Ok(number) => Some(number).filter(|n| (1..=*real_time.end()).contains(n)),
            Err(_) => format!("SIG{bare}")
                .parse::<Signal>()
                .ok()
                .map(|signal| signal as c_int),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_read_back() {
        for number in (1..32).chain(libc::SIGRTMIN()..=libc::SIGRTMAX()) {
            assert_eq!(parse(&name(number).to_lowercase()), Some(number));
        }
        assert_eq!([parse("USR1"), parse("1")], [Some(libc::SIGUSR1), Some(1)]);
        assert_eq!(["", "0", "RTMIN+99", "HUPP"].map(parse), [None; 4]);
    }
}
