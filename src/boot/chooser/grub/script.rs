//! The GRUB script that counts an update's tries, and boots the fallback after the last.
//!
//! It runs after the distribution's menu, and adds copies of two of its entries. The originals
//! stay as they are, so a choice at the menu spends no try and never reboots by itself.

use std::fmt::Write;

use serde::{Deserialize, Serialize};

use super::files::SCRIPT;
use crate::boot::chooser::marks;

/// The variable in which GRUB counts, as `TOKEN.TRIES-DONE`. Only GRUB writes it.
const COUNTER: &str = "health_checker_try";
const TRY_ID: &str = "health-checker-try";
const FALLBACK_ID: &str = "health-checker-fallback";

const LINUX: [&str; 3] = ["linux", "linuxefi", "linux16"];
const INITRD: [&str; 3] = ["initrd", "initrdefi", "initrd16"];
const SAVE_DEFAULT: &str = "savedefault";

/// A menu entry, as GRUB runs it.
#[derive(Clone, Debug, Default, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub struct Commands {
    pub title: String,
    /// Who may boot it where GRUB has a password: `--unrestricted`, `--users NAMES` or nothing.
    pub access: String,
    pub lines: Vec<String>,
}

/// An entry that has yet to pass.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct Trial {
    /// Names the count: a new token has all its tries. Letters, digits and dashes.
    pub token: String,
    pub tries: u32,
    pub entry: Commands,
}

/// The conditions under which our copies of entries stand in for the default.
pub(super) struct Guard<'a> {
    /// What `default` is set to, unless the admin has changed it.
    pub default_value: &'a str,
    /// The files that the copies were made from. Once one has changed, they are stale.
    pub sources: &'a [String],
    /// What boots then, if not the default.
    pub stale_default: Option<&'a String>,
}

impl Guard<'_> {
    /// It is one command, so GRUB runs none of a file that is cut short.
    pub fn around(&self, entries: &str) -> String {
        let check = |source: &String| {
            let is_newer = format!(r#""$prefix"/{} -nt "$prefix/{SCRIPT}""#, quote(source));
            format!("if [ {is_newer} ]; then set health_checker_stale=yes; fi\n")
        };
        let checks = String::from_iter(self.sources.iter().map(check));
        let otherwise =
            (self.stale_default).map(|path| format!("else\nset default={}\n", quote(path)));
        let (default, otherwise) = (quote(self.default_value), otherwise.unwrap_or_default());
        // "chosen" is set where another menu has loaded this one.
        format!(
            r#"if [ -z "$boot_once" -a -z "$chosen" -a "x$default" = x{default} ]; then
set health_checker_stale=no
{checks}if [ $health_checker_stale = no ]; then
{entries}{otherwise}fi
fi
"#
        )
    }
}

/// Defines the entries and makes one of them the default. `counter_file` is a GRUB path.
pub fn entries(trial: Option<&Trial>, fallback: &Commands, counter_file: &str) -> String {
    let token = trial.map_or("held", |trial| &trial.token);
    let fall_back = fallback.with_options(&format!("{}={token}", marks::FALLBACK));
    let fallback_entry = fallback.as_entry("fallback", FALLBACK_ID, &fall_back);
    let Some(trial) = trial else {
        return fallback_entry;
    };

    let mut next_try = String::new();
    for done in 1..=trial.tries {
        let next = if done < trial.tries {
            format!("{token}.{}", done + 1)
        } else {
            String::new()
        };
        let _ = writeln!(
            next_try,
            r#"if [ "${COUNTER}" = {token}.{done} ]; then set health_checker_next={next}; fi"#
        );
    }
    let load = trial.entry.with_options("$health_checker_options");
    let options = marks::try_options(&format!("${COUNTER}"));
    // "boot" returns only if the kernel could not be loaded, which no further try would change.
    let body = format!(
        r#"set {COUNTER}=$health_checker_next
set health_checker_options=
if save_env -f "$health_checker_counter" {COUNTER}; then
set health_checker_options="{options}"
fi
set health_checker_loaded=yes
{load}if [ $health_checker_loaded = yes ]; then boot; fi
set {COUNTER}={token}.{tries}
save_env -f "$health_checker_counter" {COUNTER}
{fall_back}"#,
        tries = trial.tries,
    );
    let try_entry = trial.entry.as_entry("on trial", TRY_ID, &body);
    // On btrfs GRUB can write only to the block that grubenv names, if at all.
    format!(
        r#"set health_checker_counter="{counter_file}"
if [ -n "$env_block" ]; then set health_checker_counter="$env_block"; fi
set {COUNTER}=
load_env -f "$health_checker_counter" {COUNTER}
set health_checker_next={token}.1
{next_try}if [ -n "$health_checker_next" ]; then
{try_entry}else
{fallback_entry}fi
"#
    )
}

/// What the counter's file holds at first. GRUB can neither create it nor change its size.
pub fn empty_counter() -> String {
    format!("{:#<1024}", "# GRUB Environment Block\n")
}

/// The variables of an environment block. A later one overrides an earlier one.
pub fn variable<'a>(block: &'a str, name: &str) -> Option<&'a str> {
    let mut assignments = block.lines().filter_map(|line| line.split_once('='));
    Some(assignments.rfind(|(key, _)| *key == name)?.1)
}

/// How many tries the counter's file has counted under this token.
pub fn tries_done(block: &str, token: &str) -> u32 {
    let count = variable(block, COUNTER);
    count.and_then(|count| tries_in(count, token)).unwrap_or(0)
}

/// Reads `TOKEN.TRIES-DONE`, if it has this token.
pub fn tries_in(count: &str, token: &str) -> Option<u32> {
    count.strip_prefix(token)?.strip_prefix('.')?.parse().ok()
}

/// The options of `menuentry` that say who may boot it.
pub fn access(is_unrestricted: bool, users: Option<&str>) -> String {
    match users.filter(|users| !users.is_empty() && !users.starts_with('$')) {
        Some(users) => format!("--users {}", quote(users)),
        None if is_unrestricted => "--unrestricted".to_owned(),
        None => String::new(),
    }
}

/// One word of a GRUB script, whatever the text holds.
pub fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

impl Commands {
    /// The words of its first `linux` command: the kernel, then the options.
    pub fn kernel_line(&self) -> Option<&str> {
        self.arguments_of(&LINUX).next()
    }

    /// Ubuntu's cloud images have a second one, with more options, to boot without an initrd.
    pub fn has_several_kernel_lines(&self) -> bool {
        self.arguments_of(&LINUX).nth(1).is_some()
    }

    /// The entry with other options, if `line` is for the same kernel.
    pub fn with_kernel_line(&self, line: &str) -> Option<Self> {
        let old = self.kernel_line()?;
        let is_same = first_word(old).0 == first_word(line).0 && !self.has_several_kernel_lines();
        let rewrite = |text: &String| match first_word(text) {
            (command, _) if LINUX.contains(&command) => format!("{command} {line}"),
            _ => text.clone(),
        };
        is_same.then(|| Self {
            lines: self.lines.iter().map(rewrite).collect(),
            ..self.clone()
        })
    }

    pub fn initrds(&self) -> Vec<String> {
        let line = self.arguments_of(&INITRD).next();
        line.and_then(shlex::split).unwrap_or_default()
    }

    /// Booting it makes it the default.
    pub fn saves_default(&self) -> bool {
        self.lines.iter().any(|line| line == SAVE_DEFAULT)
    }

    fn arguments_of(&self, commands: &[&str]) -> impl Iterator<Item = &str> {
        let lines = self.lines.iter().map(|line| first_word(line));
        lines.filter_map(|(command, rest)| commands.contains(&command).then_some(rest))
    }

    /// The options go first, so that the admin's own `panic=` or `rd.shell` overrides them.
    fn with_options(&self, options: &str) -> String {
        let rewrite = |line: &String| match first_word(line) {
            (command, rest) if LINUX.contains(&command) => {
                let (kernel, rest) = first_word(rest);
                format!("{command} {kernel} {options} {rest}\n")
            }
            // Where no try is counted, the panic of a kernel without its initrd would be final.
            (command, _) if INITRD.contains(&command) => {
                format!("if ! {line}; then set health_checker_loaded=no; fi\n")
            }
            // It would make our entry the admin's default.
            (SAVE_DEFAULT, _) => String::new(),
            _ => format!("{line}\n"),
        };
        self.lines.iter().map(rewrite).collect()
    }

    fn as_entry(&self, role: &str, id: &str, body: &str) -> String {
        let title = quote(&format!("{} ({role})", self.title));
        let access = &self.access;
        format!("menuentry {title} {access} --id {id} {{\n{body}}}\nset default={id}\n")
    }
}

fn first_word(line: &str) -> (&str, &str) {
    let (word, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    (word, rest.trim_start())
}
