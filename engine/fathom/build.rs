//! Tells the linker to make the shared library pass for Fathom's.

fn main() {
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libfathom.so.1");
    // `tb_free` does not wait for threads that a disk holds up, so their code must stay mapped
    // after a `dlclose`.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
}
