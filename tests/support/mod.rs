//! Shared by the test suites. Each of them uses a part.
#![allow(dead_code)]

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, fs, io, thread};

pub const BINARY: &str = env!("CARGO_BIN_EXE_healthbox");

/// The binary, called as if through the applet's link.
pub fn applet(name: &str) -> Command {
    let mut command = Command::new(BINARY);
    command.arg0(name);
    command
}

/// Whether a test can run. If not it says so, and in CI it fails.
#[must_use]
pub fn require(available: bool, what: &str) -> bool {
    if !available {
        assert!(env::var_os("CI").is_none(), "this test needs {what}");
        let test = thread::current().name().unwrap_or("a test").to_owned();
        // Not eprintln!, which the harness would swallow.
        let _ = writeln!(io::stderr(), "SKIPPED {test}: needs {what}");
    }
    available
}

pub fn is_root() -> bool {
    nix::unistd::geteuid().is_root()
}

pub fn has_program(name: &str) -> bool {
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).any(|dir| dir.join(name).is_file())
}

/// Waits for something that should happen soon, with room for a loaded machine.
#[track_caller]
pub fn eventually(what: &str, mut happened: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(30);
    while !happened() {
        assert!(Instant::now() < deadline, "waited in vain until {what}");
        thread::sleep(Duration::from_millis(10));
    }
}

pub fn write_file(path: &Path, contents: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, contents).unwrap();
}

/// Writes a program. Another process does the writing: a descriptor of ours could be open in
/// some other test's fork just then, and running the file would fail with "Text file busy".
pub fn write_program(path: &Path, contents: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    let mut write = Command::new("/bin/sh");
    write
        .args(["-c", r#"printf %s "$1" > "$0""#])
        .arg(path)
        .arg(contents);
    assert!(write.status().unwrap().success());
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
