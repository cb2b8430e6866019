//! The main job: every built-in spec on every built-in flavor.

fn main() -> std::process::ExitCode {
    kubetrial::main(kubetrial::built_in())
}
