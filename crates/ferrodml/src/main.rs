//! The `ferrodml` command.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    ferrodml::run_command_line(std::env::args_os().skip(1)).into()
}
