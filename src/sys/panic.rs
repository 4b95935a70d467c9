//! Surviving a panic, in our own code or in a library.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};
use std::sync::Once;

thread_local! {
    static LOCATION: Cell<Option<String>> = const { Cell::new(None) };
}

/// Runs `work`. If it panics, the error says where. The message, which may quote a secret, goes
/// only to standard error, with the backtrace.
pub fn catch<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    record_locations();
    panic::catch_unwind(AssertUnwindSafe(work)).map_err(|_| {
        let location = LOCATION.take().unwrap_or_default();
        format!("a bug made it panic at {location}")
    })
}

pub(super) fn record_locations() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            let location = panic.location();
            LOCATION.set(location.map(|at| format!("{}:{}", from_crate(at.file()), at.line())));
            report(panic);
        }));
    });
}

/// A library's path, less the place where it was built: `h2-0.4.8/src/client.rs`.
fn from_crate(file: &str) -> String {
    let parts: Vec<_> = Path::new(file).iter().collect();
    let source = parts.iter().rposition(|part| *part == "src");
    let tail: PathBuf = parts[source.unwrap_or(0).saturating_sub(1)..]
        .iter()
        .collect();
    tail.display().to_string()
}
