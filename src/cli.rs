//! What all applets' command lines have in common.

use std::ffi::{OsStr, OsString};
use std::fmt::Display;

use argh::FromArgs;

use crate::sys::output;
use crate::sys::process::Exit;

pub const PROGRAM: &str = env!("CARGO_PKG_NAME");
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

pub type Result<T = Exit> = std::result::Result<T, Error>;

/// Why an applet did not get to do its job.
#[derive(Debug)]
pub enum Error {
    /// `--help` or `--version` was all that the user wanted.
    Answered,
    Failed {
        code: u8,
        message: String,
    },
}

impl Error {
    pub fn new(code: u8, message: impl Display) -> Self {
        Self::Failed {
            code,
            message: message.to_string(),
        }
    }

    pub fn usage(message: impl Display) -> Self {
        Self::new(2, message)
    }
}

pub fn is_option(word: &OsStr) -> bool {
    word.as_encoded_bytes().starts_with(b"-")
}

/// Parses an applet's arguments, and answers `-h`, `--help` and `--version`.
pub fn parse<T: FromArgs>(applet: &str, args: &[OsString]) -> Result<T> {
    let words = args
        .iter()
        .map(|arg| arg.to_str().ok_or(arg))
        .collect::<std::result::Result<Vec<_>, _>>()
        .map_err(|arg| Error::usage(format!("the argument {arg:?} is not UTF-8")))?;

    let answer = match from_words(applet, &words) {
        Ok(options) => return Ok(options),
        Err(early) if early.status.is_ok() => early.output,
        Err(early) if early.output.trim_end().ends_with("argument: --version") => match applet {
            PROGRAM => format!("{PROGRAM} {VERSION}"),
            _ => format!("{applet} ({PROGRAM}) {VERSION}"),
        },
        Err(early) => {
            let complaint = complaint(&early);
            return Err(Error::usage(format!("{complaint}; see {applet} --help")));
        }
    };
    output::print(&format!("{}\n", answer.trim_end()));
    Err(Error::Answered)
}

/// argh, taught `--option=value`.
pub fn from_words<T: FromArgs>(
    applet: &str,
    words: &[&str],
) -> std::result::Result<T, argh::EarlyExit> {
    let wants_value = |words: &[&str]| {
        T::from_args(&[applet], words).is_err_and(|early| early.output.starts_with("No value"))
    };
    let mut split = Vec::new();
    for word in words {
        match word.split_once('=') {
            // In `--contains --a=b` it is a value itself.
            Some((option, value)) if option.starts_with("--") && !wants_value(&split) => {
                split.extend([option, value]);
            }
            _ => split.push(*word),
        }
    }
    T::from_args(&[applet], &split)
}

/// argh's account of a usage error, on one line.
pub fn complaint(early: &argh::EarlyExit) -> String {
    let words: Vec<_> = early.output.split_whitespace().collect();
    // argh would quote a value, which may be a secret.
    match words[..] {
        [_, _, "option", option, .., "duplicate", "values", _] => {
            format!("{option} is given twice; keep one")
        }
        ["Unrecognized", "argument:", word, ..] if word.starts_with('-') => {
            let is_foreign = |c: char| c != '-' && !c.is_alphanumeric();
            let option = word.split(is_foreign).next().unwrap_or(word);
            // A short option may have its value attached, as in mysql's -pPASSWORD.
            let shown = if option.starts_with("--") {
                usize::MAX
            } else {
                2
            };
            let option: String = option.chars().take(shown).collect();
            format!("Unrecognized argument: {option}")
        }
        _ => words.join(" ").trim_end_matches('.').to_owned(),
    }
}

/// Splits `[OPTION...] [--] COMMAND [ARG...]`, so that argh never sees the command's words.
/// `switches` are the options that take no value.
pub fn split_command<'a>(
    args: &'a [OsString],
    switches: &[&str],
) -> (&'a [OsString], &'a [OsString]) {
    let mut end = 0;
    while let Some(word) = args.get(end).filter(|word| is_option(word)) {
        if word == "--" {
            return (&args[..end], &args[end + 1..]);
        }
        let stands_alone = word.as_encoded_bytes().contains(&b'=')
            || ["-h", "--help", "--version"]
                .iter()
                .chain(switches)
                .any(|switch| word == switch);
        end += if stands_alone { 1 } else { 2 };
    }
    args.split_at(end.min(args.len()))
}
