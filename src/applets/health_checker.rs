//! `health-checker [OPTION...]`, and its subcommands.

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::{env, fs};

use argh::FromArgs;

use crate::boot::commands;
use crate::boot::model::{Mode, Verdict};
use crate::boot::platform::system;
use crate::cli::{self, Error};
use crate::sys::output;
use crate::sys::process::Exit;
use crate::text;

/// Checks that the machine has come up correctly. Without --boot or --recover it only reports.
#[derive(FromArgs)]
#[argh(
    help_triggers("-h", "--help"),
    error_code(1, "a check failed"),
    error_code(2, "usage error"),
    error_code(78, "no verdict")
)]
struct Options {
    /// for the unit: record a pass, run the hooks, and recover during start-up
    #[argh(switch)]
    boot: bool,
    /// like --boot, although the machine is not starting up; this may reboot it
    #[argh(switch)]
    recover: bool,
    /// run the checks, say what a failure would lead to, and change nothing
    #[argh(switch)]
    dry_run: bool,
    /// try these plugins in place of the installed ones; implies --dry-run
    #[argh(option, arg_name = "dir")]
    plugin_dir: Option<PathBuf>,
    /// print the report as one JSON object
    #[argh(switch)]
    json: bool,
    #[argh(subcommand)]
    subcommand: Option<Subcommand>,
}

#[derive(FromArgs)]
#[argh(subcommand)]
enum Subcommand {
    Status(StatusOptions),
    Retry(RetryOptions),
    Unpin(UnpinOptions),
}

/// Show the last verdict, the known-good entry and recent boots.
#[derive(FromArgs)]
#[argh(subcommand, name = "status", help_triggers("-h", "--help"))]
struct StatusOptions {
    /// print one JSON object
    #[argh(switch)]
    json: bool,
}

/// Give the update that is held back fresh tries, from the next boot on.
#[derive(FromArgs)]
#[argh(subcommand, name = "retry", help_triggers("-h", "--help"))]
struct RetryOptions {}

/// Ready the loader for an update that was just installed. The unit does this by itself.
#[derive(FromArgs)]
#[argh(subcommand, name = "unpin", help_triggers("-h", "--help"))]
struct UnpinOptions {}

pub fn main(args: &[OsString]) -> cli::Result {
    let options: Options = cli::parse("health-checker", args)?;
    let mode = match options {
        Options { dry_run: true, .. }
        | Options {
            plugin_dir: Some(_),
            ..
        } => Mode::DryRun,
        Options { recover: true, .. } => Mode::Recover,
        Options { boot: true, .. } => Mode::Boot,
        _ => Mode::ByHand,
    };
    match options.subcommand {
        Some(_) if mode != Mode::ByHand => Err(Error::usage(
            "status, retry and unpin run no checks; leave out the other options",
        )),
        Some(Subcommand::Status(status)) => Ok(show_status(status.json || options.json)),
        Some(Subcommand::Retry(_)) => {
            require_root("retry")?;
            let update = commands::retry().map_err(|why| Error::new(1, why))?;
            output::print(&format!(
                "The next boot tries {} again.\n",
                text::one_line(&update, 1000)
            ));
            Ok(Exit::SUCCESS)
        }
        Some(Subcommand::Unpin(_)) => {
            require_root("unpin")?;
            Ok(Exit::Code(if commands::unpin() { 0 } else { 1 }))
        }
        None => check(mode, &options),
    }
}

fn check(mode: Mode, options: &Options) -> cli::Result {
    if mode.judges_boot() {
        require_root("recovery")?;
    }
    if let Some(dir) = &options.plugin_dir {
        let refuse = |error| {
            Error::usage(format!(
                "--plugin-dir {}: {}; name a directory of plugins",
                dir.display(),
                text::os_error(&error)
            ))
        };
        fs::read_dir(dir).map_err(refuse)?;
    }
    match commands::check(mode, options.plugin_dir.as_deref(), options.json) {
        Ok(verdict) => Ok(Exit::Code(verdict.exit_code())),
        Err(trouble) => Err(Error::new(Verdict::None.exit_code(), trouble)),
    }
}

fn show_status(json: bool) -> Exit {
    let status = commands::status();
    let colour = io::stdout().is_terminal() && env::var_os("NO_COLOR").is_none();
    output::print(&if json {
        status.json()
    } else {
        status.table(colour)
    });
    Exit::SUCCESS
}

fn require_root(what: &str) -> cli::Result<()> {
    if system::is_root() {
        Ok(())
    } else {
        Err(Error::usage(format!(
            "{what} needs root; --dry-run does not"
        )))
    }
}
