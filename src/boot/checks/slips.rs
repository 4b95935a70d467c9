//! Telling a slip in how a check was written from a fault of the machine. A slip gives no verdict.

use std::time::Instant;

use super::{Item, Origin, PROBE_TIMEOUT, plugins};
use crate::boot::config::{Definition, Test};
use crate::check::{Command, Failure, probe};
use crate::sys::process::Exit;

const SYNTAX_ERROR: Failure = Failure::Ended(Exit::Code(2));

impl Item {
    /// A slip that no retry can mend.
    pub(super) fn lasting_slip(&self, failure: &Failure) -> Option<String> {
        match &self.origin {
            Origin::Plugin(path) => plugins::slip(path),
            Origin::Declared(Some(Definition {
                test: Test::Command,
                text,
                origin,
            })) if *failure == SYNTAX_ERROR => {
                let parsed =
                    Command::new("/bin/sh", ["-n", "-c", text]).run(Instant::now() + PROBE_TIMEOUT);
                (parsed.outcome == Err(SYNTAX_ERROR))
                    .then(|| format!("{origin}: Command= is not valid shell"))
            }
            Origin::Stock | Origin::Declared(_) => None,
        }
    }

    /// A command or unit that is missing was mistyped, unless this very check has once found it.
    pub(super) fn typo(&self, failure: &Failure) -> Option<String> {
        let Origin::Declared(Some(Definition { origin, .. })) = &self.origin else {
            return None;
        };
        let is_missing = matches!(failure, Failure::Ended(Exit::Code(126 | 127)))
            || matches!(failure, Failure::Unhealthy(reason) if reason == probe::NO_SUCH_UNIT);
        (is_missing && !self.has_passed_before).then(|| {
            format!("{origin}: {failure}, and the check has never passed at boot; is it mistyped?")
        })
    }

    /// Tells one definition of a declared check from the next. It is stored where anybody can read
    /// it, and a command may hold a secret, so it keeps a mere 16 bits of an FNV-1a hash.
    pub fn fingerprint(&self) -> Option<String> {
        let Origin::Declared(Some(Definition { text, .. })) = &self.origin else {
            return None;
        };
        let hash = text.bytes().fold(0x811c_9dc5_u32, |hash, byte| {
            (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193)
        });
        Some(format!(
            "{}:{:04x}",
            self.name,
            (hash >> 16) ^ (hash & 0xffff)
        ))
    }
}
