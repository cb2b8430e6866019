//! Lists, a page at a time.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use serde_json::{Value, json};

use crate::{
    error::{Result, refuse},
    json::Json,
    message::{Reply, Request},
};

/// Small at first, so that ordinary lists have several pages, one of them empty.
const FIRST_PAGES: [usize; 4] = [3, 0, 10, 50];
const LATER_PAGES: usize = 200;
const TOKEN: &str = "$skiptoken";

/// The requested page of `items`, in the order of their keys. A page starts after a key, not at
/// an offset, so that changes between pages neither repeat nor hide what stays.
pub fn page<K: AsRef<str>, T>(
    request: &Request,
    items: impl Iterator<Item = (K, T)>,
    render: impl Fn(T) -> Value,
) -> Result<Reply> {
    let (number, mut after) = match request.parameter(TOKEN).map(decode) {
        None => (0, String::new()),
        Some(Some(position)) => position,
        Some(None) => return refuse("InvalidSkipToken", "The skip token is not valid."),
    };
    let mut items: Vec<_> = items.filter(|(key, _)| *key.as_ref() > *after).collect();
    items.sort_by(|(a, _), (b, _)| a.as_ref().cmp(b.as_ref()));
    let size = FIRST_PAGES.get(number).copied().unwrap_or(LATER_PAGES);
    let more = items.len() > size;
    items.truncate(size);
    if let Some((last, _)) = items.last() {
        after = last.as_ref().to_owned();
    }
    let mut body = json!({});
    body.set(
        "value",
        Value::from_iter(items.into_iter().map(|(_, item)| render(item))),
    );
    if more {
        let token = URL_SAFE_NO_PAD.encode(format!("{}:{after}", number.saturating_add(1)));
        let kept = request.query.iter();
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(kept.filter(|(name, _)| !name.eq_ignore_ascii_case(TOKEN)))
            .append_pair(TOKEN, &token)
            .finish();
        body.set(
            "nextLink",
            format!("{}{}?{query}", request.origin, request.path),
        );
    }
    Ok(Reply::ok(body))
}

fn decode(token: &str) -> Option<(usize, String)> {
    let text = String::from_utf8(URL_SAFE_NO_PAD.decode(token).ok()?).ok()?;
    let (number, after) = text.split_once(':')?;
    Some((number.parse().ok()?, after.to_owned()))
}
