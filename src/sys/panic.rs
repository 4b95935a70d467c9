//! Surviving a panic, in our own code or in a library.

use std::backtrace::{Backtrace, BacktraceStatus};
use std::cell::{Cell, RefCell};
use std::panic::{self, AssertUnwindSafe, PanicHookInfo};
use std::path::{Path, PathBuf};
use std::sync::Once;

use serde::{Deserialize, Serialize};

thread_local! {
    static IS_CATCHING: Cell<bool> = const { Cell::new(false) };
    static CAUGHT: RefCell<Panic> = RefCell::default();
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Panic {
    location: String,
    /// Only under `RUST_BACKTRACE=1`, as the message may quote a secret.
    message_and_backtrace: String,
}

/// Runs `work`. If it panics, the error says where.
pub fn catch<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    catch_quietly(work).map_err(Panic::log)
}

pub(super) fn catch_quietly<T>(work: impl FnOnce() -> T) -> Result<T, Panic> {
    install_hook();
    let was_catching = IS_CATCHING.replace(true);
    let result = panic::catch_unwind(AssertUnwindSafe(work));
    IS_CATCHING.set(was_catching);
    result.map_err(|_| CAUGHT.take())
}

/// The standard hook would block on a standard error that nobody reads.
pub(super) fn install_hook() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let standard = panic::take_hook();
        panic::set_hook(Box::new(move |info| match IS_CATCHING.get() {
            true => CAUGHT.set(Panic::new(info)),
            false => standard(info),
        }));
    });
}

impl Panic {
    fn new(info: &PanicHookInfo) -> Self {
        let location = (info.location()).map(|at| format!("{}:{}", in_crate(at.file()), at.line()));
        let backtrace = Backtrace::capture();
        Self {
            location: location.unwrap_or_default(),
            message_and_backtrace: match backtrace.status() {
                BacktraceStatus::Captured => format!("{info}\n{backtrace}"),
                _ => String::new(),
            },
        }
    }

    /// Returns a reason that anybody may read.
    pub(super) fn log(self) -> String {
        for line in self.message_and_backtrace.lines() {
            log::error!("{line}");
        }
        format!("a bug made it panic at {}", self.location)
    }
}

/// A library's path, less the place where it was built: `h2-0.4.8/src/client.rs`.
fn in_crate(file: &str) -> String {
    let parts: Vec<_> = Path::new(file).iter().collect();
    let source = parts.iter().rposition(|part| *part == "src");
    let tail: PathBuf = parts[source.unwrap_or(0).saturating_sub(1)..]
        .iter()
        .collect();
    tail.display().to_string()
}
