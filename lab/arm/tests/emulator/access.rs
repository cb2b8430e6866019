//! Signing in, and what every call is checked for.

use std::time::Duration;

use kubetrial_arm_emulator::Principal;
use reqwest::Method;
use serde_json::json;

use crate::{bodies::*, client::*};

#[tokio::test]
async fn each_token_endpoint_has_its_own_number_format() {
    let mut arm = Arm::start().await;
    for tenant in ["tenant", "adfs"] {
        let v1 = arm
            .sign_in(
                &format!("{tenant}/oauth2/token"),
                "app",
                ("client_secret", SECRET),
            )
            .await;
        assert_eq!(v1.body["expires_in"], "3599");
        assert!(v1.body["expires_on"].is_string());

        let discovered = arm
            .get(&format!("/{tenant}/.well-known/openid-configuration"))
            .await;
        let url = discovered["token_endpoint"].as_str().unwrap();
        let v2 = arm.sign_in(url, "app", ("client_assertion", SECRET)).await;
        assert_eq!(v2.body["expires_in"], 3599);
        arm.token = v2.body["access_token"].as_str().unwrap().into();
        assert_eq!(arm.token.split('.').count(), 3);
        assert_eq!(arm.get(GROUP).await["name"], "rg");
    }
}

#[tokio::test]
async fn a_failed_sign_in_says_why() {
    let expired = Principal {
        expired: true,
        ..Principal::new("old", SECRET)
    };
    let arm = Arm::empty(|config| config.principals.push(expired)).await;
    for (tenant, id, credential, code) in [
        (
            "tenant",
            "app",
            ("client_secret", "wrong"),
            "AADSTS7000215:",
        ),
        (
            "tenant",
            "app",
            ("client_assertion", "wrong"),
            "AADSTS700211:",
        ),
        ("tenant", "app", ("scope", "none"), "AADSTS7000218:"),
        ("tenant", "old", ("client_secret", SECRET), "AADSTS7000222:"),
        (
            "tenant",
            "nobody",
            ("client_secret", SECRET),
            "AADSTS700016:",
        ),
        ("other", "app", ("client_secret", SECRET), "AADSTS90002:"),
    ] {
        let answer = arm
            .sign_in(&format!("{tenant}/oauth2/token"), id, credential)
            .await;
        let description = answer.body["error_description"].as_str().unwrap();
        assert!(
            answer.status >= 400 && description.starts_with(code),
            "{description}"
        );
    }
}

#[tokio::test]
async fn every_call_needs_a_live_token() {
    let mut arm = Arm::empty(|config| config.token_lifetime = Duration::ZERO).await;
    arm.try_get(GROUP)
        .await
        .is_error(401, "ExpiredAuthenticationToken");
    arm.token.push('x');
    arm.try_get(GROUP)
        .await
        .is_error(401, "InvalidAuthenticationToken");
    let bare = arm.http.get(arm.emulator.endpoint().join(GROUP).unwrap());
    Answer::to(bare).await.is_error(401, "AuthenticationFailed");
}

#[tokio::test]
async fn every_call_needs_the_subscription_and_an_api_version() {
    let arm = Arm::start().await;
    arm.try_get("/subscriptions/other/resourceGroups/rg")
        .await
        .is_error(404, "SubscriptionNotFound");
    arm.try_get(&format!("{GROUP}?api-version="))
        .await
        .is_error(400, "MissingApiVersionParameter");
}

#[tokio::test]
async fn a_reader_cannot_write_and_is_told_so() {
    let reader = Principal {
        read_only: true,
        ..Principal::new("reader", SECRET)
    };
    let mut arm = Arm::with(|config| config.principals.push(reader)).await;
    let permissions = "/subscriptions/sub/providers/Microsoft.Authorization/permissions";
    assert_eq!(arm.list(permissions).await[0]["actions"], json!(["*"]));
    arm.become_principal("reader").await;
    assert_eq!(arm.list(permissions).await[0]["actions"], json!(["*/read"]));
    arm.try_delete(GROUP)
        .await
        .is_error(403, "AuthorizationFailed");
}

#[tokio::test]
async fn an_unknown_route_is_an_error_and_is_reported() {
    let arm = Arm::start().await;
    let mut reported = arm.emulator.unknown_routes();
    for path in [
        network("azureFirewalls"),
        format!("{SUBNET}/more"),
        "/nothing".into(),
    ] {
        arm.try_get(&path).await.is_error(400, "RouteNotEmulated");
        assert_eq!(reported.try_recv().unwrap(), format!("GET {path}"));
    }
    arm.try_get(VM).await.is_error(404, "ResourceNotFound");
    assert!(reported.try_recv().is_err());
}

#[tokio::test]
async fn dropping_it_closes_the_port_and_open_connections() {
    let arm = Arm::start().await;
    let request = arm.request(Method::GET, GROUP);
    drop(arm.emulator);
    let closed = async { while request.try_clone().unwrap().send().await.is_ok() {} };
    tokio::time::timeout(Duration::from_secs(120), closed)
        .await
        .unwrap();
}
