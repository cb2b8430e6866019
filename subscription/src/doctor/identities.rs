//! The three identities: kubetrial's own, CAPZ's and the machines'.

use std::collections::BTreeSet;

use futures::future::{join_all, join3};
use http::Method as Verb;
use kubetrial_model::ArmId;
use kubetrial_model::json::JsonExt;
use serde_json::Value;
use wildmatch::WildMatch;

use super::checkup::{Check, Finding};
use super::{UNSET, machines};
use kubetrial_harness::azure::Arm;
use kubetrial_harness::azure::credential::Method;
use kubetrial_harness::cluster::flavor::Blueprint;
use kubetrial_harness::secrets::Secrets;
use kubetrial_harness::settings::{Settings, Variables};

/// What creating, testing and deleting a cluster takes, in brief.
const ACTIONS: [&str; 8] = [
    "Microsoft.Resources/subscriptions/resourceGroups/write",
    "Microsoft.Resources/subscriptions/resourceGroups/delete",
    "Microsoft.Compute/virtualMachines/write",
    "Microsoft.Compute/virtualMachineScaleSets/write",
    "Microsoft.Network/virtualNetworks/write",
    "Microsoft.Network/loadBalancers/read",
    "Microsoft.Network/loadBalancers/write",
    "Microsoft.Network/publicIPAddresses/write",
];

fn create_principal(arm: &Arm) -> String {
    format!(
        "az ad sp create-for-rbac --name kubetrial --role Contributor --scopes /subscriptions/{}",
        arm.subscription()
    )
}

const EXPORT_PRINCIPAL: &str =
    "export AZURE_TENANT_ID=<tenant> AZURE_CLIENT_ID=<appId> AZURE_CLIENT_SECRET=<password>";

fn grant(arm: &Arm, assignee: &str) -> String {
    format!(
        "az role assignment create --assignee {assignee} --role Contributor --scope /subscriptions/{}",
        arm.subscription()
    )
}

async fn subscription_is_usable(arm: &Arm) -> kubetrial_harness::Result {
    let url = arm.url(
        &format!("/subscriptions/{}", arm.subscription()),
        "2022-12-01",
    );
    let subscription = arm.send(Verb::GET, url, Default::default()).await?.json()?;
    let state = subscription.text("/state").unwrap_or_default();
    kubetrial_harness::ensure!(
        !matches!(state, "Disabled" | "Deleted" | "Warned"),
        "subscription {} is {state}, and takes no new resources",
        arm.subscription()
    );
    Ok(())
}

pub(super) async fn ours(arm: &Arm, variables: &Variables) -> Finding {
    let method = Method::choose(variables).unwrap_or(Method::Cli);
    let way = match method {
        Method::ClientSecret => "a client secret",
        Method::WorkloadIdentity => "workload identity",
        Method::Cli => "the Azure CLI",
        Method::ManagedIdentity => "a managed identity",
    };
    let Err(error) = subscription_is_usable(arm).await else {
        return Check::Credential.passed(format!(
            "signed in to subscription {} with {way}",
            arm.subscription()
        ));
    };
    let failure = Check::Credential.failed(format!("with {way}: {error}"));
    match method {
        Method::Cli => failure.fix("az login"),
        _ => failure.fix(create_principal(arm)).fix(EXPORT_PRINCIPAL),
    }
}

pub(super) async fn check(
    arm: &Arm,
    blueprints: &[Blueprint],
    settings: &Settings,
    secrets: &Secrets,
) -> Vec<Finding> {
    let client = settings.variables.get("AZURE_CLIENT_ID");
    let client = client.filter(|_| !matches!(Method::choose(&settings.variables), Ok(Method::Cli)));
    let capz = blueprints.iter().flat_map(|blueprint| {
        let documents = blueprint.documents.iter();
        let identities = documents.filter(|document| document.is("/kind", "AzureClusterIdentity"));
        identities.map(move |identity| of_capz(arm, identity, blueprint, settings, secrets))
    });
    let assigned: BTreeSet<ArmId> = blueprints
        .iter()
        .flat_map(machines)
        .flat_map(assigned_identities)
        .collect();
    let (permissions, capz, machines) = join3(
        permissions(arm, Check::Permissions, client.unwrap_or("<you>")),
        join_all(capz),
        join_all(assigned.iter().map(|id| of_machines(arm, id))),
    )
    .await;
    let providers = blueprints.iter().filter_map(provider_without_credential);
    [permissions]
        .into_iter()
        .chain(capz)
        .chain(machines)
        .chain(providers)
        .collect()
}

async fn permissions(arm: &Arm, check: Check, who: &str) -> Finding {
    let path = format!(
        "/subscriptions/{}/providers/Microsoft.Authorization/permissions",
        arm.subscription()
    );
    let roles = match arm.list(arm.url(&path, "2022-04-01")).await {
        Ok(roles) if roles.is_empty() => {
            return check.unchecked("ARM lists no role on the subscription");
        }
        Ok(roles) => roles,
        Err(error) => return check.unchecked(error),
    };
    let lacking: Vec<&str> = ACTIONS
        .into_iter()
        .filter(|action| !allows(&roles, action))
        .collect();
    if lacking.is_empty() {
        return check.passed(format!("{who} may create and delete clusters"));
    }
    check
        .failed(format!("{who} lacks {}", lacking.join(", ")))
        .fix(grant(arm, who))
}

/// A role's exceptions hold for that role alone.
fn allows(roles: &[Value], action: &str) -> bool {
    roles.iter().any(|role| {
        let names = |list| {
            role.texts(list)
                .iter()
                .any(|pattern| WildMatch::new_case_insensitive(pattern).matches(action))
        };
        names("/actions") && !names("/notActions")
    })
}

async fn of_capz(
    arm: &Arm,
    identity: &Value,
    blueprint: &Blueprint,
    settings: &Settings,
    secrets: &Secrets,
) -> Finding {
    let (check, variables) = (Check::CapzIdentity, &settings.variables);
    let field = |pointer| identity.text(pointer).unwrap_or_default();
    let (kind, tenant, client) = (
        field("/spec/type"),
        field("/spec/tenantID"),
        field("/spec/clientID"),
    );
    let lacking = |why: &str| {
        let text = format!(
            "CAPZ needs a credential of its own, and cannot use the Azure CLI's login: {why}"
        );
        check
            .failed(text)
            .fix(create_principal(arm))
            .fix(EXPORT_PRINCIPAL)
    };
    let in_kind = variables.get("KUBETRIAL_MANAGEMENT_KUBECONFIG").is_none();
    match kind {
        _ if tenant == UNSET || client == UNSET => {
            return lacking("AZURE_TENANT_ID or AZURE_CLIENT_ID is not set");
        }
        "ServicePrincipal" | "ManualServicePrincipal" => {}
        "WorkloadIdentity" if in_kind => {
            return lacking(
                "Azure does not trust a new kind cluster's tokens, so WorkloadIdentity needs --management-kubeconfig",
            );
        }
        _ => {
            return check.unchecked(format!(
                "only CAPZ's own pod can sign in as {client}, by {kind}"
            ));
        }
    }
    let secret = blueprint.documents.iter().find(|document| {
        document.is("/kind", "Secret") && document.name() == field("/spec/clientSecret/name")
    });
    let Some(value) = secret.and_then(|secret| secret.text("/stringData/clientSecret")) else {
        let namespace_is_new = field("/spec/clientSecret/namespace") == blueprint.namespace
            && variables.get("CLUSTER_NAME").is_none();
        let is_nowhere = secret.is_none() && (in_kind || namespace_is_new);
        return match variables.get("AZURE_CLIENT_SECRET") {
            None if is_nowhere => lacking("AZURE_CLIENT_SECRET is not set"),
            Some(_) if is_nowhere => check.failed(format!(
                "the identity {} needs the Secret {}, which the template does not hold; write ${{AZURE_CLUSTER_IDENTITY_SECRET_NAME}} there for one that holds AZURE_CLIENT_SECRET",
                identity.name(),
                field("/spec/clientSecret/name")
            )),
            _ => check.unchecked(format!("the secret of {client} is not AZURE_CLIENT_SECRET")),
        };
    };
    let principal = [
        ("AZURE_TENANT_ID", tenant),
        ("AZURE_CLIENT_ID", client),
        ("AZURE_CLIENT_SECRET", value),
    ];
    if matches!(Method::choose(variables), Ok(Method::ClientSecret))
        && principal
            .iter()
            .all(|(name, value)| variables.get(name) == Some(value))
    {
        return check.passed("CAPZ signs in as the same service principal");
    }
    secrets.add(value);
    let as_capz = principal
        .into_iter()
        .chain([("KUBETRIAL_CREDENTIAL", "client-secret")]);
    let capz = match Arm::new(
        &variables.clone().under(&as_capz.collect()),
        &settings.timeouts,
        secrets,
    ) {
        Ok(capz) => capz,
        Err(error) => return lacking(&error.0),
    };
    match subscription_is_usable(&capz).await {
        Ok(()) => permissions(&capz, check, client).await,
        Err(error) => lacking(&format!("as {client}: {error}")),
    }
}

fn assigned_identities(machine: &Value) -> impl Iterator<Item = ArmId> {
    let identities = machine.items("/userAssignedIdentities").iter();
    identities.filter_map(|identity| {
        identity
            .text("/providerID")?
            .trim_start_matches("azure://")
            .parse()
            .ok()
    })
}

async fn of_machines(arm: &Arm, id: &ArmId) -> Finding {
    let (check, name, group) = (Check::VmIdentity, id.name(), id.group());
    let principal = format!(
        "\"$(az identity show --resource-group {group} --name {name} --query principalId --output tsv)\""
    );
    match arm.get(arm.url_of(id)).await {
        Ok(Some(_)) => check.passed(format!("the machines' identity {group}/{name} exists")),
        Ok(None) => check
            .failed(format!(
                "the machines' identity {group}/{name} does not exist"
            ))
            .fix(format!(
                "az group create --name {group} --location \"${{AZURE_LOCATION:-eastus}}\""
            ))
            .fix(format!(
                "az identity create --resource-group {group} --name {name}"
            ))
            .fix(grant(arm, &principal)),
        Err(error) => check.unchecked(error),
    }
}

/// CAPZ hands its secret to the cloud provider of machines that have no identity.
fn provider_without_credential(blueprint: &Blueprint) -> Option<Finding> {
    let mut documents = blueprint.documents.iter();
    let identity = documents.find(|document| document.is("/kind", "AzureClusterIdentity"))?;
    let kind = identity
        .text("/spec/type")
        .filter(|kind| !kind.ends_with("ServicePrincipal"))?;
    let has_none = |machine: &Value| {
        machine
            .text("/identity")
            .is_none_or(|identity| identity == "None")
    };
    let all: Vec<&Value> = machines(blueprint).collect();
    (!all.is_empty() && all.into_iter().all(has_none)).then(|| {
        Check::VmIdentity.warning(format!(
            "the machines have no identity, and with {kind} CAPZ has no secret to give their cloud provider"
        ))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_exception_holds_only_within_its_role() {
        let reader = json!({"actions": ["*/read"]});
        let no_deleting = json!({"actions": ["*"], "notActions": ["microsoft.resources/*/Delete"]});
        let lacking = |roles: &[Value]| {
            ACTIONS
                .iter()
                .filter(|action| !allows(roles, action))
                .count()
        };
        assert_eq!(lacking(&[reader]), ACTIONS.len() - 1);
        assert_eq!(lacking(std::slice::from_ref(&no_deleting)), 1);
        assert_eq!(
            lacking(&[no_deleting, json!({"actions": ["Microsoft.Resources/*"]})]),
            0
        );
    }
}
