use jiff::Timestamp;
use kubetrial_model::call::{ArmCall, CallError, Claim, attribute};
use kubetrial_model::check::conduct::Misconduct::{self, *};
use kubetrial_model::check::conduct::{needless_changes, own_failures, repeated_reads};

const SCALE_SET: &str = "virtualMachineScaleSets/demo-mp-0";

fn read(lines: &str) -> Vec<ArmCall> {
    Vec::from_iter(
        lines
            .lines()
            .map(|line| serde_json::from_str(line).unwrap()),
    )
}

fn writes() -> Vec<ArmCall> {
    read(include_str!("recordings/writes.jsonl"))
}

fn resync() -> Vec<ArmCall> {
    read(include_str!("recordings/resync.jsonl"))
}

/// The recording up to its first failure, a write of the scale set, after `change`.
fn failures(change: impl FnOnce(&mut Vec<ArmCall>)) -> Vec<Misconduct> {
    let mut calls = writes();
    calls.truncate(8);
    change(&mut calls);
    Vec::from_iter(own_failures(&calls).into_iter().map(|(_, found)| found))
}

fn answered(method: &str, status: u16, message: &str) -> impl FnOnce(&mut Vec<ArmCall>) {
    move |calls| {
        let (code, message) = ("Bad".into(), message.into());
        calls[7].error = Some(CallError { code, message });
        (calls[7].method, calls[7].status) = (method.into(), status);
    }
}

/// So many of the resync's reads of the first page of public IPs.
fn listed(times: usize) -> Vec<ArmCall> {
    let is_first_page = |call: &ArmCall| {
        call.url.contains("/publicIPAddresses?") && !call.url.contains("skiptoken")
    };
    let (lists, others): (Vec<_>, Vec<_>) = resync().into_iter().partition(is_first_page);
    Vec::from_iter(others.into_iter().chain(lists.into_iter().take(times)))
}

#[test]
fn each_misconduct_gets_its_verdict() {
    verdicts! { Misconduct:
        StaleEtag { .. }, "own-failure", "stale for PUT virtualMachineScaleSets/demo-mp-0" => failures(|_| {});
        Refused { .. }, "own-failure", "demo-mp-0: Bad: too long" => failures(answered("PUT", 400, "too long"));
        Refused { .. }, "own-failure", "PUT virtualMachineScaleSets" => failures(answered("PUT", 404, ""));
        Refused { .. }, "own-failure", "DELETE virtualMachineScaleSets" => failures(answered("DELETE", 409, ""));
        Refused { .. }, "own-failure", "Bad: its operation" => failures(answered("PUT", 200, "its operation"));
        RepeatedRead { .. }, "reads", "read publicIPAddresses 8 times" => repeated_reads(&resync());
        RepeatedRead { .. }, "reads", "5 times" => repeated_reads(&listed(5));
        Restless { .. }, "rest", "a resync changed loadBalancers/demo: all of it" => needless_changes(&writes()[1..2], "a resync");
        Restless { .. }, "rest", "demo-node-nsg: properties.securityRules[" => needless_changes(&writes()[5..6], "a restart");
    }
}

#[test]
fn a_failure_that_the_provider_did_not_cause_is_no_finding() {
    for status in [401, 403, 429, 500, 503] {
        assert_eq!(failures(answered("PUT", status, "")), [], "{status}");
    }
    assert_eq!(failures(answered("GET", 404, "")), []);
    assert_eq!(failures(|calls| calls[7].own_stale_etag = false), []);
    assert_eq!(failures(|calls| calls[7].injected = true), []);
    assert_eq!(failures(|calls| calls[7].caller = "capz".into()), []);
    // Earlier, the same resource met a fault or another writer.
    assert_eq!(failures(|calls| calls[2].injected = true), []);
    assert_eq!(failures(|calls| calls[3].caller = "capz".into()), []);
}

#[test]
fn only_an_earlier_change_of_the_same_resource_excuses_a_failure() {
    let other_writer = |change: fn(&mut ArmCall), place: usize| {
        failures(|calls| {
            let mut other = calls[2].clone();
            other.caller = "kubetrial".into();
            change(&mut other);
            calls.insert(place, other);
        })
    };
    assert_eq!(other_writer(|_| {}, 0), []);
    assert_eq!(other_writer(|_| {}, 8).len(), 1);
    assert_eq!(other_writer(|call| call.method = "GET".into(), 0).len(), 1);
    assert_eq!(other_writer(|call| call.status = 201, 0).len(), 1);
    let namesake = |call: &mut ArmCall| call.url = call.url.replace("demo-mp-0", "demo-mp");
    assert_eq!(other_writer(namesake, 0).len(), 1);

    let named_in_the_error = failures(|calls| {
        answered("PUT", 400, "/x/loadBalancers/DEMO/pool was not found")(calls);
        calls[1].injected = true;
    });
    assert_eq!(named_in_the_error, []);
    let cancelled_later = failures(|calls| {
        answered("PUT", 200, "preempted")(calls);
        calls.push(ArmCall::new(
            calls[7].time,
            "capz",
            "PUT",
            &calls[7].url,
            200,
        ));
    });
    assert_eq!(cancelled_later, []);
}

#[test]
fn a_sync_may_read_a_thing_four_times_and_write_it_unchanged() {
    assert_eq!(repeated_reads(&listed(4)), []);
    let by = |caller: &str, mut calls: Vec<ArmCall>| {
        calls
            .iter_mut()
            .for_each(|call| call.caller = caller.into());
        calls
    };
    assert_eq!(repeated_reads(&by("capz", resync())), []);
    assert_eq!(repeated_reads(&vec![writes().remove(2); 5]), []);
    assert_eq!(needless_changes(&writes()[11..12], "a resync"), []);
    assert_eq!(needless_changes(&by("capz", writes()), "a resync"), []);
}

#[test]
fn a_call_belongs_to_the_test_that_it_names_or_that_ran_alone() {
    let mut calls = writes();
    let claim = |test: &str, until: Timestamp, mark: &str| Claim {
        test: test.into(),
        period: Timestamp::MIN..=until,
        marks: vec![mark.into()],
    };
    let claims = [
        claim("short", calls[2].time, "a2a52f274e"),
        claim("long", calls[4].time, "absent"),
    ];
    attribute(&mut calls, &claims);
    assert_eq!(calls[2].target(), SCALE_SET);
    let tests = Vec::from_iter(calls[..6].iter().map(|call| call.test.as_deref()));
    let (short, long) = (Some("short"), Some("long"));
    assert_eq!(tests, [short, None, None, long, long, None]);
}
