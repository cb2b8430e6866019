//! Microsoft Entra ID, as far as service principals need it.

use std::{collections::HashMap, time::Duration};

use base64::{
    Engine,
    engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD},
};
use jiff::Timestamp;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::{
    Config, Principal,
    error::{ArmError, Result},
    json::Json,
    message::{Reply, Request},
};

pub struct Directory {
    tenant: String,
    principals: Vec<Principal>,
    lifetime: Duration,
    /// Each token that was issued, with its owner and its expiry in Unix seconds.
    tokens: HashMap<String, (Principal, i64)>,
}

impl Directory {
    pub fn new(config: &Config) -> Self {
        Self {
            tenant: config.tenant.clone(),
            principals: config.principals.clone(),
            lifetime: config.token_lifetime,
            tokens: HashMap::new(),
        }
    }

    pub fn add(&mut self, principal: Principal) {
        self.principals.push(principal);
    }

    /// The routes that need no token.
    pub fn route(&mut self, request: &Request) -> Result<Reply> {
        let path = request.path.to_ascii_lowercase();
        let segments: Vec<&str> = path.split('/').skip(1).collect();
        let (tenant, is_token, v2) = match (request.method.as_str(), segments.as_slice()) {
            ("GET", ["metadata", "endpoints"]) => return Ok(endpoints(request)),
            ("GET", ["common", "discovery", "instance"]) => return Ok(self.instance(request)),
            ("POST", [tenant, "oauth2", "token"]) => (tenant, true, false),
            ("POST", [tenant, "oauth2", "v2.0", "token"]) => (tenant, true, true),
            (
                "GET",
                [tenant, ".well-known", "openid-configuration"]
                | [tenant, "v2.0", ".well-known", "openid-configuration"],
            ) => (tenant, false, true),
            _ => return request.unknown_route(),
        };
        if *tenant != "adfs" && !tenant.eq_ignore_ascii_case(&self.tenant) {
            let message = format!(
                "Tenant '{tenant}' not found. The lab's ARM emulator has only '{}'.",
                self.tenant
            );
            return Ok(denial(400, "invalid_request", 90002, &message));
        }
        Ok(if is_token {
            self.sign_in(request, v2)
        } else {
            openid_configuration(&format!("{}/{tenant}", request.origin))
        })
    }

    /// Vouches for the authority that was asked, which has no other name.
    fn instance(&self, request: &Request) -> Reply {
        let (origin, tenant) = (&request.origin, &self.tenant);
        let host = origin.trim_start_matches("https://");
        Reply::ok(json!({
            "tenant_discovery_endpoint": format!("{origin}/{tenant}/v2.0/.well-known/openid-configuration"),
            "api-version": "1.1",
            "metadata": [{"preferred_network": host, "preferred_cache": host, "aliases": [host]}],
        }))
    }

    fn sign_in(&mut self, request: &Request, v2: bool) -> Reply {
        let mut form: HashMap<String, String> =
            form_urlencoded::parse(&request.body).into_owned().collect();
        if let Some((id, secret)) = basic_credentials(request) {
            form.extend([("client_id".into(), id), ("client_secret".into(), secret)]);
        }
        let field = |name: &str| form.get(name).map(String::as_str);
        if field("grant_type") != Some("client_credentials") {
            return denial(
                400,
                "unsupported_grant_type",
                70003,
                "Only client_credentials is supported.",
            );
        }
        let id = field("client_id").unwrap_or_default();
        let Some(principal) = self.principal(id).cloned() else {
            let message = format!(
                "Application with identifier '{id}' was not found in the directory of the lab's ARM emulator."
            );
            return denial(400, "unauthorized_client", 700016, &message);
        };
        let refusal = match (field("client_secret"), field("client_assertion")) {
            (None, None) => Some((
                7000218,
                "The request needs 'client_assertion' or 'client_secret'",
            )),
            (Some(secret), _) if secret != principal.secret => {
                Some((7000215, "Invalid client secret provided"))
            }
            (None, Some(assertion)) if assertion != principal.secret => {
                Some((700211, "No matching federated identity record found"))
            }
            _ if principal.expired => {
                Some((7000222, "The provided client secret keys are expired"))
            }
            _ => None,
        };
        if let Some((code, reason)) = refusal {
            return denial(
                401,
                "invalid_client",
                code,
                &format!("{reason} for app '{id}'."),
            );
        }
        let audience = field("resource").or(field("scope")).unwrap_or_default();
        Reply::ok(self.issue(principal, audience.trim_end_matches("/.default"), v2))
    }

    fn issue(&mut self, principal: Principal, audience: &str, v2: bool) -> Value {
        let now = Timestamp::now().as_second();
        let lifetime = i64::try_from(self.lifetime.as_secs()).unwrap_or(i64::MAX);
        let expiry = now.saturating_add(lifetime);
        let id = &principal.client_id;
        let claims = json!({
            "aud": audience, "tid": self.tenant, "appid": id, "oid": id, "sub": id, "idtyp": "app",
            "iat": now, "nbf": now, "exp": expiry,
        });
        let header = json!({"typ": "JWT", "alg": "RS256"});
        let parts = [
            header.to_string(),
            claims.to_string(),
            Uuid::new_v4().to_string(),
        ];
        let token = parts.map(|part| URL_SAFE_NO_PAD.encode(part)).join(".");
        let mut body = json!({"token_type": "Bearer", "access_token": token});
        self.tokens.insert(token, (principal, expiry));
        if v2 {
            body.set("expires_in", lifetime);
            body.set("ext_expires_in", lifetime);
        } else {
            // The first version of the endpoint writes its numbers as strings.
            body.set("expires_in", lifetime.to_string());
            body.set("expires_on", expiry.to_string());
            body.set("not_before", now.to_string());
            body.set("resource", audience);
        }
        body
    }

    fn principal(&self, client_id: &str) -> Option<&Principal> {
        let mut principals = self.principals.iter();
        principals.find(|principal| principal.client_id.eq_ignore_ascii_case(client_id))
    }

    pub fn authenticate(&self, request: &Request) -> Result<&Principal> {
        let denied = |code, message| Err(ArmError::new(401, code, message));
        let Some(token) = credentials(request, "Bearer") else {
            return denied(
                "AuthenticationFailed",
                "The 'Authorization' header is missing or holds no bearer token.",
            );
        };
        match self.tokens.get(token) {
            None => denied("InvalidAuthenticationToken", "The access token is invalid."),
            Some((_, expiry)) if *expiry <= Timestamp::now().as_second() => denied(
                "ExpiredAuthenticationToken",
                "The access token has expired.",
            ),
            Some((principal, _)) => Ok(principal),
        }
    }

    /// What the Reader or the Contributor role allows.
    pub fn permissions(&self, client_id: &str) -> Reply {
        let permission = match self.principal(client_id) {
            Some(principal) if !principal.read_only => json!({
                "actions": ["*"],
                "notActions": [
                    "Microsoft.Authorization/*/Delete",
                    "Microsoft.Authorization/*/Write",
                    "Microsoft.Authorization/elevateAccess/Action",
                ],
            }),
            _ => json!({"actions": ["*/read"], "notActions": []}),
        };
        Reply::ok(json!({"value": [permission]}))
    }
}

fn credentials<'a>(request: &'a Request, scheme: &str) -> Option<&'a str> {
    let (given, credentials) = request.header("authorization")?.split_once(' ')?;
    given.eq_ignore_ascii_case(scheme).then_some(credentials)
}

fn basic_credentials(request: &Request) -> Option<(String, String)> {
    let pair = String::from_utf8(STANDARD.decode(credentials(request, "Basic")?).ok()?).ok()?;
    let (id, secret) = pair.split_once(':')?;
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    Some((decode(id), decode(secret)))
}

fn denial(status: u16, error: &str, code: u32, message: &str) -> Reply {
    let description = format!("AADSTS{code}: {message}");
    Reply::json(
        status,
        json!({"error": error, "error_description": description, "error_codes": [code]}),
    )
}

fn openid_configuration(authority: &str) -> Reply {
    Reply::ok(json!({
        "issuer": format!("{authority}/v2.0"),
        "authorization_endpoint": format!("{authority}/oauth2/v2.0/authorize"),
        "token_endpoint": format!("{authority}/oauth2/v2.0/token"),
        "token_endpoint_auth_methods_supported": ["client_secret_post", "private_key_jwt", "client_secret_basic"],
    }))
}

/// What `az cloud register` and the SDKs read to learn of a custom cloud.
fn endpoints(request: &Request) -> Reply {
    let own = format!("{}/", request.origin);
    let cloud = json!({
        "name": "KubetrialLab",
        "resourceManager": own, "portal": own, "gallery": own, "graph": own, "graphAudience": own,
        "portalEndpoint": own, "galleryEndpoint": own, "graphEndpoint": own,
        "authentication": {"loginEndpoint": own, "audiences": [own], "tenant": "common", "identityProvider": "AAD"},
        "suffixes": {},
    });
    match request.parameter("api-version") {
        Some("2019-05-01" | "2020-06-01") => Reply::ok(json!([cloud])),
        _ => Reply::ok(cloud),
    }
}
