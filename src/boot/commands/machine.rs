//! The real loader and the real state directory, as recovery sees them.

use std::time::{Duration, Instant};

use super::invocation::{Booted, Invocation};
use crate::boot::backend::{Backend, Surveyor};
use crate::boot::model::{Mode, Step};
use crate::boot::platform::system::{self, Manager};
use crate::boot::records::directory::StateDirectory;
use crate::boot::records::state::State;
use crate::boot::recovery::{self, Backend as _, Memory, Stored};
use crate::sys::subprocess;
use crate::text;

/// Longer than any tool that a step runs may take.
const STEP_TIMEOUT: Duration = Duration::from_secs(300);

pub struct Machine {
    pub invocation: Invocation,
    pub directory: StateDirectory,
    /// As it was loaded.
    pub state: State,
    /// As of the latest survey.
    pub backend: Option<Backend>,
    surveyor: Surveyor,
}

impl Machine {
    pub fn open(invocation: Invocation) -> Self {
        let (directory, state) = StateDirectory::open();
        let earlier_run = state
            .loader_run
            .as_ref()
            .filter(|run| run.boot_id != system::boot_id());
        let mut surveyor = Surveyor::default();
        surveyor.earlier_loader_start = earlier_run.map(|run| run.start_time.clone());
        surveyor.booted = invocation.booted().map(|booted| booted.system);
        Self {
            invocation,
            directory,
            state,
            backend: None,
            surveyor,
        }
    }
}

impl recovery::Machine for Machine {
    fn survey(&mut self) -> Box<dyn recovery::Backend> {
        self.surveyor.soft_rebooted = self.invocation.soft_reboots > Some(0);
        let mut backend = self.surveyor.survey();
        // The other commands are about the next boot, for which the files count as they are now.
        if self.invocation.judges_boot() {
            backend.booted.clone_from(&self.surveyor.booted);
            // During start-up the clock may still be wrong, and an update is unlikely.
            if backend.booted.is_none()
                && backend.has_recent_files
                && system::manager() != Manager::Starting
            {
                backend.unknown =
                    Some("the kernel or initrd has been replaced since the boot".to_owned());
            }
            if backend.booted.is_none() && backend.unknown.is_none() {
                let boot = backend.situation();
                self.surveyor.booted = Some(boot.booted.clone());
                self.invocation.note_booted(&Booted {
                    system: boot.booted,
                    chosen_by: Some(boot.chosen_by),
                });
            }
        } else if self.invocation.mode == Some(Mode::DryRun) {
            backend.chosen_by = self.invocation.booted().and_then(|booted| booted.chosen_by);
        }
        Box::new(self.backend.insert(backend).clone())
    }

    fn perform(&mut self, step: &dyn Step) -> bool {
        let result = subprocess::perform(Instant::now() + STEP_TIMEOUT, || step.perform());
        match &result {
            Ok(()) if step.is_routine() => {}
            Ok(()) => log::info!("Done: {step}"),
            Err(error) => log::error!("Cannot {step}: {}", text::os_error(error)),
        }
        result.is_ok()
    }

    fn load(&mut self) -> Stored {
        Stored {
            memory: self.state.memory.clone(),
            is_writable: self.directory.is_reliable(),
            last_pass: self.state.boots.last_pass().to_owned(),
        }
    }

    fn save(&mut self, memory: &Memory) -> bool {
        self.state.memory.clone_from(memory);
        !self.invocation.is_locked_out() && self.directory.save(&self.state)
    }
}
