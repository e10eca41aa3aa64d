//! `usher init` embeds the packs, and the compiler does not know to watch them.

fn main() {
    println!("cargo::rerun-if-changed=policies");
}
