//! The binary under its own name: lists the applets and makes their links.

use std::ffi::{OsStr, OsString};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use argh::FromArgs;

use super::Applet;
use crate::cli::{self, Error};
use crate::sys::output;
use crate::sys::process::Exit;
use crate::text;

/// Health checks for systemd. Run an applet as `healthbox APPLET [ARG...]`, or
/// through a link with its name.
#[derive(FromArgs)]
#[argh(help_triggers("-h", "--help"))]
struct Options {
    /// name the applets
    #[argh(switch)]
    list: bool,
    /// make a link for each applet in this directory
    #[argh(option, arg_name = "dir")]
    install: Option<PathBuf>,
}

pub fn main(args: &[OsString], applets: &[Applet]) -> cli::Result {
    let options: Options = cli::parse(cli::PROGRAM, args)?;
    match (options.list, options.install) {
        (true, None) => output::print(&(names(applets, "\n") + "\n")),
        (false, Some(dir)) => install(&dir, applets).map_err(|error| {
            let cause = text::os_error(&error);
            Error::new(
                1,
                format!("cannot make links in {}: {cause}", dir.display()),
            )
        })?,
        _ => {
            let names = names(applets, ", ");
            return Err(Error::usage(format!(
                "give --list, --install DIR or one of {names}"
            )));
        }
    }
    Ok(Exit::SUCCESS)
}

pub fn unknown(name: &OsStr, applets: &[Applet]) -> Error {
    let names = names(applets, ", ");
    Error::usage(format!("{name:?} is not an applet; use one of {names}"))
}

fn names(applets: &[Applet], separator: &str) -> String {
    let names: Vec<_> = applets.iter().map(|applet| applet.name).collect();
    names.join(separator)
}

/// Replaces our own links and nothing else. Looks at all names first, so it does all or nothing.
fn install(dir: &Path, applets: &[Applet]) -> io::Result<()> {
    let binary = env::current_exe()?;
    let links: Vec<_> = applets.iter().map(|applet| dir.join(applet.name)).collect();
    let is_ours = |link: &Path| {
        fs::read_link(link).is_ok_and(|to| to.ends_with(cli::PROGRAM) || to == binary)
    };
    if let Some(taken) = links
        .iter()
        .find(|link| link.symlink_metadata().is_ok() && !is_ours(link))
    {
        return Err(io::Error::other(format!(
            "{} is another program; move it away first",
            taken.display()
        )));
    }
    fs::create_dir_all(dir)?;
    for link in links {
        if is_ours(&link) {
            fs::remove_file(&link)?;
        }
        symlink(&binary, link)?;
    }
    Ok(())
}
