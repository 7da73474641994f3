//! The example built as a binary, because Cargo builds and locates only binaries for a test.

#[path = "../../incidents.rs"]
mod example;

fn main() -> anyhow::Result<()> {
    example::main()
}
