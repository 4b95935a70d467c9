//! `sd-notify-test [OPTION...] [--] COMMAND [ARG...]`

use std::ffi::OsString;
use std::time::Duration;

use argh::FromArgs;

use crate::cli::{self, Error};
use crate::duration;
use crate::manager::state::Outcome;
use crate::manager::unit::Settings;
use crate::manager::{self, Access, Setup};
use crate::sys::process::Exit;

/// systemd's `DefaultTimeoutStartSec=` and `DefaultTimeoutStopSec=`.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(90);

/// Runs a command as systemd runs a Type=notify unit, and shows what it tells the manager.
#[derive(FromArgs)]
#[argh(
    help_triggers("-h", "--help"),
    usage = "[OPTION...] [--] COMMAND [ARG...]"
)]
struct Options {
    /// as WatchdogSec= (default: none)
    #[argh(option, from_str_fn(duration::parse), default = "Duration::ZERO")]
    watchdog: Duration,
    /// as TimeoutStartSec= (default: 90s)
    #[argh(option, from_str_fn(duration::parse), default = "DEFAULT_TIMEOUT")]
    timeout_start: Duration,
    /// as TimeoutStopSec= (default: 90s)
    #[argh(option, from_str_fn(duration::parse), default = "DEFAULT_TIMEOUT")]
    timeout_stop: Duration,
    /// stop the service this long after it is ready
    #[argh(option, long = "for", from_str_fn(duration::parse))]
    stop_after: Option<Duration>,
    /// send it SIGHUP this long after it is ready
    #[argh(option, from_str_fn(duration::parse))]
    reload_after: Option<Duration>,
    /// who may send messages: main (default) or all
    #[argh(option, from_str_fn(access), default = "Access::Main")]
    notify_access: Access,
    /// set NAME=VALUE for the service; may be repeated
    #[argh(option, from_str_fn(assignment))]
    env: Vec<(String, String)>,
    /// use an abstract socket in place of a file
    #[argh(switch, long = "abstract")]
    abstract_socket: bool,
    /// print a JSON object a line; the service's output goes to standard error
    #[argh(switch)]
    json: bool,
}

fn access(word: &str) -> Result<Access, String> {
    match word.to_ascii_lowercase().as_str() {
        "main" => Ok(Access::Main),
        "all" => Ok(Access::All),
        _ => Err("write main or all".to_owned()),
    }
}

fn assignment(word: &str) -> Result<(String, String), String> {
    match word.split_once('=') {
        Some((name, value)) if !name.is_empty() => Ok((name.to_owned(), value.to_owned())),
        _ => Err("write NAME=VALUE".to_owned()),
    }
}

/// In a unit file both 0 and `infinity` turn a limit off.
fn limit(span: Duration) -> Option<Duration> {
    (!span.is_zero() && span < duration::FOREVER).then_some(span)
}

pub fn main(args: &[OsString]) -> cli::Result {
    let (options, command) = cli::split_command(args, &["--abstract", "--json"]);
    let options: Options = cli::parse("sd-notify-test", options)?;
    if command.is_empty() {
        return Err(Error::usage(
            "no command to run; write: sd-notify-test [OPTION...] COMMAND [ARG...]",
        ));
    }
    let setup = Setup {
        settings: Settings {
            watchdog: limit(options.watchdog),
            timeout_start: limit(options.timeout_start),
            timeout_stop: limit(options.timeout_stop),
            stop_after: options.stop_after,
            reload_after: options.reload_after,
        },
        access: options.notify_access,
        environment: options.env,
        abstract_socket: options.abstract_socket,
        json: options.json,
    };
    let outcome = manager::run(&setup, command).map_err(|message| Error::new(1, message))?;
    Ok(Exit::Code((outcome != Outcome::Success).into()))
}
