//! A wrapper at work around an idle service, with us as its service manager.

use std::os::unix::net::UnixDatagram;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

use crate::measure;
use crate::rig::{self, Rig};

pub struct Contestant {
    pub name: String,
    pub command: Command,
}

impl Contestant {
    pub fn probe(rig: &Rig, kind: &str, line: &str) -> Self {
        let mut contestant = Self::new(
            rig,
            format!("sd-healthcheck, {kind} probe"),
            &["sd-healthcheck"],
        );
        contestant.command.env("SD_HEALTHCHECK_PROBE", line);
        contestant
    }

    /// `line` under our wrapper, and under each other build of it.
    pub fn probe_under_each(rig: &Rig, kind: &str, line: &str) -> Vec<Self> {
        let others = rig.earlier.iter().map(|binary| {
            let name = format!("{}, {kind} probe", binary.display());
            let mut other = Self::new(rig, name, &[binary.to_str().unwrap(), "sd-healthcheck"]);
            other.command.env("SD_HEALTHCHECK_PROBE", line);
            other
        });
        [Self::probe(rig, kind, line)]
            .into_iter()
            .chain(others)
            .collect()
    }

    pub fn shell(rig: &Rig, wrapper: &Path, kind: &str, script: &str) -> Self {
        let name = format!("{}, {kind}", rig::name(wrapper));
        let mut contestant = Self::new(rig, name, &[wrapper.to_str().unwrap()]);
        contestant.command.env("SD_HEALTHCHECK_CMD", script);
        contestant
    }

    /// `script` under our wrapper, and under each that was given.
    pub fn shell_under_each(rig: &Rig, kind: &str, script: &str) -> Vec<Self> {
        let wrappers = [rig.path("sd-healthcheck")]
            .into_iter()
            .chain(rig.wrappers.clone());
        wrappers
            .map(|wrapper| Self::shell(rig, &wrapper, kind, script))
            .collect()
    }

    pub fn new(rig: &Rig, name: String, wrapper: &[&str]) -> Self {
        let mut command = rig.command("sh");
        command
            .args(["-c", r#"WATCHDOG_PID=$$ exec "$@" sleep 999"#, "sh"])
            .args(wrapper);
        Self { name, command }
    }

    pub fn start(mut self, watchdog: Duration) -> Wrapped {
        let dir = TempDir::new().unwrap();
        let manager = UnixDatagram::bind(dir.path().join("notify")).unwrap();
        manager
            .set_read_timeout(Some(Duration::from_secs(20)))
            .unwrap();
        self.command.env("NOTIFY_SOCKET", dir.path().join("notify"));
        self.command
            .env("WATCHDOG_USEC", watchdog.as_micros().to_string());
        let child = self.command.stderr(Stdio::null()).spawn().unwrap();
        Wrapped {
            name: self.name,
            child,
            manager,
            _dir: dir,
        }
    }
}

pub struct Wrapped {
    pub name: String,
    child: Child,
    manager: UnixDatagram,
    _dir: TempDir,
}

impl Wrapped {
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Waits for a message with this text. Returns how many others came first.
    pub fn hear(&self, wanted: &str) -> usize {
        let mut datagram = [0; 4096];
        let mut next = || match self.manager.recv(&mut datagram) {
            Ok(length) => String::from_utf8_lossy(&datagram[..length]).contains(wanted),
            Err(error) => panic!("{}: no {wanted}: {error}", self.name),
        };
        (0..1000).find(|_| next()).expect("the check keeps failing")
    }

    pub fn ask_to_stop(&self) {
        kill(Pid::from_raw(self.pid() as i32), Signal::SIGTERM).unwrap();
    }

    /// Returns the CPU time of its whole life, with its children's.
    pub fn stop(mut self) -> f64 {
        self.ask_to_stop();
        measure::cpu_of_reaped(|| drop(self.child.wait()))
    }
}
