//! The garbage collector: its state, and a root that keeps the sampler's objects alive and in place.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;

use magnus::rb_sys::{AsRawValue, FromRawValue};
use magnus::value::{LazyId, ReprValue};
use magnus::{Error, RHash, RString, Ruby, Value};
use rb_sys::VALUE;

use super::text::frozen_text;
use super::{Object, contain_on_spare_stack, contain_panic, ruby_in_callback};

/// Whether any thread is collecting. Safe in a signal handler and on any thread.
pub fn is_running() -> bool {
    // SAFETY: reads a flag of the VM, which outlives the sampler.
    unsafe { rb_sys::rb_during_gc() != 0 }
}

/// How many collections have started. Safe in a signal handler.
pub fn count() -> u64 {
    // SAFETY: reads a counter of the VM.
    unsafe { rb_sys::rb_gc_count() as u64 }
}

/// Tells when objects may be moving. Ruby does not say whether a collection compacts, only that it could.
pub struct Phase {
    /// `:major_by`, `:state` and `:sweeping`.
    symbols: [VALUE; 3],
    auto_compacts: bool,
}

impl Phase {
    pub fn new(ruby: &Ruby) -> Result<Self, Error> {
        prepare_latest_info(ruby);
        let symbols = ["major_by", "state", "sweeping"].map(|name| ruby.sym_new(name).as_raw());
        // Where Ruby cannot compact, it has the method but does not respond to it.
        let gc = ruby.module_gc();
        Ok(Self { symbols, auto_compacts: gc.respond_to("auto_compact", false)? && gc.funcall("auto_compact", ())? })
    }

    /// Safe on any thread.
    pub fn may_be_moving(&self) -> bool {
        let [major_by, state, sweeping] = self.symbols;
        is_running()
            && latest_info(state) == Some(sweeping)
            && latest_info(major_by) != Some(rb_sys::Qnil as VALUE)
            && (self.auto_compacts || was_asked_for())
    }
}

/// `:gc_by` and `:method`.
static SYMBOLS: OnceLock<(VALUE, VALUE)> = OnceLock::new();

/// Ruby makes its own symbols in the first call, which needs the GVL.
fn prepare_latest_info(ruby: &Ruby) {
    let [cause, method] = ["gc_by", "method"].map(|name| ruby.sym_new(name).as_raw());
    // SAFETY: the key is one that Ruby knows.
    unsafe { rb_sys::rb_gc_latest_gc_info(cause) };
    SYMBOLS.get_or_init(|| (cause, method));
}

/// `GC.latest_gc_info(key)`, for a key that Ruby knows.
fn latest_info(key: VALUE) -> Option<VALUE> {
    // SAFETY: this only reads flags of the VM, after `prepare_latest_info`.
    SYMBOLS.get().map(|_| unsafe { rb_sys::rb_gc_latest_gc_info(key) })
}

fn was_asked_for() -> bool {
    SYMBOLS.get().is_some_and(|&(cause, method)| latest_info(cause) == Some(method))
}

/// What the whole process has done so far.
#[derive(Clone, Copy)]
pub struct Totals {
    pub allocations: u64,
    pub collections: u64,
    /// `None` while Ruby does not time collections.
    pub gc_ns: Option<u64>,
}

impl Totals {
    /// Counts allocations last, because asking for the time may make some.
    pub fn before(ruby: &Ruby) -> Result<Self, Error> {
        Ok(Self { gc_ns: total_time(ruby)?, collections: count(), allocations: allocations(ruby)? })
    }

    pub fn after(ruby: &Ruby) -> Result<Self, Error> {
        Ok(Self { allocations: allocations(ruby)?, collections: count(), gc_ns: total_time(ruby)? })
    }
}

pub fn allocations(ruby: &Ruby) -> Result<u64, Error> {
    static KEY: LazyId = LazyId::new("total_allocated_objects");
    ruby.gc_stat(magnus::StaticSymbol::from(LazyId::get_inner_with(&KEY, ruby))).map(|total| total as u64)
}

fn total_time(ruby: &Ruby) -> Result<Option<u64>, Error> {
    static IS_MEASURED: LazyId = LazyId::new("measure_total_time");
    static TOTAL_TIME: LazyId = LazyId::new("total_time");
    let gc = ruby.module_gc();
    gc.funcall::<_, _, bool>(*IS_MEASURED, ())?.then(|| gc.funcall(*TOTAL_TIME, ())).transpose()
}

/// Tells Ruby of memory that an object has gained or freed outside its heap. Needs the GVL.
pub fn count_memory(change_bytes: isize) {
    // SAFETY: adjusts a counter, and starts no collection.
    unsafe { rb_sys::rb_gc_adjust_memory_usage(change_bytes as _) };
}

/// What `Root` may do, which is possible only inside a collection.
pub struct Collector(());

impl Collector {
    pub fn pin(&self, object: Object) {
        // SAFETY: Ruby checks that this is a live object before it marks it.
        unsafe { rb_sys::rb_gc_mark_maybe(object.raw()) };
    }

    /// Whether minor collections leave it alone. It was alive when this one began.
    pub fn is_old(&self, object: Object) -> bool {
        const OLD: VALUE = rb_sys::ruby_fl_type::RUBY_FL_PROMOTED as VALUE;
        // SAFETY: an object starts with its flags, and this one is alive.
        object == Object::NONE || unsafe { (*(object.0 as *const rb_sys::RBasic)).flags } & OLD == OLD
    }

    /// The pairs of a frozen Hash of frozen UTF-8 Strings, which was alive when this collection began.
    pub fn frozen_pairs(&self, hash: Object) -> Option<Vec<(String, String)>> {
        let mut pairs = Vec::new();
        self.each_pair(hash, |name, value| pairs.push(frozen_text(name).zip(frozen_text(value))))?;
        pairs.into_iter().collect()
    }

    /// The length of all the Strings in a frozen Hash, which was alive when this collection began.
    pub fn text_bytes(&self, hash: Object) -> usize {
        let (length, mut bytes) = (|text| RString::from_value(text).map_or(0, RString::len), 0);
        self.each_pair(hash, |name, value| bytes += length(name) + length(value));
        bytes
    }

    /// `None` unless the object is a frozen Hash.
    fn each_pair<F: FnMut(Value, Value)>(&self, hash: Object, mut visit: F) -> Option<()> {
        unsafe extern "C" fn call<F: FnMut(Value, Value)>(name: VALUE, value: VALUE, visit: VALUE) -> c_int {
            // SAFETY: the Hash holds both values, and `visit` is the caller's local.
            unsafe { (*(visit as *mut F))(Value::from_raw(name), Value::from_raw(value)) };
            rb_sys::st_retval::ST_CONTINUE as c_int
        }

        RHash::from_value(hash.value(&ruby_in_callback())).filter(|hash| hash.is_frozen())?;
        // SAFETY: Ruby neither writes to a frozen Hash nor allocates to go through it, and nothing moves while it marks.
        unsafe { rb_sys::rb_hash_foreach(hash.raw(), Some(call::<F>), (&raw mut visit) as VALUE) };
        Some(())
    }

    pub fn new_address(&self, object: Object) -> Object {
        // SAFETY: the object was alive when this collection finished marking.
        Object(unsafe { rb_sys::rb_gc_location(object.raw()) } as usize)
    }

    /// `GC.start` or `GC.compact`, as opposed to a collection that an allocation caused.
    pub fn was_asked_for(&self) -> bool {
        was_asked_for()
    }
}

/// None of these may allocate a Ruby object or call Ruby.
pub trait Root {
    /// In every collection, minor ones too, and again at the end of incremental marking.
    fn mark(collector: &Collector);
    /// At least in every major collection, before or after `mark`. Only for objects that `mark` has found old.
    fn mark_old(collector: &Collector);
    fn compacted(collector: &Collector);
    /// After the last `at_exit` block and finalizer, and before the VM is freed. May come twice.
    fn vm_exiting();
}

pub fn install_root<R: Root>(ruby: &Ruby) {
    unsafe extern "C" fn mark<R: Root>(_: *mut c_void) {
        // `ObjectSpace.dump_all` and its like call this too, and may start a collection from within `pin`.
        if is_running() {
            contain_on_spare_stack(|| R::mark(&Collector(())));
        }
    }
    unsafe extern "C" fn mark_old<R: Root>(_: *mut c_void) {
        if is_running() {
            contain_on_spare_stack(|| R::mark_old(&Collector(())));
        }
    }
    unsafe extern "C" fn compact<R: Root>(_: *mut c_void) {
        contain_on_spare_stack(|| R::compacted(&Collector(())));
    }
    unsafe extern "C" fn free<R: Root>(_: *mut c_void) {
        contain_panic(R::vm_exiting);
    }

    // Ruby frees no object at exit in a child that was forked while another thread ran a finalizer.
    unsafe extern "C" fn destruct<R: Root>(_: *mut rb_sys::ruby_vm_t) {
        contain_panic(R::vm_exiting);
    }

    prepare_latest_info(ruby);
    // SAFETY: `destruct` lives as long as the process.
    unsafe { rb_sys::ruby_vm_at_exit(Some(destruct::<R>)) };
    // It does not claim write barriers, so Ruby marks it in every collection.
    add_root(|kind| {
        kind.function.dmark = Some(mark::<R>);
        kind.function.dcompact = Some(compact::<R>);
        kind.function.dfree = Some(free::<R>);
    });
    // It holds no young object, so it needs no write barrier to be left out of minor collections.
    add_root(|kind| {
        kind.function.dmark = Some(mark_old::<R>);
        kind.flags = rb_sys::rbimpl_typeddata_flags::RUBY_TYPED_WB_PROTECTED as VALUE;
    });
}

/// Calls `M::mark` in every collection.
pub fn install_marker<M: Marker>(_gvl: &Ruby) {
    unsafe extern "C" fn mark<M: Marker>(_: *mut c_void) {
        if is_running() {
            contain_on_spare_stack(|| M::mark(&Collector(())));
        }
    }
    add_root(|kind| kind.function.dmark = Some(mark::<M>));
}

/// A root that only pins. It may not allocate a Ruby object or call Ruby.
pub trait Marker {
    fn mark(collector: &Collector);
}

fn add_root(describe: impl FnOnce(&mut rb_sys::rb_data_type_t)) {
    // SAFETY: all zeros is a valid data type, and this one is never freed. Ruby only needs the data pointer not to be
    // null.
    unsafe {
        let kind: &mut rb_sys::rb_data_type_t = Box::leak(Box::new(std::mem::zeroed()));
        kind.wrap_struct_name = c"stackprof_rs sampler".as_ptr();
        describe(kind);
        let data = std::ptr::from_mut(kind);
        rb_sys::rb_gc_register_mark_object(rb_sys::rb_data_typed_object_wrap(0, data.cast(), data));
    }
}
