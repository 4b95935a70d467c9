//! A scripted service for tests. `puppet.c` lists its steps.
#![allow(dead_code)]

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

/// The check that agrees with the steps `ready` and `sick`.
pub const CHECK: &str = "test -e healthy";

/// The program, compiled on first use.
pub fn path() -> &'static Path {
    static BUILT: LazyLock<PathBuf> = LazyLock::new(|| compile("puppet/puppet.c", &[]));
    &BUILT
}

/// Compiles a C file under `tests/`.
pub fn compile(source: &str, flags: &[&str]) -> PathBuf {
    let source = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests")
        .join(source);
    let built = Path::new(env!("CARGO_TARGET_TMPDIR")).join(source.file_stem().unwrap());
    // Another test may be running the old file, or compiling it too.
    let fresh = built.with_extension(format!(
        "{}-{:?}",
        std::process::id(),
        std::thread::current().id()
    ));
    let status = Command::new("cc")
        .arg(&source)
        .args(flags)
        .arg("-o")
        .arg(&fresh)
        .status();
    assert!(status.expect("cc runs").success(), "{source:?} compiles");
    std::fs::rename(fresh, &built).unwrap();
    built
}

/// Copies the puppet and the wrapper, as the build directory may be closed to other users.
pub fn install_with_wrapper(dir: &Path) {
    for (from, name) in [
        (path(), "puppet"),
        (Path::new(crate::support::BINARY), "sd-healthcheck"),
    ] {
        // By another process, for the reason that `support::write_program` gives.
        assert!(
            Command::new("install")
                .arg(from)
                .arg(dir.join(name))
                .status()
                .unwrap()
                .success()
        );
    }
}
