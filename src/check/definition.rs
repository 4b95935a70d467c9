//! A check as the admin describes it: a shell command, or probes that must all pass.

use std::ffi::OsStr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::probe::{Probe, unit};
use super::{Check, Command, Examine, Outcome, Task};
use crate::config::{Section, Setting};

#[derive(Clone)]
pub struct Definition {
    test: Test,
    /// The lines that it was read from, if it comes from a file. They may hold secrets.
    pub lines: Vec<Setting>,
}

#[derive(Clone)]
enum Test {
    Command(Command),
    Probes(Arc<[Probe]>),
}

impl Definition {
    pub fn command(script: impl AsRef<OsStr>) -> Self {
        Self {
            test: Test::Command(Command::shell(script)),
            lines: Vec::new(),
        }
    }

    pub fn probe(probe: Probe) -> Self {
        Self {
            test: Test::Probes(Arc::new([probe])),
            lines: Vec::new(),
        }
    }

    /// Takes `Probe=` and `Command=`. `None` if there is neither, or if one has a mistake, which
    /// the section then holds.
    pub fn from_section(section: &mut Section) -> Option<Self> {
        section.keep_later_of("Probe", "Command");
        let (probes, commands) = (section.take_all("Probe"), section.take_all("Command"));
        if let Some(line) = commands.iter().find(|line| line.text.starts_with('#')) {
            let problem = "Command=: a comment would always pass; put the # before the key";
            section.reject(&line.origin, problem);
            return None;
        }
        if !commands.is_empty() {
            return Some(Self {
                test: Test::Command(Command::shell(script(&commands))),
                lines: commands,
            });
        }
        let parsed: Vec<_> = (probes.iter())
            .filter_map(|line| section.parse("Probe", line, Probe::parse))
            .collect();
        (!probes.is_empty() && parsed.len() == probes.len()).then(|| Self {
            test: Test::Probes(parsed.into()),
            lines: probes,
        })
    }

    /// What a [`super::Runner`] takes.
    pub fn check(&self) -> Check {
        self.check_with_uptime(Duration::ZERO)
    }

    /// The same, where a `unit:` must also have stayed up for that long.
    pub fn check_with_uptime(&self, uptime: Duration) -> Check {
        match &self.test {
            Test::Command(command) => Check::Command(command.clone()),
            Test::Probes(probes) => Check::BuiltIn(Arc::new(AllOf {
                probes: Arc::clone(probes),
                uptime,
            })),
        }
    }

    /// None for a command.
    pub fn probes(&self) -> &[Probe] {
        match &self.test {
            Test::Command(_) => &[],
            Test::Probes(probes) => probes,
        }
    }

    /// The time that one attempt needs: each probe's `--timeout`, or else `default`, added up.
    /// `None` for a command.
    pub fn attempt_timeout(&self, default: Duration) -> Option<Duration> {
        (self.probes().iter())
            .map(|probe| probe.timeout.unwrap_or(default))
            .reduce(|sum, timeout| (sum + timeout).min(crate::duration::FOREVER))
    }

    /// The longest `--wait` of its probes.
    pub fn wait(&self) -> Option<Duration> {
        self.probes().iter().filter_map(|probe| probe.wait).max()
    }
}

/// Several commands must all pass. Each gets a subshell, so that its `exit` ends no other, and a
/// line break, which ends its comment.
pub fn script(commands: &[Setting]) -> String {
    match commands {
        [only] => only.text.clone(),
        _ => {
            let subshells = commands.iter().map(|line| format!("( {}\n)", line.text));
            subshells.collect::<Vec<_>>().join(" && ")
        }
    }
}

/// Tried in order, up to the first that fails.
struct AllOf {
    probes: Arc<[Probe]>,
    uptime: Duration,
}

impl AllOf {
    async fn attempt(&self, deadline: Instant) -> Outcome {
        let examine = async |probe: &Probe, deadline| match probe.unit() {
            Some(name) => unit::examine(name, self.uptime, deadline),
            None => probe.attempt(deadline).await,
        };
        if let [only] = &self.probes[..] {
            return examine(only, deadline).await;
        }
        for (number, probe) in (1..).zip(self.probes.iter()) {
            let own = probe.timeout.map(|timeout| Instant::now() + timeout);
            (examine(probe, own.map_or(deadline, |own| own.min(deadline))).await)
                .map_err(|failure| failure.within(format_args!("probe {number}")))?;
        }
        Ok(())
    }
}

impl Examine for AllOf {
    fn examine(&self, deadline: Instant) -> Outcome {
        Task::new(self.attempt(deadline)).finish(deadline)
    }

    fn task(self: Arc<Self>, deadline: Instant) -> Option<Task<'static>> {
        let can_block = self.probes.iter().any(Probe::can_block);
        (!can_block).then(|| Task::new(async move { self.attempt(deadline).await }))
    }
}
