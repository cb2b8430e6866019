//! The tags of groups and resources.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::{
    cloud::Cloud,
    error::{Result, refuse},
    json::Json,
    key,
    message::{Reply, Request},
};

impl Cloud {
    /// `Microsoft.Resources/tags/default` of a resource.
    pub fn resource_tags(&mut self, request: &Request) -> Result<Reply> {
        self.group(&request.path)?;
        let resource = self.store.require(key::top_level(&request.path))?.clone();
        let tags = tags_after(request, resource.doc.at("tags"))?;
        if !request.is_read() {
            self.check_writable(request, &resource.id, Some(&resource))?;
            self.store.update(&resource.key, |resource| {
                Arc::make_mut(&mut resource.doc).set("tags", tags.clone());
                resource.version += 1;
            });
        }
        Ok(tags_reply(request, &tags))
    }
}

/// What a request for `tags/default` makes of `tags`.
pub fn tags_after(request: &Request, tags: &Value) -> Result<Value> {
    let mut all = tags.as_object().cloned().unwrap_or_default();
    match request.method.as_str() {
        "GET" => {}
        "PUT" | "PATCH" => {
            let body = request.json()?;
            let given = check_tags(body.at("properties/tags"))?;
            let given = given.as_object().cloned().unwrap_or_default();
            match body.text("operation").to_ascii_lowercase().as_str() {
                "merge" => all.extend(given),
                "delete" => all.retain(|name, _| !given.contains_key(name)),
                _ => all = given,
            }
        }
        _ => return request.unknown_route(),
    }
    Ok(all.into())
}

pub fn tags_reply(request: &Request, tags: &Value) -> Reply {
    Reply::ok(json!({
        "id": request.path,
        "name": "default",
        "type": "Microsoft.Resources/tags",
        "properties": {"tags": tags},
    }))
}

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
