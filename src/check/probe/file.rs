//! `file:PATH`.

use std::path::Path;
use std::time::Duration;

use super::{Failure, Outcome, unhealthy};
use crate::duration;

pub fn examine(path: &Path, max_age: Option<Duration>) -> Outcome {
    let changed = (path.metadata().and_then(|facts| facts.modified()))
        .map_err(|error| Failure::doing("cannot find the file", error))?;
    let Some(max_age) = max_age else {
        return Ok(());
    };
    // A file server's clock may be a little ahead. A date far ahead would pass for ever.
    let (age, complaint) = match changed.elapsed() {
        Ok(age) => (age, "has not changed in the last"),
        Err(ahead) => (ahead.duration(), "is dated in the future, by more than"),
    };
    if age > max_age {
        let max_age = duration::format(max_age);
        return Err(unhealthy(format!("the file {complaint} {max_age}")));
    }
    Ok(())
}
