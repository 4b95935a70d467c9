//! Calling a function in a process that can be abandoned.
//!
//! A thread that waits for a hung FUSE daemon ignores even KILL, and keeps its whole process from
//! exiting. A child that does so harms nobody, as long as it holds none of our descriptors.

use std::io::{self, Read, Write};
use std::mem;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, IntoRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll, ppoll};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::prctl;
use nix::sys::resource::{Resource, getrlimit};
use nix::sys::signal::Signal;
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{self, ForkResult, Pid};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::panic::{self, Panic};
use super::{process, signals, tree, wait};

/// What is left to the work after a stop request: enough to finish a write to a sound disk.
const AFTER_STOP: Duration = Duration::from_secs(2);
/// How long a process with nothing to do gets to die.
const DYING_MILLIS: u8 = 200;

/// Runs `work` in a copy of this process, and returns its result.
///
/// The error is `TimedOut` at the deadline, and `Interrupted` shortly after a stop request.
/// A panic is an error too, which says where.
///
/// `work` has none of our descriptors, its log lines and output go nowhere, and its changes to
/// memory are lost. It must take no lock that another thread of ours may be holding just now.
pub fn call<T>(mut deadline: Instant, work: impl FnOnce() -> T) -> io::Result<T>
where
    T: Serialize + DeserializeOwned,
{
    let mut subprocess = Subprocess::start(|channel| answer(channel, work))?;
    let mut stop = signals::stop_fd();
    let mut at_deadline = io::ErrorKind::TimedOut;
    loop {
        let mut polled: Vec<_> = ([subprocess.as_fd()].into_iter().chain(stop))
            .map(|fd| PollFd::new(fd, PollFlags::POLLIN))
            .collect();
        let left = deadline.saturating_duration_since(Instant::now());
        let _ = ppoll(&mut polled, Some(wait::poll_timeout(left)), None);
        if let Some(result) = subprocess.take_answer() {
            subprocess.dismiss();
            return result;
        }
        if Instant::now() >= deadline {
            subprocess.abandon();
            return Err(at_deadline.into());
        }
        if stop.take_if(|_| signals::told_to_stop()).is_some() {
            at_deadline = io::ErrorKind::Interrupted;
            deadline = deadline.min(Instant::now() + AFTER_STOP);
        }
    }
}

/// A [`call`] whose work has only an error to return.
pub fn perform(deadline: Instant, work: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    call(deadline, || {
        work().map_err(|error| crate::text::os_error(&error))
    })?
    .map_err(io::Error::other)
}

/// A copy of this process, which dies with the thread that started it.
pub(super) struct Subprocess {
    pub pid: Pid,
    /// Carries each answer as a line of JSON, and closes when the process ends.
    pub channel: UnixStream,
    received: Vec<u8>,
}

impl Subprocess {
    pub fn start(serve: impl FnOnce(&UnixStream)) -> io::Result<Self> {
        // Now, or the child could find another thread half way through them.
        panic::install_hook();
        process::load_environment();

        let (channel, theirs) = UnixStream::pair()?;
        channel.set_nonblocking(true)?;
        let parent = Pid::this();
        // SAFETY: the C library keeps its allocator usable across a fork. A lock of anything else
        // can only make the child hang, and it never returns into our callers.
        match unsafe { unistd::fork() }? {
            ForkResult::Parent { child } => Ok(Self {
                pid: child,
                channel,
                received: Vec::new(),
            }),
            ForkResult::Child => {
                let _ = prctl::set_pdeathsig(Signal::SIGKILL);
                if unistd::getppid() == parent {
                    let _ = panic::catch_quietly(|| {
                        detach(&theirs);
                        serve(&theirs);
                    });
                }
                // SAFETY: takes no pointers, and runs none of the parent's exit handlers.
                unsafe { libc::_exit(0) }
            }
        }
    }

    /// What [`answer`] sent, once all of it is there.
    pub fn take_answer<T: DeserializeOwned>(&mut self) -> Option<io::Result<T>> {
        let mut piece = [0; 512];
        while !self.received.ends_with(b"\n") {
            match self.channel.read(&mut piece) {
                Ok(length @ 1..) => self.received.extend_from_slice(&piece[..length]),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return None,
                Ok(0) | Err(_) => break,
            }
        }
        let reason = match serde_json::from_slice(&mem::take(&mut self.received)) {
            Ok(Ok(value)) => return Some(Ok(value)),
            Ok(Err(panic)) => Panic::log(panic),
            Err(_) => "its process ended without an answer".to_owned(),
        };
        Some(Err(io::Error::other(reason)))
    }

    /// Ends a process that has answered, and so is not stuck.
    pub fn dismiss(self) {
        if self.has_ended(PollTimeout::ZERO) {
            is_gone(self.pid);
            return;
        }
        signals::send(self.pid, libc::SIGKILL);
        if self.has_ended(DYING_MILLIS.into()) {
            let _ = waitpid(self.pid, None);
        }
    }

    /// Kills it and whatever it has started, without waiting.
    pub fn abandon(self) -> Pid {
        // If it has ended, it may have been reaped too, and its ID given to another.
        if !self.has_ended(PollTimeout::ZERO) {
            signals::send(self.pid, libc::SIGSTOP);
            tree::kill_descendants(self.pid);
            signals::send(self.pid, libc::SIGKILL);
        }
        self.pid
    }

    fn has_ended(&self, within: PollTimeout) -> bool {
        poll(&mut [PollFd::new(self.as_fd(), PollFlags::empty())], within) == Ok(1)
    }
}

impl AsFd for Subprocess {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.channel.as_fd()
    }
}

/// Reaps a child if it has ended.
pub(super) fn is_gone(pid: Pid) -> bool {
    waitpid(pid, Some(WaitPidFlag::WNOHANG)) != Ok(WaitStatus::StillAlive)
}

/// In the child: does the work, and sends its result.
pub(super) fn answer<T: Serialize>(mut channel: &UnixStream, work: impl FnOnce() -> T) {
    let mut line = serde_json::to_vec(&panic::catch_quietly(work)).unwrap_or_default();
    line.push(b'\n');
    let _ = channel.write_all(&line);
}

/// In the child: lets go of the parent's locks, pipes and sockets.
fn detach(channel: &UnixStream) {
    // The logger's socket is about to be closed, and its number given to some file.
    log::set_max_level(log::LevelFilter::Off);
    let stop = signals::stop_fd().map(|fd| fd.as_raw_fd());
    close_all_but([channel.as_raw_fd()].into_iter().chain(stop).collect());
    // Takes the numbers of standard input, output and error. An empty root has no /dev/null.
    for _ in 0..3 {
        let _ = memfd_create(c"null", MFdFlags::empty()).map(IntoRawFd::into_raw_fd);
    }
}

fn close_all_but(mut kept: Vec<RawFd>) {
    kept.sort_unstable();
    let mut first = 0;
    for fd in kept {
        close_range(first, fd - 1);
        first = fd + 1;
    }
    close_range(first, RawFd::MAX);
}

fn close_range(first: RawFd, last: RawFd) {
    // SAFETY: the owners of these descriptors are in frames to which the child never returns.
    if first > last || unsafe { libc::syscall(libc::SYS_close_range, first, last, 0) } == 0 {
        return;
    }
    // Linux has had that call since 5.9.
    let limit = getrlimit(Resource::RLIMIT_NOFILE).map_or(1024, |(soft, _)| soft.min(1 << 16));
    for fd in first..=last.min(limit as RawFd) {
        // SAFETY: as above.
        unsafe { libc::close(fd) };
    }
}

#[cfg(test)]
mod tests {
    use std::fs::{self, File};
    use std::thread;

    use super::*;

    fn after(millis: u64) -> Instant {
        Instant::now() + Duration::from_millis(millis)
    }

    #[test]
    fn a_result_larger_than_a_socket_holds_comes_back() {
        let long = "é".repeat(500_000);
        assert_eq!(call(after(30_000), || long.clone()).unwrap(), long);
    }

    #[test]
    fn the_child_holds_none_of_our_descriptors() {
        let _ours = File::open("/dev/null").unwrap();
        let held = call(after(30_000), || {
            let fds = fs::read_dir("/proc/self/fd").unwrap();
            let targets = fds.map(|fd| fs::read_link(fd.unwrap().path()).unwrap());
            let foreign = |target: &String| !target.starts_with("/memfd:null");
            let names = targets.map(|target| target.display().to_string());
            names.filter(foreign).collect::<Vec<_>>()
        });
        let held = held.unwrap();
        // Its own channel, and the listing.
        assert_eq!(held.len(), 2, "{held:?}");
    }

    #[test]
    fn a_panic_is_an_error_that_says_where() {
        let error = call::<()>(after(30_000), || panic!("hunter2")).unwrap_err();
        let error = error.to_string();
        assert!(error.contains("at src/sys/subprocess.rs:"), "{error}");
        assert!(!error.contains("hunter2"));
    }

    #[test]
    fn late_work_is_not_waited_for() {
        let late = call(after(5), || thread::sleep(Duration::from_secs(3600)));
        assert_eq!(late.unwrap_err().kind(), io::ErrorKind::TimedOut);
    }
}
