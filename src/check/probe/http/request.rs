//! What is sent to an HTTP server.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use ureq_proto::http::Method;
use ureq_proto::http::header::{self, HeaderName};

use super::headers::{AGENT, Headers};
use crate::check::Failure;
use crate::check::probe::Options;
use crate::check::probe::option_file::PasswordFile;
use crate::check::probe::url::Url;

pub struct Request {
    pub method: Method,
    url: Url,
    headers: Headers,
    password: Option<PasswordFile>,
    body: Option<String>,
    /// Unless a file may change it.
    encoded: Option<Vec<u8>>,
}

impl Request {
    pub fn new(url: Url, options: &mut Options) -> Result<Self, String> {
        let (password, body) = (PasswordFile::take(options)?, options.body.take());
        if password.is_some() && !matches!(url.credentials(), Some((_, None))) {
            let scheme = url.scheme();
            return Err(format!(
                "--password-file wants a user alone in the URL: {scheme}://USER@HOST"
            ));
        }
        let method = match options.method.take() {
            Some(name) => (name.to_ascii_uppercase().parse())
                .map_err(|_| "--method wants one word, such as HEAD or POST")?,
            None if body.is_some() => Method::POST,
            None => Method::GET,
        };
        let mut request = Self {
            method,
            url,
            headers: Headers::take(options)?,
            password,
            body,
            encoded: None,
        };
        if request.password.is_none() && request.headers.files.is_empty() {
            request.encoded = request.encode().ok();
        }
        Ok(request)
    }

    pub fn bytes(&self) -> Result<Cow<'_, [u8]>, Failure> {
        match &self.encoded {
            Some(bytes) => Ok(bytes.into()),
            None => self.encode().map(Cow::from),
        }
    }

    fn encode(&self) -> Result<Vec<u8>, Failure> {
        let (given, authorization) = (self.headers.current()?, self.authorization()?);
        let expects_body = matches!(self.method, Method::POST | Method::PUT | Method::PATCH);
        let body = self.body.as_deref().or(expects_body.then_some(""));
        let length = body.map(|body| body.len().to_string());
        let defaults = [
            (header::HOST, Some(self.url.host_header())),
            (header::USER_AGENT, Some(AGENT)),
            (header::ACCEPT, Some("*/*")),
            (header::CONNECTION, Some("close")),
            (header::AUTHORIZATION, authorization.as_deref()),
            (header::CONTENT_TYPE, self.body.as_deref().map(content_type)),
            (header::CONTENT_LENGTH, length.as_deref()),
        ];

        let mut bytes = Vec::with_capacity(256);
        let (mark, query) = self.url.query().map_or(("", ""), |query| ("?", query));
        let (method, path) = (self.method.as_str(), self.url.path());
        for part in [method, " ", path, mark, query, " HTTP/1.1\r\n"] {
            bytes.extend_from_slice(part.as_bytes());
        }
        let mut add = |name: &HeaderName, value: &[u8]| {
            for part in [name.as_str().as_bytes(), b": ", value, b"\r\n"] {
                bytes.extend_from_slice(part);
            }
        };
        for (name, value) in &defaults {
            if let (Some(value), false) = (value, given.contains_key(name)) {
                add(name, value.as_bytes());
            }
        }
        (given.iter()).for_each(|(name, value)| add(name, value.as_bytes()));
        bytes.extend_from_slice(b"\r\n");
        bytes.extend_from_slice(body.unwrap_or_default().as_bytes());
        Ok(bytes)
    }

    fn authorization(&self) -> Result<Option<String>, Failure> {
        let Some((user, in_url)) = self.url.credentials() else {
            return Ok(None);
        };
        let password = match &self.password {
            Some(file) => file.read()?.into_bytes(),
            None => in_url.unwrap_or_default(),
        };
        let pair = [user, password].join(&b':');
        Ok(Some(format!("Basic {}", BASE64_STANDARD.encode(pair))))
    }
}

fn content_type(body: &str) -> &'static str {
    match body.trim_start().starts_with(['{', '[']) {
        true => "application/json",
        // As from curl --data.
        false => "application/x-www-form-urlencoded",
    }
}
