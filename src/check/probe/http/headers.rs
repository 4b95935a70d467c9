//! `--header`, for HTTP and gRPC. No error quotes a header, which may be a secret.

use std::mem;

use ureq_proto::http::header::{CONTENT_LENGTH, HOST, TRANSFER_ENCODING};
use ureq_proto::http::{HeaderMap, HeaderName, HeaderValue};

use crate::check::Failure;
use crate::check::probe::Options;
use crate::check::probe::option_file::OptionFile;

pub const AGENT: &str = concat!("health-probe/", env!("CARGO_PKG_VERSION"));
const MAX_HEADERS: usize = 100;
/// Of a header that we send, or of the head of a reply.
pub const MAX_HEAD_SIZE: usize = 64 << 10;

pub struct Headers {
    pub written: HeaderMap,
    pub files: Vec<OptionFile>,
}

impl Headers {
    pub fn take(options: &mut Options) -> Result<Self, String> {
        let (mut written, mut files) = (HeaderMap::new(), Vec::new());
        for argument in mem::take(&mut options.header) {
            match argument.strip_prefix('@') {
                Some(path) => files.push(OptionFile::new("--header", path.to_owned())?),
                None => add(&mut written, &argument).map_err(|why| format!("--header: {why}"))?,
            }
        }
        Ok(Self { written, files })
    }

    /// With what the files hold now.
    pub fn current(&self) -> Result<HeaderMap, Failure> {
        let mut headers = self.written.clone();
        for file in &self.files {
            add_file(&mut headers, file)?;
        }
        Ok(headers)
    }
}

fn add_file(headers: &mut HeaderMap, file: &OptionFile) -> Result<(), Failure> {
    let before = headers.len();
    for (line, number) in file.read()?.lines().zip(1_u32..) {
        if !line.trim().is_empty() && !line.trim().starts_with('#') {
            add(headers, line).map_err(|why| {
                Failure::Missing(format!("--header: {}:{number}: {why}", file.path))
            })?;
        }
    }
    if headers.len() == before {
        return Err(file.unusable("is empty; write one 'NAME: VALUE' a line"));
    }
    Ok(())
}

fn add(headers: &mut HeaderMap, line: &str) -> Result<(), &'static str> {
    const SYNTAX: &str = "write 'NAME: VALUE', with only ASCII and no space in NAME";
    if line.len() > MAX_HEAD_SIZE {
        return Err("the header is longer than 64 KiB");
    }
    let (name, value) = line.split_once(':').ok_or(SYNTAX)?;
    let name: HeaderName = name.trim().parse().map_err(|_| SYNTAX)?;
    let value = HeaderValue::from_bytes(value.trim().as_bytes())
        .map_err(|_| "the value has a control character; write it on one line")?;
    if name == CONTENT_LENGTH || name == TRANSFER_ENCODING {
        return Err("the probe gives the length of a body itself; remove that header");
    }
    if name == HOST && headers.contains_key(HOST) {
        return Err("Host is given twice; keep one");
    }
    if headers.len() == MAX_HEADERS {
        return Err("more than 100 headers; send fewer");
    }
    headers.append(name, value);
    Ok(())
}
