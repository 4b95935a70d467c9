//! `http://` and `https://`: one request on a connection of its own.

mod field;
pub mod headers;
mod reply;
mod request;
mod statuses;

use std::time::Instant;

use ureq_proto::http::{Method, StatusCode};

use super::endpoint::Endpoint;
use super::search::{self, Search};
use super::url::Url;
use super::{Failure, Options, Outcome, unhealthy};
use field::Field;
use reply::Reply;
use request::Request;
use statuses::Statuses;

/// `--field` needs the whole body in memory.
const MAX_JSON: usize = 4 << 20;

pub struct Query {
    request: Request,
    healthy: Statuses,
    texts: Vec<String>,
    fields: Vec<Field>,
}

impl Query {
    pub fn new(url: Url, options: &mut Options) -> Result<Self, String> {
        let query = Self {
            request: Request::new(url, options)?,
            healthy: match options.status.take() {
                Some(list) => Statuses::parse(&list)?,
                None => Statuses::default(),
            },
            texts: search::wanted_texts(options)?,
            fields: (options.field.drain(..).map(Field::parse)).collect::<Result<_, _>>()?,
        };
        let needs_body = !query.texts.is_empty() || !query.fields.is_empty();
        if needs_body && query.request.method == Method::HEAD {
            return Err("the reply to HEAD has no body for --contains or --field".into());
        }
        Ok(query)
    }

    pub async fn ask(&self, server: &Endpoint, deadline: Instant) -> Outcome {
        let request = self.request.bytes()?;
        let mut connection = server.connect(deadline).await?;
        connection.send(&request).await?;
        let mut reply = Reply::to(&self.request.method, connection).await?;
        let verdict = self.judge(&mut reply).await;
        reply.skip_the_rest().await;
        verdict
    }

    async fn judge(&self, reply: &mut Reply) -> Outcome {
        if !self.healthy.contains(reply.status.as_u16()) {
            return Err(refusal(reply.status));
        }
        let (mut search, mut json) = (Search::new(&self.texts), Vec::new());
        let wants_json = !self.fields.is_empty();
        while wants_json || !search.is_done() {
            let Some(piece) = reply.next_piece().await? else {
                break;
            };
            search.look_in(piece);
            if wants_json {
                if json.len() + piece.len() > MAX_JSON {
                    return Err(unhealthy("the body is longer than the 4 MiB of --field"));
                }
                json.extend_from_slice(piece);
            }
        }
        if !search.is_done() {
            return Err(search.failure("body"));
        }
        match wants_json {
            true => field::judge(&self.fields, &json).map_err(unhealthy),
            false => Ok(()),
        }
    }
}

/// In the standard phrase, since the server's own is not ours to publish.
pub fn refusal(status: StatusCode) -> Failure {
    let reason = match status.canonical_reason() {
        Some(phrase) => format!("HTTP status {} {phrase}", status.as_u16()),
        None => format!("HTTP status {}", status.as_u16()),
    };
    match status {
        // The fault of the check, as with a database.
        StatusCode::UNAUTHORIZED => Failure::Missing(reason),
        _ => unhealthy(reason),
    }
}
