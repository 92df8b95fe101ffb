fn main() -> Result<(), Box<dyn std::error::Error>> {
    let ruby = rb_sys_env::activate()?;
    if cfg!(not(feature = "linux")) {
        return Ok(());
    }
    let mut guard = cc::Build::new();
    if ruby.ruby_major_minor() < (3, 3) {
        guard.define("BORROW_EXECUTION_CONTEXT", None);
    }
    let sources = ["src/vm/guarded_walk.c", "src/vm/stopped_walk.c"];
    guard.files(sources).warnings(true).try_compile("guarded_walk")?;
    sources.iter().for_each(|source| println!("cargo:rerun-if-changed={source}"));
    Ok(())
}
