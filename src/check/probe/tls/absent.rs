//! Stands in for TLS in a build without it.

use std::io;

use super::stream::Stream;
use super::url::Url;
use super::{Failure, Options, Outcome};

pub enum Client {}
pub enum Session {}

impl Client {
    pub fn new(_: &Url, _: &mut Options) -> Result<Self, String> {
        Err("this build lacks the tls feature".into())
    }

    pub fn reads_files(&self) -> bool {
        match *self {}
    }

    pub fn session(&self) -> Result<Session, Failure> {
        match *self {}
    }
}

impl Session {
    pub async fn shake_hands(&mut self, _: &mut Stream) -> Outcome {
        match *self {}
    }

    pub fn verify_late(&self) -> Outcome {
        match *self {}
    }

    pub fn read(&mut self, _: &mut Stream, _: &mut [u8]) -> io::Result<usize> {
        match *self {}
    }

    pub fn write(&mut self, _: &mut Stream, _: &[u8]) -> io::Result<usize> {
        match *self {}
    }

    pub fn say_goodbye(&mut self, _: &mut Stream) {
        match *self {}
    }
}
