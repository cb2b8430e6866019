//! Simpler sequences to try in place of one that fails.

use super::world::{Shape, World, address_of, resource_in};
use kubetrial_scenario::format::{ServiceOptions, Step};

/// Every sensible simplification of `steps`, the boldest first, since each try costs a cluster.
pub(super) fn candidates(shape: &Shape, steps: &[Step]) -> Vec<Vec<Step>> {
    let without = |unwanted: &dyn Fn(usize, &Step) -> bool| -> Vec<Step> {
        steps
            .iter()
            .enumerate()
            .filter(|(index, step)| !unwanted(*index, step))
            .map(|(_, step)| step.clone())
            .collect()
    };
    let last = steps.last().and_then(service_in);
    let is_bystander = |step: &Step| service_in(step).is_none() && !supplies_a_service(step, steps);
    let last_service = without(&|_, step| {
        is_bystander(step) || service_in(step).is_some_and(|name| Some(name) != last)
    });
    let mut all = vec![
        last_service.clone(),
        last_service
            .iter()
            .filter(|step| service_in(step).is_some())
            .map(plain)
            .collect(),
        without(&|_, step| is_bystander(step)),
        merged(steps),
        steps
            .iter()
            .filter(|step| !supplies_a_service(step, steps))
            .map(plain)
            .collect(),
    ];
    let mut length = steps.len() / 2;
    while length > 0 {
        all.extend(
            (0..steps.len())
                .step_by(length)
                .map(|start| without(&|index, _| (start..start + length).contains(&index))),
        );
        length /= 2;
    }
    for (index, step) in steps.iter().enumerate() {
        if let Step::CreateService(options) = step {
            all.extend(simpler(options).into_iter().map(|options| {
                [
                    &steps[..index],
                    &[Step::CreateService(options)],
                    &steps[index + 1..],
                ]
                .concat()
            }));
        }
    }
    let mut sensible: Vec<Vec<Step>> = Vec::new();
    for candidate in all
        .into_iter()
        .map(|candidate| World::prune(shape, candidate))
    {
        // What no Service asks for any longer may go in the same try.
        let is_orphan =
            |step: &Step| supplies_a_service(step, steps) && !supplies_a_service(step, &candidate);
        let candidate = World::prune(
            shape,
            candidate
                .iter()
                .filter(|step| !is_orphan(step))
                .cloned()
                .collect(),
        );
        // Without a Service the provider has nothing to do.
        if candidate != steps
            && candidate.iter().any(|step| service_in(step).is_some())
            && !sensible.contains(&candidate)
        {
            sensible.push(candidate);
        }
    }
    sensible
}

/// Whether `part` is `whole` less some steps. If that passed, the part is not worth a cluster.
pub(super) fn is_part_of(part: &[Step], whole: &[Step]) -> bool {
    let mut rest = whole.iter();
    part.iter().all(|step| rest.any(|other| other == step))
}

fn service_in(step: &Step) -> Option<&str> {
    match step {
        Step::CreateService(options) | Step::ChangeService(options) => Some(&options.name),
        Step::Resync(name) | Step::DeleteService(name) => Some(name),
        Step::ChangeType(change) => Some(&change.name),
        _ => None,
    }
}

fn supplies_a_service(step: &Step, steps: &[Step]) -> bool {
    let mut services = steps.iter().filter_map(|step| match step {
        Step::CreateService(options) | Step::ChangeService(options) => Some(options),
        _ => None,
    });
    match step {
        Step::CreateBackend(backend) => {
            services.any(|service| service.backend.as_ref() == Some(&backend.name))
        }
        Step::CreateResource(resource) => services.any(|service| {
            address_of(service).is_some_and(|name| Some(name) == resource.name.as_deref())
        }),
        Step::DeleteResource(id) => services.any(|service| address_of(service) == resource_in(id)),
        _ => false,
    }
}

/// Each Service is created, where it was last changed, in the shape that its changes gave it.
fn merged(steps: &[Step]) -> Vec<Step> {
    let mut merged: Vec<Step> = Vec::new();
    for step in steps {
        let created = merged.iter().rposition(|earlier| {
            matches!(earlier, Step::CreateService(_)) && service_in(earlier) == service_in(step)
        });
        if let (Step::ChangeService(change), Some(created)) = (step, created)
            && let Step::CreateService(mut options) = merged.remove(created)
        {
            options.update(change);
            merged.push(Step::CreateService(options));
        } else {
            merged.push(step.clone());
        }
    }
    merged
}

fn plain(step: &Step) -> Step {
    match step {
        Step::CreateService(options) if options.refused.is_none() => {
            Step::CreateService(ServiceOptions {
                name: options.name.clone(),
                ..ServiceOptions::default()
            })
        }
        other => other.clone(),
    }
}

/// `options` without all its annotations, and then without each option in turn.
fn simpler(options: &ServiceOptions) -> Vec<ServiceOptions> {
    let fields: [fn(&mut ServiceOptions); 8] = [
        |options| options.annotations.clear(),
        |options| options.backend = None,
        |options| options.source_ranges = None,
        |options| options.ports = None,
        |options| options.address = None,
        |options| options.local = None,
        |options| options.families = None,
        |options| options.internal = None,
    ];
    let changed = |change: &dyn Fn(&mut ServiceOptions)| {
        let mut options = options.clone();
        change(&mut options);
        options
    };
    let annotations = options
        .annotations
        .keys()
        .map(|name| changed(&|options| drop(options.annotations.remove(name))));
    fields
        .iter()
        .map(|field| changed(field))
        .chain(annotations)
        .collect()
}
