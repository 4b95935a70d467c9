//! A file that an option names. Each attempt looks at it anew, so it may appear or be renewed.

use super::{Failure, Options};
use crate::sys::files;
use crate::text;

/// These name our own descriptors, which a helper process lacks, and which are usually pipes.
const DESCRIPTORS: [&str; 3] = ["/dev/stdin", "/dev/fd/", "/proc/self/fd/"];
const PASSWORD_FILE: &str = "--password-file";

pub struct OptionFile {
    option: &'static str,
    pub path: String,
    /// What one of [`DESCRIPTORS`] held at the start.
    pub inherited: Option<String>,
}

impl OptionFile {
    pub fn new(option: &'static str, path: String) -> Result<Self, String> {
        if path.is_empty() || path.contains('\n') || path.contains("-----BEGIN") {
            return Err(format!(
                "{option} wants the name of a file, not what is in it"
            ));
        }
        let mut file = Self {
            option,
            path,
            inherited: None,
        };
        if DESCRIPTORS.iter().any(|it| file.path.starts_with(it)) {
            file.inherited = Some(file.read().map_err(|failure| failure.to_string())?);
        }
        Ok(file)
    }

    /// Its text, with LF line ends.
    pub fn read(&self) -> Result<String, Failure> {
        if let Some(content) = &self.inherited {
            return Ok(content.clone());
        }
        let content = files::read_text(&self.path).map_err(|error| {
            // People give the password itself by mistake.
            let name = match self.option {
                PASSWORD_FILE => "the file",
                _ => &self.path,
            };
            match Failure::doing(format_args!("{}: cannot read {name}", self.option), error) {
                Failure::Unhealthy(reason) => Failure::Missing(reason),
                ours => ours,
            }
        })?;
        if content.contains('\0') {
            return Err(self.unusable("is binary or UTF-16; save it as UTF-8 text"));
        }
        // Files that were joined with cat may have a byte order mark each.
        let content = content.replace('\u{feff}', "");
        Ok(text::lines(&content).collect::<Vec<_>>().join("\n"))
    }

    pub fn unusable(&self, why: &str) -> Failure {
        Failure::Missing(format!("{}: {} {why}", self.option, self.path))
    }
}

/// `--password-file`.
pub struct PasswordFile(OptionFile);

impl PasswordFile {
    pub fn take(options: &mut Options) -> Result<Option<Self>, String> {
        let path = options.password_file.take();
        path.map(|path| OptionFile::new(PASSWORD_FILE, path).map(Self))
            .transpose()
    }

    pub fn read(&self) -> Result<String, Failure> {
        let content = self.0.read()?;
        if content.contains(char::REPLACEMENT_CHARACTER) {
            return Err(self.0.unusable("is not UTF-8; save it as that"));
        }
        let mut lines = content.lines().filter(|line| !line.trim().is_empty());
        match (lines.next(), lines.next()) {
            (Some(password), None) => Ok(password.to_owned()),
            (None, _) => Err(self.0.unusable("is empty")),
            _ => Err((self.0).unusable("has several lines; keep only the password")),
        }
    }
}
