//! Chooses the clusters and tests of a run, and checks all its input before anything is provisioned.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use kubetrial_diagnosis::Signatures;
use kubetrial_model::topology::Topology;
use libtest_mimic::Trial as Listed;

use super::flavors::{flavors, topology_of};
use super::known::{KnownFailure, KnownFailures, SpecNames};
use crate::cluster::defaults;
use crate::cluster::flavor::{Flavor, Source};
use crate::cluster::names::Names;
use crate::error::UsageError;
use crate::settings::{Settings, TestArgs, Variables};
use crate::{Need, Spec, Suite};

/// What a run will do.
pub struct Plan {
    pub settings: Settings,
    pub args: TestArgs,
    pub batches: Vec<Batch>,
    pub given_names: Option<Names>,
    pub known: KnownFailures,
    pub signatures: Arc<Signatures>,
    pub filtered_out: usize,
    /// About its input.
    pub warnings: Vec<String>,
    /// The files of the YAML specs, by the specs' names.
    pub(super) spec_files: BTreeMap<String, PathBuf>,
    /// Whether the filters chose any test, before sharding.
    selects_any: bool,
}

/// The tests of one flavor.
#[derive(Clone)]
pub struct Batch {
    pub flavor: Flavor,
    /// Unknown until the cluster is up, where no template shows it.
    pub topology: Option<Topology>,
    pub tests: Vec<Test>,
}

#[derive(Clone)]
pub struct Test {
    pub name: String,
    pub spec: Spec,
    pub failed_attempts: u32,
    /// The known failures that may happen in any spec, and do not fail this one.
    pub tolerated: Vec<KnownFailure>,
}

impl Test {
    pub fn new(name: String, spec: Spec) -> Self {
        Self {
            name,
            spec,
            failed_attempts: 0,
            tolerated: Vec::new(),
        }
    }
}

impl Plan {
    /// Plans a run of `suite`, or on its flavors of the specs that `args` gives as files, which are `given`.
    pub fn new(
        mut settings: Settings,
        args: TestArgs,
        suite: &Suite,
        given: &[Spec],
    ) -> Result<Self, UsageError> {
        if settings.clusters.kubeconfig.is_none() {
            defaults::for_run(&mut settings.variables)?;
        }
        let libtest = &args.libtest;
        if libtest.test_threads == Some(0) {
            return Err(UsageError::new("--test-threads must be at least 1"));
        }
        // On a subscription, what is not asked for costs money.
        let frugal = !settings.options.run_everything;
        let mut first_words = args.filters().filter_map(|it| it.split("::").next());
        let names_flavor =
            first_words.any(|word| suite.flavors.iter().any(|(name, _)| name == word));
        drop(first_words);
        let patterns = (
            pattern(&settings.variables, "GINKGO_FOCUS")?,
            pattern(&settings.variables, "GINKGO_SKIP")?,
        );
        let specs = if given.is_empty() {
            &suite.specs
        } else {
            given
        };
        check_names(specs)?;
        let only_basic = frugal
            && libtest.filter.is_none()
            && patterns.0.is_none()
            && specs.iter().any(|spec| spec.basic);
        let (mut batches, mut filtered_out) = (Vec::new(), 0);
        let mut placed = BTreeSet::new();
        for flavor in flavors(&settings, suite, frugal && !names_flavor)? {
            let topology = topology_of(&flavor, &settings.variables)?;
            let shown = topology.as_ref().filter(|topology| !topology.from_class);
            let is_named = names_flavor
                || !settings.clusters.flavors.is_empty()
                || !settings.clusters.templates.is_empty();
            let only_for_class = !is_named && suite.optional_flavors.contains(&flavor.name);
            let fits = |spec: &&Spec| {
                let needs_class = spec.needs.contains(&Need::ClusterClass);
                let is_met = match shown {
                    Some(topology) => spec.unmet_by(topology).is_none(),
                    None => topology.is_some() || !needs_class,
                };
                is_met && (needs_class || !only_for_class)
            };
            let fitting = specs.iter().filter(fits);
            let mut tests: Vec<Test> = fitting
                .filter(|spec| !spec.on_one_flavor || !placed.contains(&spec.name))
                .map(|spec| Test::new(format!("{}::{}", flavor.name, spec.name), spec.clone()))
                .collect();
            filtered_out += tests.len();
            tests.retain(|test| {
                let focused = patterns
                    .0
                    .as_ref()
                    .is_none_or(|focus| focus.is_match(&test.name))
                    && !patterns
                        .1
                        .as_ref()
                        .is_some_and(|skip| skip.is_match(&test.name));
                focused
                    && (test.spec.basic || !only_basic)
                    && !libtest.bench
                    && args.selects(&test.name)
            });
            placed.extend(tests.iter().map(|test| test.spec.name.clone()));
            if !tests.is_empty() {
                batches.push(Batch {
                    flavor,
                    topology,
                    tests,
                });
            }
        }
        let selects_any = !batches.is_empty();
        let batches: Vec<Batch> = batches
            .into_iter()
            .enumerate()
            .filter(|(position, _)| args.shard.is_none_or(|shard| shard.holds(*position)))
            .map(|(_, batch)| batch)
            .collect();
        filtered_out -= batches.iter().map(|batch| batch.tests.len()).sum::<usize>();
        Ok(Self {
            filtered_out,
            selects_any,
            ..Self::of(batches, settings, args, suite, given)?
        })
    }

    /// Plans the clusters that the flags name, and no tests. Where they name none, that is the
    /// suite's first flavor if `at_least_one`.
    pub fn without_tests(
        mut settings: Settings,
        suite: &Suite,
        at_least_one: bool,
    ) -> Result<Self, UsageError> {
        defaults::for_run(&mut settings.variables)?;
        let named =
            !settings.clusters.flavors.is_empty() || !settings.clusters.templates.is_empty();
        let flavors = if named || at_least_one {
            flavors(&settings, suite, true)?
        } else {
            Vec::new()
        };
        let batch = |flavor| {
            Ok(Batch {
                topology: topology_of(&flavor, &settings.variables)?,
                flavor,
                tests: Vec::new(),
            })
        };
        let batches = flavors
            .into_iter()
            .map(batch)
            .collect::<Result<_, UsageError>>()?;
        Self::of(batches, settings, TestArgs::default(), suite, &[])
    }

    fn of(
        batches: Vec<Batch>,
        settings: Settings,
        args: TestArgs,
        suite: &Suite,
        given: &[Spec],
    ) -> Result<Self, UsageError> {
        let names = SpecNames {
            compiled: suite.specs.iter().map(|spec| spec.name.as_str()).collect(),
            given: given.iter().map(|spec| spec.name.as_str()).collect(),
        };
        let (known, warnings) =
            KnownFailures::read(settings.options.known_failures.as_deref(), &names)?;
        let mut signatures = Signatures::built_in();
        if let Some(file) = &settings.options.signatures {
            signatures.extend_from(file)?;
        }
        let flavors: Vec<&Flavor> = batches.iter().map(|batch| &batch.flavor).collect();
        let spec_names = given.iter().map(|spec| spec.name.clone());
        Ok(Self {
            spec_files: spec_names.zip(args.specs.clone()).collect(),
            given_names: Names::given(&settings.variables, &flavors)?,
            known,
            warnings,
            signatures: Arc::new(signatures),
            settings,
            args,
            batches,
            filtered_out: 0,
            selects_any: false,
        })
    }

    /// The settings, to which the target's endpoints can still be added.
    pub fn settings_mut(&mut self) -> &mut Settings {
        &mut self.settings
    }

    /// Whether it creates any cluster.
    pub fn provisions(&self) -> bool {
        let mut sources = self.batches.iter().map(|batch| &batch.flavor.source);
        sources.any(|source| matches!(source, Source::Template(_)))
    }

    /// The names of its tests.
    pub fn tests(&self) -> impl Iterator<Item = &str> {
        self.batches
            .iter()
            .flat_map(|batch| &batch.tests)
            .map(|test| test.name.as_str())
    }

    /// Whether the filters chose any test. A shard may be empty all the same.
    pub fn selects_any(&self) -> bool {
        self.selects_any
    }

    /// Prints the tests as libtest does.
    pub fn list(&self) {
        // The plan has applied the filters, of which libtest knows only the first.
        let mut libtest = self.args.libtest.clone();
        libtest.filter = None;
        let _ = libtest_mimic::run(
            &libtest,
            self.tests()
                .map(|name| Listed::test(name, || Ok(())))
                .collect(),
        );
    }

    /// Prints what libtest prints for a run of no tests.
    pub fn report_nothing(&self) {
        let _ = libtest_mimic::run(&self.args.libtest, Vec::new());
    }
}

/// The CAPZ suite's way to select tests, here by our names.
fn pattern(variables: &Variables, name: &str) -> Result<Option<regex::Regex>, UsageError> {
    // That suite's default focus is a label that no name of ours has, and means the basic specs.
    let pattern = variables.parsed(name, |text| {
        regex::Regex::new(text).map_err(|cause| cause.to_string())
    })?;
    Ok(pattern.filter(|pattern| pattern.as_str() != r"\[REQUIRED\]"))
}

fn check_names(specs: &[Spec]) -> Result<(), UsageError> {
    let twice = specs.iter().enumerate().find(|(index, spec)| {
        specs[..*index]
            .iter()
            .any(|earlier| earlier.name == spec.name)
    });
    twice.map_or(Ok(()), |(_, spec)| {
        Err(UsageError::new(format!(
            "two specs are called {}",
            spec.name
        )))
    })
}
