//! greenboot's settings and folders, which work here as they are. See docs/greenboot.md.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::boot::platform::system;
use crate::check::Command;
use crate::config::{self, value};
use crate::text;

const SETTINGS_FILE: &str = "/etc/greenboot/greenboot.conf";
/// In the order that they are run. A script in the second does not replace one in the first.
const ROOTS: [&str; 2] = ["/usr/lib/greenboot", "/etc/greenboot"];

const MAX_BOOT_ATTEMPTS: &str = "GREENBOOT_MAX_BOOT_ATTEMPTS";
const DISABLED_CHECKS: &str = "DISABLED_HEALTHCHECKS";

/// Whether greenboot judges this boot too.
pub fn is_enabled() -> bool {
    system::greenboot_is_enabled()
}

/// The scripts in a folder such as `green.d`, each with the command that runs it.
pub fn scripts(folder: &str, mistakes: &mut Vec<String>) -> Vec<(PathBuf, Command)> {
    let directories = ROOTS.map(|root| Path::new(root).join(folder));
    (directories.iter())
        .flat_map(|directory| config::list_programs(directory, mistakes))
        .filter_map(|(path, file)| {
            let command = if path.extension().is_some_and(|end| end == "sh") {
                Command::new("bash", [&path])
            } else if file.permissions().mode() & 0o111 != 0 {
                Command::new(&path, [""; 0])
            } else {
                return None;
            };
            Some((path, command))
        })
        .collect()
}

#[derive(Debug, Default, PartialEq)]
pub struct Settings {
    pub max_boot_attempts: Option<u32>,
    pub disabled_checks: Vec<String>,
    /// What was not understood.
    pub problems: Vec<String>,
}

impl Settings {
    pub fn load() -> Self {
        let path = Path::new(SETTINGS_FILE);
        match config::read(path).transpose() {
            Ok(contents) => Self::parse(&contents.unwrap_or_default()),
            Err(error) => Self {
                problems: vec![text::file_error(path, &error)],
                ..Self::default()
            },
        }
    }

    /// The file is written for bash, but is not run. Other lines are for the scripts to read.
    pub fn parse(contents: &str) -> Self {
        let mut settings = Self::default();
        let mut lines = (1..).zip(text::lines(contents).map(str::trim));
        while let Some((number, line)) = lines.next() {
            let code = line.split('#').next().unwrap_or(line).to_ascii_uppercase();
            let (name, result) = if code.contains(MAX_BOOT_ATTEMPTS) {
                (MAX_BOOT_ATTEMPTS, settings.set_attempts(line))
            } else if code.contains(DISABLED_CHECKS) {
                let following = lines.by_ref().map(|(_, line)| line);
                (DISABLED_CHECKS, settings.disable(line, following))
            } else if line.contains('\0') {
                ("the file", Err("save it as UTF-8".into()))
            } else {
                continue;
            };
            if let Err(problem) = result {
                let problem = format!("{SETTINGS_FILE}:{number}: {name}: {problem}");
                settings.problems.push(problem);
            }
        }
        settings
    }

    fn set_attempts(&mut self, line: &str) -> Result<(), String> {
        let words = assigned(line, MAX_BOOT_ATTEMPTS).and_then(shlex::split);
        self.max_boot_attempts = match words.as_deref() {
            Some([]) => None,
            // The first boot is an attempt, whatever the number.
            Some([number]) => Some(value::number(0..=100)(number)?.max(1)),
            _ => return Err(format!("write {MAX_BOOT_ATTEMPTS}=3 on a line of its own")),
        };
        Ok(())
    }

    fn disable<'a>(
        &mut self,
        line: &'a str,
        following: impl Iterator<Item = &'a str>,
    ) -> Result<(), String> {
        let advice = || r#"write a plain list, such as ("one.sh" "two.sh")"#.to_owned();
        let appended = assigned(line, &format!("{DISABLED_CHECKS}+"));
        if appended.is_none() {
            self.disabled_checks.clear();
        }
        let value = appended.or(assigned(line, DISABLED_CHECKS));
        let names = value.and_then(|value| array(value, following));
        // Only bash could expand these.
        let names = names.filter(|names| !names.concat().contains(['$', '`', '*', '(', ')']));
        self.disabled_checks.extend(names.ok_or_else(advice)?);
        Ok(())
    }
}

/// What follows `NAME=`.
fn assigned<'a>(line: &'a str, name: &str) -> Option<&'a str> {
    let (left, value) = line.split_once('=')?;
    let left = left.strip_prefix("export ").unwrap_or(left).trim();
    left.eq_ignore_ascii_case(name).then_some(value.trim())
}

/// The words of `( ... )`, which may go on over the following lines, or of a plain value.
fn array<'a>(value: &'a str, following: impl Iterator<Item = &'a str>) -> Option<Vec<String>> {
    let split = |words: Vec<String>| -> Vec<String> {
        let names = words.iter().flat_map(|word| word.split(','));
        (names.filter(|name| !name.is_empty()).map(str::to_owned)).collect()
    };
    let Some(first) = value.strip_prefix('(') else {
        return shlex::split(value).map(split);
    };
    let mut words = Vec::new();
    for line in [first].into_iter().chain(following) {
        words.extend(shlex::split(line.trim_end_matches('\\'))?);
        if let Some(last) = words.last_mut().filter(|last| last.ends_with(')')) {
            last.pop();
            return Some(split(words));
        }
    }
    None
}
