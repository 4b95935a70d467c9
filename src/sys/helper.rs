//! A subprocess that does the same job again and again, and is replaced when it is late.
//!
//! What holds for the work of [`subprocess::call`] holds for this job too.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};
use std::{fs, mem};

use nix::sys::prctl;
use nix::unistd::Pid;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::clock;
use super::subprocess::{self, Subprocess};

/// Processes that KILL has not ended yet. A remount may have helped, so it lifts the first limit.
const MAX_HUNG_PER_MOUNT_TABLE: usize = 8;
const MAX_HUNG: usize = 128;

pub struct Helper<T> {
    /// Takes a deadline.
    job: Box<dyn Fn(Instant) -> T>,
    /// Deadlines travel as the time since then.
    epoch: Instant,
    process: Option<Subprocess>,
    is_busy: bool,
    hung: Vec<(Pid, MountTable)>,
}

impl<T> Helper<T> {
    pub fn fd(&self) -> Option<BorrowedFd<'_>> {
        self.process.as_ref().map(AsFd::as_fd)
    }

    /// Gives up the job that is under way.
    pub fn cancel(&mut self) {
        if let Some(process) = self.process.take_if(|_| mem::take(&mut self.is_busy)) {
            self.hung.push((process.abandon(), MountTable::current()));
        }
    }

    /// Whether so many earlier processes hang in the kernel that there should be no more.
    pub fn is_at_limit(&mut self) -> bool {
        self.hung.retain(|(pid, _)| !subprocess::is_gone(*pid));
        if self.hung.len() < MAX_HUNG_PER_MOUNT_TABLE {
            return false;
        }
        let current = MountTable::current();
        let recent = self.hung.iter().filter(|(_, table)| *table == current);
        self.hung.len() >= MAX_HUNG || recent.count() >= MAX_HUNG_PER_MOUNT_TABLE
    }

    fn dismiss(&mut self) {
        if let Some(process) = self.process.take() {
            process.dismiss();
        }
    }
}

impl<T: Serialize + DeserializeOwned> Helper<T> {
    pub fn new(job: impl Fn(Instant) -> T + 'static) -> Self {
        Self {
            job: Box::new(job),
            epoch: Instant::now(),
            process: None,
            is_busy: false,
            hung: Vec::new(),
        }
    }

    /// Begins the job. [`Self::fd`] becomes readable when there is a result.
    pub fn start(&mut self, deadline: Instant) -> io::Result<()> {
        self.cancel();
        let order = (deadline.duration_since(self.epoch).as_nanos() as u64).to_ne_bytes();
        let send = |process: &Subprocess| (&process.channel).write_all(&order);
        // Somebody may have killed it while it was idle.
        if (self.process.as_ref()).is_none_or(|process| send(process).is_err()) {
            self.dismiss();
            let process = self.fork()?;
            send(self.process.insert(process))?;
        }
        self.is_busy = true;
        Ok(())
    }

    pub fn take_result(&mut self) -> Option<io::Result<T>> {
        let process = self.process.as_mut()?;
        let answer = process.take_answer()?;
        self.is_busy = false;
        match answer {
            Ok((_, cpu_time)) => clock::note_cpu_time(process.pid, cpu_time),
            // A panic may have left its memory in any state.
            Err(_) => self.dismiss(),
        }
        Some(answer.map(|(result, _)| result))
    }

    fn fork(&self) -> io::Result<Subprocess> {
        Subprocess::start(|mut channel| {
            // So that pidof and pkill do not take it for its parent.
            let _ = prctl::set_name(c"(probe)");
            let mut order = [0; 8];
            while channel.read_exact(&mut order).is_ok() {
                let deadline = self.epoch + Duration::from_nanos(u64::from_ne_bytes(order));
                subprocess::answer(channel, || ((self.job)(deadline), clock::own_cpu_time()));
            }
        })
    }
}

impl<T> Drop for Helper<T> {
    fn drop(&mut self) {
        self.cancel();
        self.dismiss();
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
