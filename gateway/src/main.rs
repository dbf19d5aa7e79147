//! The gateway with its built-in wrappers.

fn main() -> std::process::ExitCode {
    fedgate::main(&[])
}
