//! The words on the kernel command line by which a loader says what it did.

use std::path::Path;
use std::{fs, io};

use crate::sys::files;

/// This boot's try is counted on disk. The early-boot service looks for it too.
pub const TRY: &str = "health-checker.try";
/// The loader passed over an update, and booted the fallback.
pub const FALLBACK: &str = "health-checker.fallback";
/// With these the kernel, initramfs-tools and dracut reboot where they would otherwise wait.
const REBOOT_OPTIONS: &str = "panic=10 rd.shell=0 rd.emergency=reboot";

pub fn try_options(token: &str) -> String {
    format!("{TRY}={token} {REBOOT_OPTIONS}")
}

/// The value of a mark.
pub fn find<'a>(options: &'a str, mark: &str) -> Option<&'a str> {
    let value = |word: &'a str| word.trim_matches('"').strip_prefix(mark)?.strip_prefix('=');
    options.split_whitespace().find_map(value)
}

/// Gives an entry of the Boot Loader Specification the options of a try, or takes them away.
pub fn set_in_entry(path: &Path, token: Option<&str>) -> io::Result<()> {
    let text = with_try(&fs::read_to_string(path)?, token);
    files::edit(path, text.as_bytes())
}

/// They go first, so that the admin's own `panic=` or `rd.shell` overrides them.
fn with_try(entry: &str, token: Option<&str>) -> String {
    let mut words = token.map(try_options);
    let rewrite = |line: &str| {
        let value = line.trim_start().strip_prefix("options");
        let value = value
            .filter(|value| value.starts_with([' ', '\t']))
            .map(str::trim_start);
        let value = value.map(|value| value.strip_prefix('"').unwrap_or(value));
        match value
            .filter(|value| !value.is_empty())
            .and_then(|value| Some((value, words.take()?)))
        {
            Some((value, words)) => format!("{}{words} {value}", &line[..line.len() - value.len()]),
            None => line.to_owned(),
        }
    };
    strip(entry).split_inclusive('\n').map(rewrite).collect()
}

/// The text without our words. They belong to one boot, but kernel-install may copy them from
/// `/proc/cmdline` into a new entry.
pub fn strip(text: &str) -> String {
    let mut text = text.to_owned();
    loop {
        let words = match (find(&text, TRY), find(&text, FALLBACK)) {
            (Some(token), _) if text.contains(&try_options(token)) => try_options(token),
            (Some(token), _) => format!("{TRY}={token}"),
            (None, Some(token)) => format!("{FALLBACK}={token}"),
            (None, None) => return text,
        };
        text = text.replace(&format!("{words} "), "").replace(&words, "");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_comes_back_byte_for_byte() {
        for entry in [
            "title x\nlinux /k\noptions root=/dev/a panic=0\noptions quiet\n",
            "# options no\r\noptions\r\n options\t \"root=/dev/a panic=0\"\r\n",
            "options root=/dev/a panic=0",
        ] {
            let marked = with_try(entry, Some("t"));
            let words = "health-checker.try=t panic=10 rd.shell=0 rd.emergency=reboot root=/dev/a";
            assert!(marked.contains(words), "{marked}");
            assert_eq!(with_try(&marked, Some("t")), marked);
            assert_eq!(with_try(&marked, None), entry);
        }
    }

    #[test]
    fn only_our_own_words_are_stripped() {
        let copied = format!("{FALLBACK}=held {} ro panic=10", try_options("3-ab.1"));
        assert_eq!(strip(&copied), "ro panic=10");
    }
}
