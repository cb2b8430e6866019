use super::*;
use kubetrial_harness::{Family, Feature, Os};

fn spec(steps: &str) -> Result<Spec, InputError> {
    parse(
        "bug.yaml",
        &format!("version: 1\nname: bug\nsteps:\n  - create-service: {{name: web}}\n{steps}\n"),
    )
}

#[test]
fn a_mistake_has_its_line_and_the_nearest_valid_word() {
    let cases = [
        (
            "  - delete-servce: web",
            5,
            "did you mean `delete-service`?",
        ),
        (
            "  - change-service:\n      name: web\n      prots: [1]",
            7,
            "did you mean `ports`?",
        ),
        (
            "  - change-service:\n      name: web\n      internal: perhaps",
            7,
            "neither true nor false",
        ),
        (
            "  - change-service:\n      name: web\n      ports: [80, 70000]",
            7,
            "not a port",
        ),
        (
            "  - change-service:\n      name: web\n      ports: [80, 80/tcp]",
            7,
            "only once",
        ),
        (
            "  - change-service:\n      name: web\n      address: 10.0.0",
            7,
            "not an IP address",
        ),
        (
            "  - change-service:\n      local: true\n      name: webb",
            7,
            "did you mean `web`?",
        ),
        (
            "  - expect-reachable:\n      name: web\n      throughuot: 5s",
            7,
            "did you mean `throughout`?",
        ),
        (
            "  - expect-reachable:\n      name: web\n      throughout: 5x",
            7,
            "not a duration",
        ),
        (
            "  - create-service:\n      name: two\n      address: ${service.web.adress}",
            7,
            "did you mean `${service.web.address}`?",
        ),
        (
            "  - create-service: {name: two, wait: false}\n  - delete-resource: ${service.two.public-ip}",
            6,
            "no earlier step",
        ),
        (
            "  - delete-service: web\n  - resync: web",
            6,
            "no Service `web`",
        ),
        ("  - create-service: {name: web}", 5, "already"),
        (
            "  - create-service: {name: Web_2}",
            5,
            "no name for a Service",
        ),
        ("  - delete-node: spare", 5, "`pick-node` must come first"),
        ("  - scale: {to: 1, by: 1}", 5, "either `to` or `by`"),
        (
            "  - scale: {to: 1, via: autoscalr}",
            5,
            "did you mean `autoscaler`?",
        ),
        ("  - delete-resource: mine", 5, "not a resource's id"),
        (
            "  - create-object: {kind: ConfigMap}",
            5,
            "lacks `apiVersion`",
        ),
        ("  - resync: web\n    delete-service: web", 6, ""),
        ("needs: [windos]", 5, "did you mean `windows`?"),
    ];
    let wrong: Vec<String> = cases
        .iter()
        .filter_map(|(steps, line, words)| {
            let error = spec(steps).err();
            let is_right = error
                .as_ref()
                .is_some_and(|error| error.line == Some(*line) && error.message.contains(words));
            (!is_right).then(|| format!("{steps}\n=> {error:?}"))
        })
        .collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn a_later_version_is_refused() {
    let error = parse("bug.yaml", "version: 2\nname: bug\nsteps: []")
        .err()
        .unwrap();
    assert!(error.message.contains("format version 1, not 2"), "{error}");
}

#[test]
fn a_switch_has_the_spellings_of_the_settings() {
    let internal = |value: &str| {
        let text = format!("{{name: web, internal: {value}}}");
        yaml::parse::<format::ServiceOptions>("step.yaml", &text)
            .unwrap()
            .internal
    };
    assert_eq!(
        ["True", "yes", "1", "'true'"].map(internal),
        [Some(true); 4]
    );
    assert_eq!(["FALSE", "off", "0"].map(internal), [Some(false); 3]);
    assert_eq!(internal("null"), None);
}

#[test]
fn steps_imply_needs() {
    let needs = |steps| kubetrial_harness::spec::needs_of(&spec(steps).unwrap()).to_vec();
    assert_eq!(
        needs("  - change-object: {kind: Service, name: web, patch: {}}"),
        []
    );
    assert_eq!(
        needs("  - delete-resource: ${service.web.public-ip}"),
        [Need::Disruption]
    );
    assert_eq!(
        needs("  - scale: {os: windows, by: 1, via: autoscaler}"),
        [Need::Disruption, Need::Os(Os::Windows), Need::ScaleSet]
    );
    assert_eq!(
        needs(
            "  - change-service: {name: web, families: [ipv6], ports: [80, 53/udp]}\nneeds: [alone]"
        ),
        [
            Need::Family(Family::V6),
            Need::Feature(Feature::MixedProtocols),
            Need::Alone
        ]
    );
}

#[test]
fn the_shipped_schema_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../schema/spec-v1.json");
    if std::env::var_os("UPDATE_SCHEMA").is_some() {
        std::fs::write(path, spec_schema()).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).unwrap() == spec_schema(),
        "run this test with UPDATE_SCHEMA=1"
    );
}
