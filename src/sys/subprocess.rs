//! Calling a function in a process that can be abandoned.
//!
//! A thread that waits for a hung FUSE daemon ignores even KILL, and keeps its whole process from
//! exiting. A child that does so harms nobody, as long as it holds none of our descriptors.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, IntoRawFd, OwnedFd, RawFd};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll, ppoll};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::prctl;
use nix::sys::resource::{Resource, getrlimit};
use nix::sys::signal::Signal;
use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::{self, ForkResult, Pid};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{panic, signals, tree, wait};

/// What is left to the work after a stop request: enough to finish a write to a sound disk.
const AFTER_STOP: Duration = Duration::from_secs(2);
const MAX_HUNG_PER_MOUNT_TABLE: usize = 8;
const MAX_HUNG: usize = 128;

/// Runs `work` in a copy of this process, and returns its result.
///
/// The error is `TimedOut` at the deadline, and `Interrupted` shortly after a stop request.
/// A panic is an error too, which says where.
///
/// `work` has none of our descriptors, its log lines and output go nowhere, and its changes to
/// memory are lost. While other threads run, it must take no lock that one of them may hold: the
/// allocator and `std::fs` are safe, but the resolver is not.
pub fn call<T>(deadline: Instant, work: impl FnOnce() -> T) -> io::Result<T>
where
    T: Serialize + DeserializeOwned,
{
    Subprocess::start(work)?.finish(deadline, drop)
}

/// A [`call`] whose work has only an error to return.
pub fn perform(deadline: Instant, work: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    call(deadline, || {
        work().map_err(|error| crate::text::os_error(&error))
    })?
    .map_err(io::Error::other)
}

/// For a [`call`] that is made again and again: limits the processes that are left hanging.
/// Each series has its own limit, so one hung mount cannot keep us from another.
#[derive(Default)]
pub struct Series {
    hung: Mutex<Vec<(Subprocess, MountTable)>>,
}

impl Series {
    /// At the limit, the error is `ResourceBusy`. A remount may have helped, so it lifts the limit.
    pub fn call<T>(&self, deadline: Instant, work: impl FnOnce() -> T) -> io::Result<T>
    where
        T: Serialize + DeserializeOwned,
    {
        if self.is_at_limit() {
            let message = "earlier attempts still hang";
            return Err(io::Error::new(io::ErrorKind::ResourceBusy, message));
        }
        Subprocess::start(work)?.finish(deadline, |abandoned| {
            self.hung().push((abandoned, MountTable::current()));
        })
    }

    fn is_at_limit(&self) -> bool {
        let mut hung = self.hung();
        hung.retain(|(process, _)| !process.reap_if_ended());
        if hung.len() < MAX_HUNG_PER_MOUNT_TABLE {
            return false;
        }
        let current = MountTable::current();
        let recent = hung.iter().filter(|(_, table)| *table == current);
        hung.len() >= MAX_HUNG || recent.count() >= MAX_HUNG_PER_MOUNT_TABLE
    }

    fn hung(&self) -> impl std::ops::DerefMut<Target = Vec<(Subprocess, MountTable)>> {
        self.hung.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A digest of what is mounted. Reading that touches no file system.
#[derive(PartialEq)]
struct MountTable(u64);

impl MountTable {
    fn current() -> Self {
        let mut hasher = DefaultHasher::new();
        fs::read("/proc/self/mountinfo").ok().hash(&mut hasher);
        Self(hasher.finish())
    }
}

struct Subprocess {
    pid: Pid,
    /// Carries the result, and closes when the process ends.
    pipe: File,
}

impl Subprocess {
    fn start<T: Serialize>(work: impl FnOnce() -> T) -> io::Result<Self> {
        // Now, as the child could find another thread half way through it.
        panic::record_locations();
        let (reader, writer) = unistd::pipe2(OFlag::O_CLOEXEC)?;
        let parent = Pid::this();
        // SAFETY: the C library keeps its allocator usable across a fork. A lock of anything else
        // can only make the child hang, and it never returns into our callers.
        match unsafe { unistd::fork() }? {
            ForkResult::Parent { child } => Ok(Self {
                pid: child,
                pipe: reader.into(),
            }),
            ForkResult::Child => {
                let _ = prctl::set_pdeathsig(Signal::SIGKILL);
                if unistd::getppid() == parent {
                    let _ = panic::catch(|| answer(writer, work));
                }
                // SAFETY: takes no pointers, and runs none of the parent's exit handlers.
                unsafe { libc::_exit(0) }
            }
        }
    }

    fn finish<T: DeserializeOwned>(
        self,
        deadline: Instant,
        abandon: impl FnOnce(Self),
    ) -> io::Result<T> {
        match self.read_answer(deadline) {
            Ok(answer) => {
                self.reap();
                serde_json::from_slice::<Result<T, String>>(&answer)
                    .unwrap_or_else(|_| Err("its process ended without an answer".into()))
                    .map_err(io::Error::other)
            }
            Err(error) => {
                tree::kill_descendants(self.pid);
                signals::send(self.pid, libc::SIGKILL);
                abandon(self);
                Err(error)
            }
        }
    }

    fn read_answer(&self, mut deadline: Instant) -> io::Result<Vec<u8>> {
        let mut stop = signals::stop_fd();
        let mut at_deadline = io::ErrorKind::TimedOut;
        let (mut answer, mut piece) = (Vec::new(), [0; 1024]);
        loop {
            let mut polled: Vec<_> = ([self.pipe.as_fd()].into_iter().chain(stop))
                .map(|fd| PollFd::new(fd, PollFlags::POLLIN))
                .collect();
            let left = deadline.saturating_duration_since(Instant::now());
            match ppoll(&mut polled, Some(wait::poll_timeout(left)), None) {
                Err(Errno::EINTR) => {}
                Err(errno) => return Err(errno.into()),
                Ok(0) => return Err(at_deadline.into()),
                Ok(_) if polled[0].any() == Some(true) => match (&self.pipe).read(&mut piece)? {
                    0 => return Ok(answer),
                    length => answer.extend_from_slice(&piece[..length]),
                },
                Ok(_) => {
                    stop = None;
                    at_deadline = io::ErrorKind::Interrupted;
                    deadline = deadline.min(Instant::now() + AFTER_STOP);
                }
            }
        }
    }

    fn reap_if_ended(&self) -> bool {
        let hangup = &mut [PollFd::new(self.pipe.as_fd(), PollFlags::empty())];
        let has_ended = poll(hangup, PollTimeout::ZERO) == Ok(1);
        if has_ended {
            self.reap();
        }
        has_ended
    }

    /// Once the pipe has closed, this takes no time. Another thread's child is left to that thread.
    fn reap(&self) {
        let _ = waitpid(self.pid, Some(WaitPidFlag::__WNOTHREAD));
    }
}

/// The child's whole life. Its pipe stays open until the exit.
fn answer<T: Serialize>(pipe: OwnedFd, work: impl FnOnce() -> T) {
    // The logger's socket is about to be closed, and its number given to some file.
    log::set_max_level(log::LevelFilter::Off);
    let stop = signals::stop_fd().map(|fd| fd.as_raw_fd());
    close_all_but([pipe.as_raw_fd()].into_iter().chain(stop).collect());
    // Takes the numbers of standard input, output and error. An empty root has no /dev/null.
    for _ in 0..3 {
        let _ = memfd_create(c"null", MFdFlags::empty()).map(IntoRawFd::into_raw_fd);
    }
    let answer = serde_json::to_vec(&panic::catch(work))
        .or_else(|error| serde_json::to_vec(&Err::<(), _>(error.to_string())));
    let mut pipe = std::mem::ManuallyDrop::new(File::from(pipe));
    let _ = pipe.write_all(&answer.unwrap_or_default());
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
    use std::thread;

    use super::*;

    fn after(millis: u64) -> Instant {
        Instant::now() + Duration::from_millis(millis)
    }

    #[test]
    fn a_result_larger_than_a_pipe_comes_back() {
        let long = "é".repeat(100_000);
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
        // Its own pipe, and the listing.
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
    fn late_work_is_killed_and_does_not_count_as_hung() {
        let series = Series::default();
        for _ in 0..2 * MAX_HUNG_PER_MOUNT_TABLE {
            let late = series.call(after(5), || thread::sleep(Duration::from_secs(60)));
            assert_eq!(late.unwrap_err().kind(), io::ErrorKind::TimedOut);
            wait::readable([series.hung()[0].0.pipe.as_fd()], Some(after(30_000)));
        }
    }
}
