//! Times weirgate beside its peers.

fn main() {}
