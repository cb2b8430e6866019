//! Flexible scale sets, which only the out-of-tree provider knows.

use libtest_mimic::Trial;

use super::out_of_tree::provider_binary;
use super::{is_green, strict};
use crate::support::only_if;

const RELEASE: &str = "v1.34.3";

pub fn tests() -> Vec<Trial> {
    let at_hand = provider_binary(RELEASE).is_some();
    let mut tests = only_if(at_hand, tests![services_follow_their_vms]);
    tests.extend(tests![the_in_tree_provider_is_not_asked_for_a_service]);
    tests
}

fn services_follow_their_vms() {
    let specs = "vmss-flex::(lb::external|nodes::match_instances|pools::scale_out_and_in)";
    let call = strict("--flavor vmss-flex --ccm", specs);
    let ran = call.arg(provider_binary(RELEASE).unwrap()).run().exits(0);
    for spec in [
        "lb::external",
        "nodes::match_instances",
        "pools::scale_out_and_in",
    ] {
        is_green(&ran, spec);
    }
}

fn the_in_tree_provider_is_not_asked_for_a_service() {
    let specs = "vmss-flex::(lb::external|nodes::match_instances)";
    let ran = strict("--flavor vmss-flex", specs).run().exits(101);
    is_green(&ran, "nodes::match_instances");
    assert_eq!(ran.test("lb::external")["status"], "blocked");
    ran.says("the in-tree provider does not know Flexible scale sets");
}
