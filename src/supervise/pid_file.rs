//! `PIDFile=`, which a wrapped unit cannot have.
//!
//! After `ExecStartPost=` and `ExecReload=`, systemd reads that file and makes the service its main
//! process in our place. It then drops our messages, and the watchdog kills a healthy service.

use std::env;
use std::process::{Command, Stdio};

use crate::sys::service::Owner;

pub fn refuse_if_harmful() -> Result<(), String> {
    // systemd sets this variable for the setting, but so may the unit's own Environment=.
    if env::var_os("PIDFILE").is_none() || is_harmless() == Some(true) {
        return Ok(());
    }
    Err("the unit has PIDFile= ($PIDFILE is set), so systemd would stop listening to the wrapper \
         and kill the service; add an empty PIDFile= line, or use health-watch in place of the wrapper"
        .to_owned())
}

fn is_harmless() -> Option<bool> {
    let owner = Owner::of("self")?;
    // Not `check::systemctl`: its first run fixes the environment of all later checks.
    let shown = Command::new("systemctl")
        .args(owner.user.map(|_| "--user"))
        .args([
            "show",
            "--property=MainPID,PIDFile,ExecStartPost,ExecReload",
            "--",
            &owner.unit,
        ])
        .env_remove("NOTIFY_SOCKET")
        .stdin(Stdio::null())
        .output()
        .ok()?;
    let shown = String::from_utf8_lossy(&shown.stdout);
    let has =
        |key| (shown.lines()).any(|line| line.strip_prefix(key).is_some_and(|it| !it.is_empty()));
    has("MainPID=").then(|| !(has("PIDFile=") && (has("ExecStartPost=") || has("ExecReload="))))
}
