//! Why we are running, and so what we may do.

use std::path::{Path, PathBuf};

use crate::boot::config::Boot;
use crate::boot::platform::system::{self, Manager};
use crate::boot::records::state::RUNTIME_DIRECTORY;
use crate::boot::recovery::{Policy, Spared};
use crate::sys::files::{self, PUBLIC};
use crate::sys::signals;

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    DryRun,
    ByHand,
    Boot,
    Recover,
}

impl Mode {
    /// Whether the verdict counts as the boot's.
    pub fn judges_boot(self) -> bool {
        matches!(self, Self::Boot | Self::Recover)
    }
}

pub struct Invocation {
    pub mode: Mode,
    /// The unit's first run since the kernel, or a soft-reboot, started userspace.
    pub is_first_run: bool,
    pub in_container: bool,
    /// Known from the start if an earlier run left its mark; otherwise see [`Self::look_closer`].
    pub soft_reboots: Option<u32>,
}

impl Invocation {
    /// Under `--boot` this leaves a mark in `/run`, which a soft-reboot keeps. So the mark says
    /// after how many of them it was made.
    pub fn begin(mode: Mode) -> Self {
        let mark = runtime_file("started");
        let marked = files::read_text(&mark)
            .ok()
            .map(|text| text.trim().parse().unwrap_or(u32::MAX));
        let soft_reboots = marked
            .filter(|_| mode != Mode::ByHand)
            .map(|_| system::soft_reboots());
        let is_first_run = mode == Mode::Boot && (marked.is_none() || soft_reboots > marked);
        if is_first_run {
            let _ = files::remove(&runtime_file("last-resort"));
            let _ = files::replace(
                &mark,
                soft_reboots.unwrap_or(0).to_string().as_bytes(),
                PUBLIC,
            );
        }
        Self {
            mode,
            is_first_run,
            in_container: system::is_container(),
            soft_reboots,
        }
    }

    /// Asks systemd what a healthy boot has no need to know.
    pub fn look_closer(&mut self) {
        if self.soft_reboots.is_none() && system::has_systemd() {
            self.soft_reboots = Some(system::soft_reboots());
        }
    }

    pub fn may_act(&self) -> bool {
        let allowed = match self.mode {
            Mode::DryRun | Mode::ByHand => false,
            Mode::Boot => self.is_first_run && system::manager() == Manager::Starting,
            Mode::Recover => system::manager() != Manager::Stopping,
        };
        allowed && !signals::told_to_stop()
    }

    /// Returns `false` if the last resort has already run in this boot.
    pub fn claim_last_resort(&self) -> bool {
        let mark = runtime_file("last-resort");
        let is_first = !mark.exists();
        let _ = files::replace(&mark, b"", PUBLIC);
        is_first
    }

    pub fn policy(&self, settings: &Boot) -> Policy {
        let vetoes = [
            (self.in_container, Spared::Container),
            (system::reboots_are_disabled(), Spared::Disabled),
            (settings.has_mistake, Spared::BadSettings),
        ];
        Policy {
            max_reboots: settings.max_reboots,
            last_resort: settings.last_resort,
            veto: vetoes
                .into_iter()
                .find_map(|(applies, why)| applies.then_some(why)),
        }
    }
}

fn runtime_file(name: &str) -> PathBuf {
    Path::new(RUNTIME_DIRECTORY).join(name)
}
