//! Tests of the `kubetrial` command, through the real binary and the real provider.

#![expect(clippy::unwrap_used, reason = "in a test, a panic is the verdict")]

/// The functions as tests, named `<module>::<function>`.
macro_rules! tests {
    ($($test:ident),* $(,)?) => {
        vec![$(crate::support::test(concat!(module_path!(), "::", stringify!($test)), $test)),*]
    };
}

mod bugs;
mod charts;
mod checks;
mod compare;
mod controllers;
mod dead_api_server;
mod everyday;
mod explain;
mod explore;
mod images;
mod input;
mod interruption;
mod isolation;
mod matrix;
mod provisioning;
mod released;
mod report;
mod resilience;
mod runner;
mod secrets;
mod stand_in;
mod steering;
mod subscription;
mod support;
mod templates;
mod yaml_specs;

fn main() -> std::process::ExitCode {
    if std::env::var_os(runner::AS_TEST_PROGRAM).is_some() {
        return kubetrial::main(runner::suite());
    }
    if std::env::var_os(controllers::impostor::VARIABLE).is_some() {
        controllers::impostor::main();
        return std::process::ExitCode::SUCCESS;
    }
    let modules = [
        bugs::tests,
        charts::tests,
        checks::tests,
        compare::tests,
        controllers::tests,
        dead_api_server::tests,
        everyday::tests,
        explain::tests,
        explore::tests,
        images::tests,
        input::tests,
        interruption::tests,
        isolation::tests,
        matrix::tests,
        provisioning::tests,
        released::tests,
        report::tests,
        resilience::tests,
        runner::tests,
        runner::crashes::tests,
        runner::known::tests,
        secrets::tests,
        stand_in::tests,
        steering::tests,
        subscription::tests,
        templates::tests,
        yaml_specs::tests,
    ];
    let mut args = libtest_mimic::Arguments::from_args();
    // These tests spend much of their time waiting for the provider's retries.
    args.test_threads.get_or_insert(4);
    libtest_mimic::run(&args, modules.iter().flat_map(|tests| tests()).collect()).exit_code()
}
