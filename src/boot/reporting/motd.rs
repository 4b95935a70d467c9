//! The login message, which pam_motd shows.

use std::path::Path;

use crate::boot::records::directory;
use crate::boot::records::report::HeldBack;
use crate::sys::files;
use crate::text;

const FILE: &str = "/run/motd.d/health-checker";

/// With nothing to say, there is no message.
pub fn write(mut story: Vec<String>, held_back: Option<&HeldBack>) {
    story.extend(held_back.into_iter().flat_map(HeldBack::notice));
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
        directory::publish(Path::new(FILE), &message);
    }
}
