fn main() -> Result<(), Box<dyn std::error::Error>> {
    let ruby = rb_sys_env::activate()?;
    let mut guard = cc::Build::new();
    if ruby.ruby_major_minor() < (3, 3) {
        guard.define("BORROW_EXECUTION_CONTEXT", None);
    }
    guard.file("src/vm/guarded_walk.c").warnings(true).try_compile("guarded_walk")?;
    println!("cargo:rerun-if-changed=src/vm/guarded_walk.c");
    Ok(())
}
