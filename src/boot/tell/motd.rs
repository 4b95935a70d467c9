//! The login message, which pam_motd shows.

use std::path::Path;

use crate::sys::files::{self, PUBLIC};
use crate::text;

const FILE: &str = "/run/motd.d/health-checker";

/// With no story to tell, there is no message.
pub fn write(story: &[String]) {
    let lines: Vec<_> = story
        .iter()
        .map(|line| text::one_line(line, 1000))
        .collect();
    let lines = lines.join("\n  ");
    let message =
        format!("\nhealth-checker:\n  {lines}\n  For more, run: health-checker status\n\n");
    let path = Path::new(FILE);
    let result = if story.is_empty() {
        files::remove(path)
    } else {
        files::replace(path, message.as_bytes(), PUBLIC)
    };
    if let Err(error) = result {
        log::warn!("Cannot update {FILE}: {}", text::os_error(&error));
    }
}
