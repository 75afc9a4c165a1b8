//! The dashboard's folder is embedded, and cargo would not notice a new file in it.

fn main() {
    println!("cargo::rerun-if-changed=dashboard/src");
}
