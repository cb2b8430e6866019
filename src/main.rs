//! The `kubetrial` command.

/// The system's allocator takes a quarter of this process's time, on JSON.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    kubetrial::cli::main()
}
