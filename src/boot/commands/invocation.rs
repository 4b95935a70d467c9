//! Why we are running, and so what we may do.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use nix::fcntl::Flock;
use serde::{Deserialize, Serialize};

use crate::boot::config::{Boot, greenboot};
use crate::boot::model::{ChosenBy, Mode, System};
use crate::boot::platform::system::{self, Manager};
use crate::boot::records::directory::{self, RUNTIME_DIRECTORY};
use crate::boot::recovery::{Policy, Spared};
use crate::stored;
use crate::sys::files::{self, PUBLIC};
use crate::sys::{signals, wait};

// Files in the runtime directory.
const STARTED: &str = "started";
const BOOTED: &str = "booted.json";
const LAST_RESORT: &str = "last-resort";

/// Long enough for a run by hand to write its report.
const LOCK_TIMEOUT: Duration = Duration::from_secs(2);
/// The boot has no other chance of a verdict.
const FIRST_RUNS_LOCK_TIMEOUT: Duration = Duration::from_secs(3600);

/// What the first run of this boot found to be running.
#[derive(Deserialize, Serialize)]
pub struct Booted {
    #[serde(flatten)]
    pub system: System,
    pub chosen_by: Option<ChosenBy>,
}

pub struct Invocation {
    /// `None` for the commands that run no checks.
    pub mode: Option<Mode>,
    /// The unit's first run since the kernel, or a soft-reboot, started userspace.
    pub is_first_run: bool,
    /// Known from the start only if there was an earlier run; see [`Self::count_soft_reboots`].
    pub soft_reboots: Option<u32>,
    lock: Option<io::Result<Flock<File>>>,
}

impl Invocation {
    pub fn for_reading() -> Self {
        Self {
            mode: None,
            is_first_run: false,
            soft_reboots: None,
            lock: None,
        }
    }

    pub fn for_changes() -> Self {
        Self {
            lock: Some(lock_within(LOCK_TIMEOUT)),
            ..Self::for_reading()
        }
    }

    /// `None` if another run is judging this boot.
    ///
    /// The unit leaves a mark in `/run`, which a soft-reboot keeps. So the mark says after how
    /// many of them it was made.
    pub fn for_checks(mode: Mode) -> Option<Self> {
        let started = files::read_text(runtime_file(STARTED)).ok();
        let started = started.map(|text| text.trim().parse().unwrap_or(u32::MAX));
        let mut invocation = Self {
            mode: Some(mode),
            ..Self::for_reading()
        };
        if mode == Mode::DryRun || (mode.judges_boot() && started.is_some()) {
            invocation.count_soft_reboots();
        }
        let soft_reboots = invocation.soft_reboots;
        invocation.is_first_run =
            mode == Mode::Boot && (started.is_none() || soft_reboots > started);
        if invocation.is_first_run {
            let _ = [BOOTED, LAST_RESORT].map(|name| files::remove(&runtime_file(name)));
            let _ = files::replace(
                &runtime_file(STARTED),
                soft_reboots.unwrap_or(0).to_string().as_bytes(),
                PUBLIC,
            );
        }
        let timeout = if invocation.is_first_run {
            FIRST_RUNS_LOCK_TIMEOUT
        } else {
            LOCK_TIMEOUT
        };
        invocation.lock = mode.judges_boot().then(|| lock_within(timeout));
        Some(invocation).filter(|invocation| !invocation.is_locked_out())
    }

    pub fn judges_boot(&self) -> bool {
        self.mode.is_some_and(Mode::judges_boot)
    }

    pub fn is_locked_out(&self) -> bool {
        self.lock.as_ref().is_some_and(is_held_by_another)
    }

    /// Asks systemd what a healthy boot has no need to know.
    pub fn count_soft_reboots(&mut self) {
        if self.soft_reboots.is_none() && system::has_systemd() {
            self.soft_reboots = Some(system::soft_reboots());
        }
    }

    pub fn booted(&self) -> Option<Booted> {
        stored::read(&runtime_file(BOOTED)).ok()?
    }

    pub fn note_booted(&self, booted: &Booted) {
        let _ = stored::write(&runtime_file(BOOTED), booted, PUBLIC);
    }

    pub fn may_act(&self) -> bool {
        let allowed = match self.mode {
            Some(Mode::Boot) => self.is_first_run && system::manager() == Manager::Starting,
            Some(Mode::Recover) => system::manager() != Manager::Stopping,
            _ => false,
        };
        allowed && !signals::told_to_stop()
    }

    /// Returns `false` if the last resort has already run in this boot.
    pub fn claim_last_resort(&self) -> bool {
        let mark = runtime_file(LAST_RESORT);
        let is_first = !mark.exists();
        let _ = files::replace(&mark, b"", PUBLIC);
        is_first
    }

    pub fn policy(&self, settings: &Boot) -> Policy {
        let on_command_line = |word: String| match word.as_str() {
            "health-checker-reboot=disabled" => Spared::Disabled.into(),
            _ => Spared::Disabled.with(format!(
                "{word} on the kernel command line is neither enabled nor disabled"
            )),
        };
        let vetoes = [
            system::is_container().then(|| Spared::Container.into()),
            system::word_against_reboots().map(on_command_line),
            settings.has_mistake.then(|| Spared::BadSettings.into()),
            greenboot::is_enabled()
                .then(|| Spared::Disabled.with("greenboot is enabled, and recovery is left to it")),
        ];
        Policy {
            max_reboots: settings.max_reboots,
            tries: settings.tries,
            last_resort: settings.last_resort,
            veto_is_for_this_boot: matches!(vetoes, [None, Some(_), None, None]),
            veto: vetoes.into_iter().flatten().next(),
            unit_is_enabled: system::is_enabled(system::UNIT),
        }
    }
}

fn lock_within(timeout: Duration) -> io::Result<Flock<File>> {
    let deadline = Instant::now() + timeout;
    loop {
        let lock = directory::lock();
        if !is_held_by_another(&lock) || Instant::now() >= deadline || signals::told_to_stop() {
            return lock;
        }
        wait::until(Instant::now() + Duration::from_millis(50));
    }
}

fn is_held_by_another(lock: &io::Result<Flock<File>>) -> bool {
    lock.as_ref()
        .is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
}

fn runtime_file(name: &str) -> PathBuf {
    Path::new(RUNTIME_DIRECTORY).join(name)
}
