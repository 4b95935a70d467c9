use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, io};

use super::{Examine, Failure, Outcome};

pub struct Probe {
    pub timeout: Option<Duration>,
    pub wait: Option<Duration>,
}

impl Probe {
    pub fn parse(_line: &str) -> Result<Self, String> {
        Err("probes are not in this build".to_owned())
    }
}

impl Examine for Probe {
    fn examine(&self, _deadline: Instant) -> Outcome {
        Err(Failure::Trouble("probes are not in this build".to_owned()))
    }
}

pub fn writable(dir: &Path) -> io::Result<()> {
    let (_, path) = nix::unistd::mkstemp(&dir.join(".healthbox-XXXXXX"))?;
    fs::remove_file(path)
}
