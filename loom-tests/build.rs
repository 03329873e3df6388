//! Has `src/sync.rs` take the stand-ins, in this package alone and with no `RUSTFLAGS`.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-cfg=waterline_loom");
}
