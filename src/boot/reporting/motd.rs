//! The login message, which pam_motd shows.

use std::path::Path;

use crate::boot::records::state;
use crate::sys::files;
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
    if story.is_empty() {
        let _ = files::remove(Path::new(FILE));
    } else {
        state::publish(Path::new(FILE), &message);
    }
}
