//! Having the loader give up on a deployment that never reaches the checker.
//!
//! ostree's entries stay as they are. Copies of two of them go into its `loader` directory: the
//! update, which reboots after a panic, and the fallback. ostree replaces that directory whenever it
//! rewrites the entries, so the copies do not outlive what they describe.

use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::loader::{GRUB_DIRECTORIES, Loader, ONE_SHOT};
use super::sysroot::{Deployment, Entry, LOADER, read};
use crate::boot::chooser::bls::efi;
use crate::boot::chooser::grub::script::{self, Commands};
use crate::boot::chooser::{grub, marks};
use crate::boot::platform::tools;
use crate::sys::files::{self, PRIVATE, PUBLIC};

const SCRIPT: &str = "health-checker.cfg";
const COUNTER: &str = "health-checker.env";
const TRY_ENTRY: &str = "entries/health-checker-try.conf";
const FALLBACK_ENTRY: &str = "entries/health-checker-fallback.conf";
/// The files that make a trial take effect come first.
const FILES: [&str; 4] = [SCRIPT, FALLBACK_ENTRY, COUNTER, TRY_ENTRY];
const RECORD_PREFIX: &str = "# Written by health-checker(8): ";
const SOURCE_LINE: &str = "if [ -f /loader/health-checker.cfg ]; then source /loader/health-checker.cfg; \
    elif [ -f /boot/loader/health-checker.cfg ]; then source /boot/loader/health-checker.cfg; fi";

/// A deployment and its position. ostree may swap positions without rewriting the entries.
#[derive(Clone, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub struct Slot {
    pub id: String,
    pub link: String,
}

impl Slot {
    pub fn of(deployment: &Deployment) -> Self {
        Self {
            id: deployment.id.clone(),
            link: deployment.entry.link().to_owned(),
        }
    }
}

#[derive(Clone, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub struct Trial {
    pub update: Slot,
    pub fallback: Slot,
    pub token: String,
    pub tries: u32,
}

/// What of ours the loader has.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Armed {
    pub loader: Loader,
    pub trial: Option<Trial>,
    pub tries_done: u32,
    /// A power cut may leave some without a trial.
    pub has_files: bool,
    /// The `custom.cfg` that has our line.
    pub sourced_by: Option<PathBuf>,
}

fn path(name: &str) -> PathBuf {
    Path::new(LOADER).join(name)
}

fn one_shot_is_ours() -> Result<bool, String> {
    Ok(efi::text("LoaderEntryOneShot")?.is_some_and(|name| name == ONE_SHOT))
}

impl Armed {
    pub fn read() -> Result<Self, String> {
        let loader = Loader::detect()?;
        let mut sourced_by = None;
        for custom in GRUB_DIRECTORIES.map(|directory| Path::new(directory).join("custom.cfg")) {
            if sourced_by.is_none() && read(&custom)?.contains(SOURCE_LINE) {
                sourced_by = Some(custom);
            }
        }
        let record = match &loader {
            Loader::Grub(_) if sourced_by.is_some() => read(path(SCRIPT))?,
            Loader::SystemdBoot => read(path(FALLBACK_ENTRY))?,
            _ => String::new(),
        };
        let trial: Option<Trial> = (record.lines().next())
            .and_then(|line| serde_json::from_str(line.strip_prefix(RECORD_PREFIX)?).ok());
        let tries_done = match (&loader, &trial) {
            (Loader::Grub(_), Some(trial)) => {
                script::tries_done(&read(path(COUNTER))?, &trial.token)
            }
            (_, Some(_)) => u32::from(!one_shot_is_ours()?),
            (_, None) => 0,
        };
        Ok(Self {
            loader,
            trial,
            tries_done,
            has_files: FILES.iter().any(|name| path(name).exists()),
            sourced_by,
        })
    }
}

impl Loader {
    /// Gives the update all the trial's tries. The last write makes it take effect.
    pub fn arm(&self, trial: &Trial, update: &Entry, fallback: &Entry) -> io::Result<()> {
        tools::make_writable(&path(SCRIPT))?;
        let record = format!("{RECORD_PREFIX}{}\n", serde_json::to_string(trial)?);
        match self {
            Self::Grub(custom) => {
                set_sourced(custom, true)?;
                files::overwrite(&path(COUNTER), script::empty_counter().as_bytes(), PUBLIC)?;
                let text = record + &grub_script(trial, update, fallback);
                files::overwrite(&path(SCRIPT), text.as_bytes(), PRIVATE)
            }
            Self::SystemdBoot => {
                let options = marks::try_options(&format!("{}.1", trial.token));
                files::overwrite(
                    &path(TRY_ENTRY),
                    copy(update, "on trial", &options).as_bytes(),
                    PRIVATE,
                )?;
                tools::run("bootctl", &["set-oneshot", ONE_SHOT])?;
                // ostree's entries have no sort key, so this one becomes the default.
                let options = format!("{}={}", marks::FALLBACK, trial.token);
                let text = format!(
                    "{record}sort-key health-checker\n{}",
                    copy(fallback, "fallback", &options)
                );
                files::overwrite(&path(FALLBACK_ENTRY), text.as_bytes(), PRIVATE)
            }
            Self::Other(why) => Err(io::Error::other(why.as_str())),
        }
    }
}

pub fn disarm() -> io::Result<()> {
    tools::make_writable(&path(SCRIPT))?;
    for path in FILES.map(path) {
        if let Some(file) = files::if_present(path.metadata())? {
            // A loader replays no journal, so after a power cut it may still see the file.
            files::overwrite(&path, &vec![b'\n'; file.len() as usize], PRIVATE)?;
            files::remove(&path)?;
        }
    }
    if one_shot_is_ours().map_err(io::Error::other)? {
        tools::run("bootctl", &["set-oneshot", ""])?;
    }
    Ok(())
}

pub fn set_sourced(custom: &Path, is_sourced: bool) -> io::Result<()> {
    tools::make_writable(custom)?;
    grub::set_last_line(custom, SOURCE_LINE, is_sourced)
}

fn grub_script(trial: &Trial, update: &Entry, fallback: &Entry) -> String {
    // GRUB finds our files as it finds the kernel: with /boot in the path or without.
    let boot = if update.value("linux").starts_with("/boot/") {
        "/boot"
    } else {
        ""
    };
    let counted = script::Trial {
        token: trial.token.clone(),
        tries: trial.tries,
        entry: grub_commands(update),
    };
    let counter = format!("($root){boot}/loader/{COUNTER}");
    let entries = script::entries(Some(&counted), &grub_commands(fallback), &counter);
    format!(
        "if [ -z \"$default\" -o \"$default\" = 0 ]; then\nif [ -z \"$boot_once\" ]; then\n{entries}fi\nfi\n"
    )
}

/// As `blscfg` runs an entry: it expands variables, and takes all else literally.
fn grub_commands(entry: &Entry) -> Commands {
    let options = entry.value("options");
    let words = shlex::split(options)
        .unwrap_or_else(|| options.split_whitespace().map(str::to_owned).collect());
    let options = Vec::from_iter(words.iter().map(|word| grub_word(word))).join(" ");
    let mut lines = vec![format!("linux {} {options}", entry.value("linux"))];
    for command in ["initrd", "devicetree"] {
        let paths = Vec::from_iter(entry.values(command)).join(" ");
        lines.extend((!paths.is_empty()).then(|| format!("{command} {paths}")));
    }
    Commands {
        title: entry.value("title").to_owned(),
        // Nobody is there to type GRUB's password.
        access: "--unrestricted".to_owned(),
        lines,
    }
}

/// Quotes all but `$NAME` and `${NAME}`.
fn grub_word(word: &str) -> String {
    let literal = |text: &str| {
        if text.is_empty() {
            String::new()
        } else {
            script::quote(text)
        }
    };
    let is_name = |name: &str| !name.is_empty() && name.chars().all(is_in_name);
    let mut parts = word.split('$');
    let start = literal(parts.next().unwrap_or_default());
    parts.fold(start, |done, part| {
        let braced = part.strip_prefix('{').and_then(|part| part.split_once('}'));
        match braced.unwrap_or(part.split_at(part.find(|c| !is_in_name(c)).unwrap_or(part.len()))) {
            (name, rest) if is_name(name) => format!("{done}${{{name}}}{}", literal(rest)),
            _ => done + &literal(&format!("${part}")),
        }
    })
}

fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// Our options go first, so that the admin's own `panic=` overrides them.
fn copy(entry: &Entry, role: &str, options: &str) -> String {
    let line = |(key, value): &(String, String)| match key.as_str() {
        "title" => format!("title {value} ({role})\n"),
        "options" => format!("options {options} {value}\n"),
        _ => format!("{key} {value}\n"),
    };
    entry.0.iter().map(line).collect()
}
