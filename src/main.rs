//! The `kubetrial` command.

fn main() -> std::process::ExitCode {
    kubetrial::cli::main()
}
