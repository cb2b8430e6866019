//! What the typed views of ARM and Kubernetes objects share.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::json::JsonExt;

/// An object that lacks a field that verdicts rest on, or has it in another form.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot read {object}: {problem}")]
pub struct Unreadable {
    object: String,
    problem: String,
}

/// The view `T` of `object`.
pub(crate) fn read<T: DeserializeOwned>(object: &Value) -> Result<T, Unreadable> {
    T::deserialize(object).map_err(|problem| Unreadable {
        object: match (object.arm_id("/id"), object.text("/kind")) {
            (Some(id), _) => id.short().to_owned(),
            (None, kind) => format!("{} `{}`", kind.unwrap_or("the object"), object.name()),
        },
        problem: problem.to_string(),
    })
}

/// For an optional collection, which Go's encoder may also write as `null`.
pub(crate) fn or_empty<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

/// An enum of words that are read in any case, as ARM and the provider read them.
macro_rules! words {
    ($name:ident { $($variant:ident = $word:literal),* $(,)? }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
        #[serde(try_from = "String")]
        pub(crate) enum $name {
            $($variant),*
        }

        impl TryFrom<String> for $name {
            type Error = String;

            fn try_from(word: String) -> Result<Self, String> {
                $(if word.eq_ignore_ascii_case($word) {
                    return Ok(Self::$variant);
                })*
                Err(format!("`{word}` is none of {}", [$($word),*].join(", ")))
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(match self {
                    $(Self::$variant => $word),*
                })
            }
        }
    };
}
pub(crate) use words;
