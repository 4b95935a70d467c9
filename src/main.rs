//! The applet table, and the only exit.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::ExitCode;

use healthbox::applets::{self, Applet};
use healthbox::cli::{self, Error};
use healthbox::logger;
use healthbox::sys::process::Exit;

const APPLETS: &[Applet] = &[
    Applet {
        name: "health-checker",
        main: applets::health_checker::main,
    },
    Applet {
        name: "health-probe",
        main: applets::health_probe::main,
    },
    Applet {
        name: "health-watch",
        main: applets::health_watch::main,
    },
    Applet {
        name: "sd-healthcheck",
        main: applets::sd_healthcheck::main,
    },
    Applet {
        name: "sd-notify-test",
        main: applets::sd_notify_test::main,
    },
];

fn dispatch(name: &OsStr, args: &[OsString]) -> cli::Result {
    if let Some(applet) = APPLETS.iter().find(|applet| name == applet.name) {
        logger::set_name(applet.name);
        return (applet.main)(args);
    }
    if name != cli::PROGRAM {
        return Err(applets::healthbox::unknown(name, APPLETS));
    }
    match args {
        [applet, rest @ ..] if !cli::is_option(applet) => dispatch(applet, rest),
        _ => applets::healthbox::main(args, APPLETS),
    }
}

fn main() -> ExitCode {
    logger::init();
    let mut args = env::args_os();
    let program = args.next().unwrap_or_default();
    let called_as = Path::new(&program).file_name().unwrap_or_default();

    let exit = match dispatch(called_as, &args.collect::<Vec<_>>()) {
        Ok(exit) => exit,
        Err(Error::Answered) => Exit::SUCCESS,
        Err(Error::Failed { code, message }) => {
            log::error!("{message}");
            Exit::Code(code)
        }
    };
    exit.mirror()
}
