//! The tags of groups and resources.

use serde_json::Value;

use crate::{
    error::{Result, refuse},
    message::Request,
};

/// Whether `tags` pass the request's `$filter`.
pub fn has_wanted_tag(request: &Request, tags: &Value) -> bool {
    let Some(name) = request.filter("tagName eq") else {
        return true;
    };
    let wanted = request.filter("tagValue eq");
    tags.as_object().into_iter().flatten().any(|(tag, value)| {
        tag.eq_ignore_ascii_case(name) && wanted.is_none_or(|wanted| value == wanted)
    })
}

/// Returns valid tags, which may be absent.
pub fn check_tags(tags: &Value) -> Result<Value> {
    let Some(pairs) = tags.as_object() else {
        return match tags {
            Value::Null => Ok(Value::Null),
            _ => refuse("InvalidRequestContent", "Tags must be an object."),
        };
    };
    for (name, value) in pairs {
        if name.contains(['<', '>', '%', '&', '\\', '?', '/']) {
            let message =
                format!("The tag name '{name}' has one of the reserved characters <>%&\\?/.");
            return refuse("InvalidTagNameCharacters", message);
        }
        if value
            .as_str()
            .is_none_or(|value| value.chars().count() > 256)
        {
            let message =
                format!("The value of tag '{name}' must be a string of at most 256 characters.");
            return refuse("InvalidTagValueLength", message);
        }
    }
    Ok(tags.clone())
}
