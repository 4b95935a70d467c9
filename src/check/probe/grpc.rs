//! `grpc://` and `grpcs://`: one call of `grpc.health.v1.Health/Check`.

use bytes::{Buf, BufMut, Bytes};
use prost::Message;
use ureq_proto::http::header::{CONTENT_TYPE, HOST, TE};
use ureq_proto::http::{HeaderMap, Method, Request, StatusCode, Uri};

use super::connection::Connection;
use super::endpoint::has_credentials;
use super::http2::{self, Reply};
use super::{Options, Outcome, headers, http, unhealthy};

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
    head: Request<()>,
    body: Bytes,
}

impl Query {
    pub fn new(url: &Uri, options: &mut Options) -> Result<Self, String> {
        if has_credentials(url) || url.query().is_some() {
            return Err(
                "write grpc://HOST:PORT/SERVICE, and give credentials with --header".into(),
            );
        }
        let mut head = Request::new(());
        *head.method_mut() = Method::POST;
        *head.headers_mut() = headers::take(
            options,
            &[(CONTENT_TYPE, "application/grpc"), (TE, "trailers")],
        )?;
        let host = head.headers_mut().remove(HOST);
        let authority = url.authority().map_or("", |authority| authority.as_str());
        *head.uri_mut() = Uri::builder()
            .scheme(if url.scheme_str() == Some("grpcs") {
                "https"
            } else {
                "http"
            })
            .authority(
                host.as_ref()
                    .map_or(authority.as_bytes(), |host| host.as_bytes()),
            )
            .path_and_query("/grpc.health.v1.Health/Check")
            .build()
            .map_err(|_| "--header: write Host as HOST or HOST:PORT")?;

        let service = url.path().trim_matches('/').to_owned();
        let message = HealthCheckRequest { service }.encode_to_vec();
        let mut body = vec![UNCOMPRESSED];
        body.put_u32(message.len() as u32);
        body.extend(message);
        Ok(Self {
            head,
            body: body.into(),
        })
    }

    // Inlined, its large frame would cost every other kind of probe pages of stack.
    #[inline(never)]
    pub fn ask(&self, connection: Connection) -> Outcome {
        let reply = http2::exchange(connection, self.head.clone(), self.body.clone())?;
        judge(&reply).map_err(unhealthy)
    }
}

fn judge(reply: &Reply) -> Result<(), String> {
    if reply.status != StatusCode::OK {
        return Err(http::describe(reply.status));
    }
    match call_status(&reply.last_headers) {
        Some("OK") => {}
        Some("NOT_FOUND") => return Err(UNKNOWN_SERVICE.into()),
        Some("UNIMPLEMENTED") => return Err("the gRPC server lacks grpc.health.v1".into()),
        Some(name) => return Err(format!("the gRPC call failed with {name}")),
        None => return Err("the reply is not gRPC".into()),
    }
    match serving_status(&reply.body) {
        Some(1) => Ok(()),
        Some(2) => Err("the gRPC service is NOT_SERVING".into()),
        Some(3) => Err(UNKNOWN_SERVICE.into()),
        Some(_) => Err("the gRPC service's health is UNKNOWN".into()),
        None => Err("the reply is not a gRPC health message".into()),
    }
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
