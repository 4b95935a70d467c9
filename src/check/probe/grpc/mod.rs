//! `grpc://` and `grpcs://`: one call of `grpc.health.v1.Health/Check`.

mod http2;

use std::time::Instant;

use bytes::{Buf, BufMut, Bytes};
use prost::Message;
use ureq_proto::http::header::{CONTENT_TYPE, HOST, TE, USER_AGENT};
use ureq_proto::http::{HeaderMap, HeaderValue, Method, Request, StatusCode, Uri};

use super::endpoint::Endpoint;
use super::http::headers::{AGENT, Headers};
use super::url::Url;
use super::{Failure, Options, Outcome, http, unhealthy};
use http2::Reply;

/// The names of the status codes, by number.
const STATUS_NAMES: &str = "OK CANCELLED UNKNOWN INVALID_ARGUMENT DEADLINE_EXCEEDED NOT_FOUND \
    ALREADY_EXISTS PERMISSION_DENIED RESOURCE_EXHAUSTED FAILED_PRECONDITION ABORTED OUT_OF_RANGE \
    UNIMPLEMENTED INTERNAL UNAVAILABLE DATA_LOSS UNAUTHENTICATED";
const UNKNOWN_SERVICE: &str = "the gRPC server does not know the service";
/// The first byte of a message. Its length follows.
const UNCOMPRESSED: u8 = 0;

#[derive(Message)]
struct HealthCheckRequest {
    #[prost(string, tag = "1")]
    service: String,
}

#[derive(Message)]
struct HealthCheckResponse {
    #[prost(int32, tag = "1")]
    status: i32,
}

pub struct Query {
    url: Url,
    headers: Headers,
    body: Bytes,
}

impl Query {
    pub fn new(url: Url, options: &mut Options) -> Result<Self, String> {
        if url.credentials().is_some() || url.query().is_some() {
            return Err(
                "write grpc://HOST:PORT/SERVICE, and give credentials with --header".into(),
            );
        }
        let service = url.path().trim_matches('/').to_owned();
        let message = HealthCheckRequest { service }.encode_to_vec();
        let mut body = vec![UNCOMPRESSED];
        body.put_u32(message.len() as u32);
        body.extend(message);
        let query = Self {
            url,
            headers: Headers::take(options)?,
            body: body.into(),
        };
        query.head(query.headers.written.clone())?;
        Ok(query)
    }

    pub async fn ask(&self, server: &Endpoint, deadline: Instant) -> Outcome {
        let head = (self.head(self.headers.current()?)).map_err(Failure::Missing)?;
        let connection = server.connect(deadline).await?;
        judge(&http2::exchange(connection, head, self.body.clone()).await?)
    }

    fn head(&self, mut headers: HeaderMap) -> Result<Request<()>, String> {
        let defaults = [
            (CONTENT_TYPE, "application/grpc"),
            (TE, "trailers"),
            (USER_AGENT, AGENT),
        ];
        for (name, value) in defaults {
            (headers.entry(name)).or_insert(HeaderValue::from_static(value));
        }
        let host = headers.remove(HOST);
        let host = (host.as_ref()).map_or(self.url.host_header().as_bytes(), HeaderValue::as_bytes);
        let is_secure = self.url.scheme() == "grpcs";
        let mut head = Request::new(());
        *head.method_mut() = Method::POST;
        *head.headers_mut() = headers;
        *head.uri_mut() = Uri::builder()
            .scheme(if is_secure { "https" } else { "http" })
            .authority(host)
            .path_and_query("/grpc.health.v1.Health/Check")
            .build()
            .map_err(|_| "--header: write Host as HOST or HOST:PORT")?;
        Ok(head)
    }
}

fn judge(reply: &Reply) -> Outcome {
    if reply.status != StatusCode::OK {
        return Err(http::refusal(reply.status));
    }
    let failed_with = |name| format!("the gRPC call failed with {name}");
    match call_status(&reply.last_headers) {
        Some("OK") => {}
        Some("NOT_FOUND") => return Err(unhealthy(UNKNOWN_SERVICE)),
        Some("UNIMPLEMENTED") => return Err(unhealthy("the gRPC server lacks grpc.health.v1")),
        Some(name @ "UNAUTHENTICATED") => return Err(Failure::Missing(failed_with(name))),
        Some(name) => return Err(unhealthy(failed_with(name))),
        None => return Err(unhealthy("the reply is not gRPC")),
    }
    Err(unhealthy(match serving_status(&reply.body) {
        Some(1) => return Ok(()),
        Some(2) => "the gRPC service is NOT_SERVING",
        Some(3) => UNKNOWN_SERVICE,
        Some(_) => "the gRPC service's health is UNKNOWN",
        None => "the reply is not a gRPC health message",
    }))
}

fn call_status(headers: &HeaderMap) -> Option<&'static str> {
    let code: usize = headers.get("grpc-status")?.to_str().ok()?.parse().ok()?;
    Some(STATUS_NAMES.split(' ').nth(code).unwrap_or("UNKNOWN"))
}

fn serving_status(mut body: &[u8]) -> Option<i32> {
    let (compression, length) = (body.try_get_u8().ok()?, body.try_get_u32().ok()?);
    if compression != UNCOMPRESSED || length as usize != body.len() {
        return None;
    }
    Some(HealthCheckResponse::decode(body).ok()?.status)
}
