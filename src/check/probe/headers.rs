//! `--header`, for HTTP and gRPC. No error quotes a header, which may be a secret.

use std::mem;

use ureq_proto::http::header::{CONTENT_LENGTH, HOST, TRANSFER_ENCODING, USER_AGENT};
use ureq_proto::http::{HeaderMap, HeaderName, HeaderValue};

use super::Options;
use super::options::read_file;

const AGENT: &str = concat!("health-probe/", env!("CARGO_PKG_VERSION"));
const MAX_HEADERS: usize = 100;
/// Of the head of a request or a reply.
pub const MAX_HEAD_SIZE: usize = 64 << 10;

/// Takes every `--header`, and adds those of `defaults` that none of them replaces.
pub fn take(
    options: &mut Options,
    defaults: &[(HeaderName, &'static str)],
) -> Result<HeaderMap, String> {
    let mut headers = HeaderMap::new();
    for argument in mem::take(&mut options.header) {
        match argument.strip_prefix('@') {
            Some(path) => add_file(&mut headers, path)?,
            None => add(&mut headers, &argument).map_err(|cause| format!("--header: {cause}"))?,
        }
    }
    for (name, value) in defaults.iter().chain(&[(USER_AGENT, AGENT)]) {
        headers
            .entry(name)
            .or_insert(HeaderValue::from_static(value));
    }
    Ok(headers)
}

fn add_file(headers: &mut HeaderMap, path: &str) -> Result<(), String> {
    let before = headers.len();
    for (line, number) in read_file("--header", path)?.lines().zip(1_u32..) {
        if !line.trim().is_empty() && !line.trim().starts_with('#') {
            add(headers, line).map_err(|cause| format!("--header: {path}:{number}: {cause}"))?;
        }
    }
    if headers.len() == before {
        return Err(format!(
            "--header: {path} is empty; write one 'NAME: VALUE' a line"
        ));
    }
    Ok(())
}

fn add(headers: &mut HeaderMap, line: &str) -> Result<(), &'static str> {
    const SYNTAX: &str = "write 'NAME: VALUE', with only ASCII and no space in NAME";
    let (name, value) = line.split_once(':').ok_or(SYNTAX)?;
    let name: HeaderName = name.trim().parse().map_err(|_| SYNTAX)?;
    let value = HeaderValue::from_bytes(value.trim().as_bytes())
        .map_err(|_| "the value has a control character; write it on one line")?;
    if name == CONTENT_LENGTH || name == TRANSFER_ENCODING {
        return Err("a probe sends no body of yours; remove the header that describes one");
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
