use kubetrial_model::topology::{Pool, PoolKind, Topology};
use kubetrial_model::version::Version;
use kubetrial_model::{Family, Os};

use super::world::World;
use super::*;
use kubetrial_harness::Need;
use kubetrial_scenario::Scenario;

fn shape(provider: Provider) -> Shape {
    let pool = |os: Os| Pool::new(os.to_string(), PoolKind::ScaleSet, os, 2);
    let mut topology = Topology::default();
    topology.families = vec![Family::V4, Family::V6];
    topology.pools = vec![pool(Os::Linux), pool(Os::Windows)];
    Shape {
        topology,
        provider,
        can_be_steered: true,
    }
}

#[test]
fn every_sequence_is_a_valid_spec_that_takes_back_what_it_did() {
    let (shape, mut coverage) = (shape(Provider::Hidden), coverage::Coverage::default());
    for index in 0..150 {
        let steps = generate::sequence(&shape, 7, index);
        let text = spec_text("one", &steps);
        assert_eq!(
            kubetrial_scenario::parse("one.yaml", &text)
                .err()
                .map(|error| error.to_string()),
            None,
            "{text}"
        );
        let mut world = World::new(&shape);
        assert!(steps.iter().all(|step| world.take(step)), "{text}");
        assert!(
            world.services.is_empty()
                && world.resources.is_empty()
                && (world.replicas == 2 || world.node == world::Node::Deleted),
            "{text}"
        );
        coverage.count(&steps, 2);
    }
    assert!(
        coverage.line(1.0).contains("18 of 18 actions"),
        "{}",
        coverage.line(1.0)
    );
}

#[test]
fn what_a_provider_lacks_is_not_generated() {
    let needs_a_feature = |provider: Provider| {
        let shape = shape(provider);
        let mut needs = (0..50).flat_map(|index| {
            Scenario::new(generate::sequence(&shape, 1, index), true)
                .unwrap()
                .needs
        });
        needs.any(|need| matches!(need, Need::Feature(_)))
    };
    assert!(needs_a_feature(Provider::Hidden));
    assert!(!needs_a_feature(Provider::InTree(Some(Version::new(
        1, 29, 4
    )))));
}

#[test]
fn joined_sequences_shrink_to_what_a_failure_needs() {
    let shape = shape(Provider::Hidden);
    // A made-up bug: deleting an internal Service with the policy Local.
    let fails = |steps: &[Step]| {
        let mut world = World::new(&shape);
        steps.iter().any(|step| {
            let is_hit = matches!(step, Step::DeleteService(name) if world.services.get(name).is_some_and(|it| it.internal.and(it.local) == Some(true)));
            assert!(world.take(step));
            is_hit
        })
    };
    for seed in 0..5 {
        let joined = |count| {
            let steps = (0..count).flat_map(|index| generate::sequence(&shape, seed, index));
            World::prune(&shape, steps.collect())
        };
        let mut steps = (12..60).map(joined).find(|steps| fails(steps)).unwrap();
        while let Some(simpler) = shrink::candidates(&shape, &steps)
            .into_iter()
            .find(|candidate| fails(candidate))
        {
            assert!(Scenario::new(simpler.clone(), true).is_ok());
            steps = simpler;
        }
        let name = &json!(steps)[1]["delete-service"];
        assert_eq!(
            json!(steps),
            json!([{"create-service": {"name": name, "internal": true, "local": true}}, {"delete-service": name}])
        );
    }
}

#[test]
fn steering_covers_more_pairs_than_chance_and_repeats_with_its_seed() {
    let shape = shape(Provider::Hidden);
    let pairs = |sequences: Vec<Vec<Step>>| {
        let actions = sequences.iter().map(|steps| coverage::actions(steps, 2));
        let pairs = actions.flat_map(|all| Vec::from_iter(all.windows(2).map(<[_]>::to_vec)));
        std::collections::BTreeSet::from_iter(pairs).len()
    };
    let steered = || Vec::from_iter(Sequences::new(shape.clone(), 3).take(40));
    let by_chance = (0..40).map(|index| generate::sequence(&shape, 3, index));
    assert!(pairs(steered()) > pairs(by_chance.collect()));
    assert_eq!(steered(), steered());
}
