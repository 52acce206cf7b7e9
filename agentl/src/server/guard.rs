//! Who may use the server: holders of its token, or programs on this machine, but never a web page.

use std::net::IpAddr;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::{Next, from_fn, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use base64::Engine;
use subtle::ConstantTimeEq;

use super::Hub;
use super::routes::Refusal;

pub(super) fn around(api: Router, pages: Router, hub: Arc<Hub>) -> Router {
    api.route_layer(from_fn(refuse_browsers)).merge(pages).route_layer(from_fn_with_state(hub, authorise))
}

/// Claiming a task is a `GET`, which any page can make a browser send, even with stored credentials.
async fn refuse_browsers(request: Request, next: Next) -> Response {
    let headers = request.headers();
    let is_browser = headers.contains_key(header::ORIGIN)
        || headers.contains_key("sec-fetch-site")
        || text(headers, header::USER_AGENT).starts_with("Mozilla/");
    match is_browser {
        true => Refusal(StatusCode::FORBIDDEN, "this route is for programs; a browser can open /runs".into())
            .into_response(),
        false => next.run(request).await,
    }
}

async fn authorise(State(hub): State<Arc<Hub>>, request: Request, next: Next) -> Response {
    match &hub.options.token {
        Some(token) if !holds(request.headers(), token) => {
            let refusal = Refusal(
                StatusCode::UNAUTHORIZED,
                "send the token: http://agentl:TOKEN@HOST:PORT, or as a bearer token".into(),
            );
            ([(header::WWW_AUTHENTICATE, "Basic realm=\"agentl\"")], refusal).into_response()
        }
        // A page can point its own domain at loopback, but it cannot change the name in the request.
        None if !names_loopback(text(request.headers(), header::HOST)) => Refusal(
            StatusCode::FORBIDDEN,
            "with no token, this server answers only as localhost or 127.0.0.1".into(),
        )
        .into_response(),
        _ => next.run(request).await,
    }
}

/// The token may be a bearer token, or the user name or password of a URL.
fn holds(headers: &HeaderMap, token: &str) -> bool {
    let is_token = |offered: &[u8]| bool::from(offered.ct_eq(token.as_bytes()));
    match text(headers, header::AUTHORIZATION).split_once(' ') {
        Some((scheme, offered)) if scheme.eq_ignore_ascii_case("bearer") => {
            is_token(offered.trim().as_bytes())
        }
        Some((scheme, encoded)) if scheme.eq_ignore_ascii_case("basic") => {
            let credentials =
                base64::engine::general_purpose::STANDARD.decode(encoded.trim()).unwrap_or_default();
            credentials.splitn(2, |&byte| byte == b':').any(is_token)
        }
        _ => false,
    }
}

fn names_loopback(host: &str) -> bool {
    let Ok(authority) = host.parse::<http::uri::Authority>() else { return false };
    let name = authority.host().trim_matches(['[', ']']);
    name.eq_ignore_ascii_case("localhost") || name.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

pub(super) fn text(headers: &HeaderMap, name: header::HeaderName) -> &str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}
