use std::ffi::OsString;

use crate::cli::{self, Error};

pub fn main(_args: &[OsString]) -> cli::Result {
    Err(Error::usage("this applet is not in this build"))
}
