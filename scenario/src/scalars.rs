//! Values that have a spelling of their own.

use std::borrow::Cow;
use std::fmt;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::MapAccessDeserializer;
use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use kubetrial_harness::Port;
use kubetrial_harness::settings::{parse_duration, parse_switch};
use kubetrial_harness::trial::internals::Origin;

/// A spec's name.
#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline, extend("pattern" = "^[A-Za-z0-9_.-]+(::[A-Za-z0-9_.-]+)*$"))]
pub(super) struct SpecName(pub String);

impl TryFrom<String> for SpecName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let is_word = |part: &str| {
            !part.is_empty()
                && part
                    .chars()
                    .all(|letter| letter.is_ascii_alphanumeric() || "_.-".contains(letter))
        };
        if !name.split("::").all(is_word) {
            return Err(format!(
                "{name:?} is no name for a spec; use letters, digits, `_`, `.` and `-`, as in bugs::lost_rule"
            ));
        }
        Ok(Self(if name.contains("::") {
            name
        } else {
            format!("yaml::{name}")
        }))
    }
}

/// A duration with a unit: `30s`, `5m`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct Period(pub Duration);

impl TryFrom<String> for Period {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        parse_duration(&text).map(Self)
    }
}

impl From<Period> for String {
    fn from(period: Period) -> Self {
        humantime::format_duration(period.0).to_string()
    }
}

/// `80`, `80/tcp` or `53/udp`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PortNumber(pub Port);

impl<'de> Deserialize<'de> for PortNumber {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Spelling;
        impl Visitor<'_> for Spelling {
            type Value = PortNumber;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a port, as in 80 or 53/udp")
            }

            fn visit_u64<E: Error>(self, number: u64) -> Result<PortNumber, E> {
                self.visit_str(&number.to_string())
            }

            fn visit_str<E: Error>(self, text: &str) -> Result<PortNumber, E> {
                let (number, protocol) = text.split_once('/').unwrap_or((text, "tcp"));
                match (number.parse(), protocol.to_lowercase().as_str()) {
                    (Ok(number @ 1..), "tcp") => Ok(PortNumber(Port::Tcp(number))),
                    (Ok(number @ 1..), "udp") => Ok(PortNumber(Port::Udp(number))),
                    _ => Err(E::custom(format!(
                        "`{text}` is not a port; write 1 to 65535, as in 80 or 53/udp"
                    ))),
                }
            }
        }
        deserializer.deserialize_any(Spelling)
    }
}

impl Serialize for PortNumber {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Port::Tcp(number) => serializer.serialize_u16(number),
            Port::Udp(number) => serializer.collect_str(&format_args!("{number}/udp")),
            other => Err(serde::ser::Error::custom(format!(
                "YAML specs cannot write {other:?}"
            ))),
        }
    }
}

impl JsonSchema for PortNumber {
    fn schema_name() -> Cow<'static, str> {
        "Port".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "description": "80, 80/tcp or 53/udp.",
            "type": ["integer", "string"], "minimum": 1, "maximum": 65535, "pattern": "^[0-9]+(/(tcp|udp|TCP|UDP))?$",
        })
    }
}

/// A Service's name, or the long form.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Reach(pub ReachOptions);

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReachOptions {
    /// The Service's name.
    pub name: String,
    /// Expect it from now on for this long, instead of eventually.
    pub throughout: Option<Period>,
    /// Only from this sender: `pod`, `runner`, or an address, whose packet is followed through ARM's state.
    #[schemars(with = "Option<String>")]
    pub from: Option<Origin>,
}

// An untagged enum would lose the line of a mistake.
impl<'de> Deserialize<'de> for Reach {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Forms;
        impl<'de> Visitor<'de> for Forms {
            type Value = ReachOptions;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a Service's name, or a mapping with `name` and `throughout`")
            }

            fn visit_str<E: Error>(self, name: &str) -> Result<ReachOptions, E> {
                Ok(ReachOptions {
                    name: name.to_owned(),
                    throughout: None,
                    from: None,
                })
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<ReachOptions, A::Error> {
                ReachOptions::deserialize(MapAccessDeserializer::new(map))
            }
        }
        deserializer.deserialize_any(Forms).map(Self)
    }
}

impl JsonSchema for Reach {
    fn schema_name() -> Cow<'static, str> {
        "Reach".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({"anyOf": [{"type": "string"}, generator.subschema_for::<ReachOptions>()]})
    }
}

/// A `bool` or an optional one, spelled as in the settings: YAML alone does not take `1`.
pub(super) fn switch<'de, D: Deserializer<'de>, T: From<bool> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    let text = match Value::deserialize(deserializer)? {
        Value::Null => return Ok(T::default()),
        Value::String(text) => text,
        other => other.to_string(),
    };
    parse_switch(&text).map(T::from).map_err(D::Error::custom)
}

pub(super) fn os(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"enum": ["linux", "windows", "Linux", "Windows"]})
}

pub(super) fn families(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "array", "items": {"enum": ["ipv4", "ipv6", "IPv4", "IPv6"]}, "minItems": 1, "maxItems": 2})
}

/// Labels and annotations are text, but need no quotes here.
pub(super) fn texts(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "additionalProperties": {"type": ["string", "number", "boolean", "null"]}})
}
