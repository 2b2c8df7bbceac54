//! Pastes the tutorial's Rust blocks into files, as its reader does, for `fleet/tutorial.rs` to compile.
//!
//! They cannot be doctests: each builds on those before it, and a doctest does not run the `#[test]`s in it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::{env, fs, io};

const TUTORIAL: &str = "../docs/tutorial.md";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed={TUTORIAL}");
    let tutorial = fs::read_to_string(TUTORIAL)?;
    let mut files = BTreeMap::<_, String>::new();
    for rest in tutorial.split("```rust").skip(1) {
        let (block, _) = rest.split_once("```").expect("a block of the tutorial is not closed");
        let file = match block.trim_start().lines().next() {
            Some("// src/lib.rs" | "// Add to src/lib.rs") => "lib.rs",
            Some("// src/main.rs") => "main.rs",
            Some("// tests/mcp.rs") => "mcp.rs",
            Some("// src/bin/lambda.rs") => "lambda.rs",
            line => panic!("a block of the tutorial does not begin with a known file: {line:?}"),
        };
        files.entry(file).or_default().push_str(block);
    }
    let folder = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));
    for (file, code) in files {
        fs::write(folder.join(file), code)?;
    }
    Ok(())
}
