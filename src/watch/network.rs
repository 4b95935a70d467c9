//! The network namespace that a service listens in.

use std::fs::{self, File};
use std::time::{Duration, Instant};
use std::{io, thread};

use nix::sched::{CloneFlags, setns};

use super::scope::MANAGER_TIMEOUT;
use crate::check::systemctl::Properties;
use crate::{config, text};

/// What [`Network::join`] reads.
pub const PROPERTIES: &str = "MainPID,PrivateNetwork,NetworkNamespacePath,TriggeredBy";

/// Our own namespace and the service's, if they differ.
pub struct Network(Option<[File; 2]>);

impl Network {
    /// Moves this thread, and the checks that it starts, into the service's namespace.
    ///
    /// `JoinsNamespaceOf=` would need a drop-in for each watch, and cut the hooks off as well.
    pub fn join(unit: &Properties) -> Result<Self, String> {
        let is_private =
            unit.get("PrivateNetwork") == "yes" || !unit.get("NetworkNamespacePath").is_empty();
        // systemd opens a socket unit's ports on the outside.
        let has_socket = (unit.get("TriggeredBy").split(' ')).any(|it| it.ends_with(".socket"));
        if !is_private || has_socket || unit.get("MainPID") == "0" {
            return Ok(Self(None));
        }
        let join = || {
            let ours = File::open("/proc/thread-self/ns/net")?;
            let main = unit.get("MainPID");
            await_exec(main);
            let its = File::open(format!("/proc/{main}/ns/net"))?;
            enter(&its).map(|()| [ours, its])
        };
        match join() {
            Ok(namespaces) => Ok(Self(Some(namespaces))),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                log::warn!(
                    "Only root can enter the service's private network, so checks run outside it"
                );
                Ok(Self(None))
            }
            Err(error) => Err(cannot_enter(error)),
        }
    }

    /// Does some work in our own namespace.
    pub fn outside<T>(&self, work: impl FnOnce() -> T) -> Result<T, String> {
        let Some([ours, its]) = &self.0 else {
            return Ok(work());
        };
        enter(ours).map_err(cannot_enter)?;
        let result = work();
        enter(its).map_err(cannot_enter)?;
        Ok(result)
    }
}

/// A `Type=simple` service counts as active before systemd has built its sandbox.
fn await_exec(pid: &str) {
    let is_being_set_up = || {
        let program = fs::read_link(format!("/proc/{pid}/exe")).unwrap_or_default();
        let name = config::file_name(&program);
        ["systemd", "systemd-executor"].contains(&name.trim_end_matches(" (deleted)"))
    };
    // A user's manager is systemd for good.
    let deadline = Instant::now() + MANAGER_TIMEOUT;
    while is_being_set_up() && Instant::now() < deadline {
        thread::sleep(Duration::from_millis(10));
    }
}

fn enter(namespace: &File) -> io::Result<()> {
    Ok(setns(namespace, CloneFlags::CLONE_NEWNET)?)
}

fn cannot_enter(error: io::Error) -> String {
    format!(
        "cannot enter the service's private network: {}",
        text::os_error(&error)
    )
}
