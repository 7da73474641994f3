//! The example built as a binary, because Cargo builds and locates only binaries for a test.

#[path = "../../fetch_all.rs"]
mod example;

fn main() -> std::process::ExitCode {
    example::main()
}
