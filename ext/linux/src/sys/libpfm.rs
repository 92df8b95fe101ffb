//! libpfm4, which knows each CPU model's own events. It is loaded at run time, so that building does not need it.

use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};
use std::ptr::null_mut;
use std::sync::{Mutex, MutexGuard, OnceLock};

use perf_event_open_sys::bindings::perf_event_attr;

const SUCCESS: c_int = 0;
const USER_LEVEL: c_int = 8;
/// perf's encoding, with the modifiers that only perf has, such as `freq`.
const OS_PERF_EVENT_EXT: c_int = 2;
/// The count of PMU models grows with each release. Unknown numbers are refused.
const PMU_NUMBERS: c_int = 4096;

/// `pfm_perf_encode_arg_t`.
#[repr(C)]
struct Encoding {
    attr: *mut perf_event_attr,
    full_name: *mut *mut c_char,
    size: usize,
    unused: [c_int; 4],
}

/// `pfm_pmu_info_t`.
#[repr(C)]
struct PmuInfo {
    name: *const c_char,
    description: *const c_char,
    size: usize,
    number_kind_and_count: [c_int; 3],
    first_event: c_int,
    counters: [c_int; 3],
    /// The lowest bit says that this machine has it.
    flags: c_uint,
}

/// `pfm_event_info_t`.
#[repr(C)]
struct EventInfo {
    name: *const c_char,
    texts: [*const c_char; 2],
    size: usize,
    unused: [u64; 4],
}

pub struct Libpfm {
    encode: unsafe extern "C" fn(*const c_char, c_int, c_int, *mut Encoding) -> c_int,
    explain: unsafe extern "C" fn(c_int) -> *const c_char,
    pmu_info: unsafe extern "C" fn(c_int, *mut PmuInfo) -> c_int,
    event_info: unsafe extern "C" fn(c_int, c_int, *mut EventInfo) -> c_int,
    next_event: unsafe extern "C" fn(c_int) -> c_int,
}

/// # Safety
/// `F` must be the pointer type of the library's function of that name.
unsafe fn function<F>(library: *mut c_void, name: &CStr) -> Option<F> {
    // SAFETY: the name ends in a NUL, and the caller vouches for the type.
    unsafe {
        let address = libc::dlsym(library, name.as_ptr());
        (!address.is_null()).then(|| std::mem::transmute_copy(&address))
    }
}

/// # Safety
/// `text` must be null, or end in a NUL.
unsafe fn copy(text: *const c_char) -> String {
    // SAFETY: as the caller says.
    if text.is_null() { String::new() } else { unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned() }
}

impl Libpfm {
    /// `None` if it is not installed. It is not safe in two threads at once.
    pub fn get() -> Option<MutexGuard<'static, Self>> {
        static LOADED: OnceLock<Option<Mutex<Libpfm>>> = OnceLock::new();
        LOADED.get_or_init(|| Self::load().map(Mutex::new)).as_ref()?.lock().ok()
    }

    fn load() -> Option<Self> {
        // SAFETY: the types are those of version 4's headers, and the library is never unloaded.
        unsafe {
            let library = Some(libc::dlopen(c"libpfm.so.4".as_ptr(), libc::RTLD_NOW)).filter(|it| !it.is_null())?;
            let initialize: unsafe extern "C" fn() -> c_int = function(library, c"pfm_initialize")?;
            (initialize() == SUCCESS).then_some(Self {
                encode: function(library, c"pfm_get_os_event_encoding")?,
                explain: function(library, c"pfm_strerror")?,
                pmu_info: function(library, c"pfm_get_pmu_info")?,
                event_info: function(library, c"pfm_get_event_info")?,
                next_event: function(library, c"pfm_get_event_next")?,
            })
        }
    }

    /// The event's attributes and its name in full, or the library's complaint.
    pub fn encode(&self, name: &str) -> Result<(perf_event_attr, String), String> {
        let name = CString::new(name).map_err(|error| error.to_string())?;
        // Twice the room, in case the library's idea of the structure is newer than ours.
        let mut attrs = [perf_event_attr { size: size_of::<perf_event_attr>() as u32, ..Default::default() }; 2];
        let mut full_name = null_mut();
        let (attr, size) = (attrs.as_mut_ptr(), size_of::<Encoding>());
        let mut encoding = Encoding { attr, full_name: &raw mut full_name, size, unused: [0; 4] };
        // SAFETY: every pointer is to a local. The full name comes from `malloc`, and is ours to free.
        unsafe {
            let result = (self.encode)(name.as_ptr(), USER_LEVEL, OS_PERF_EVENT_EXT, &mut encoding);
            if result != SUCCESS {
                return Err(copy((self.explain)(result)));
            }
            let text = copy(full_name);
            libc::free(full_name.cast());
            Ok((attrs[0], text))
        }
    }

    /// `PMU::EVENT` for each event of this machine's PMUs.
    pub fn names(&self) -> Vec<String> {
        let mut names = Vec::new();
        for number in 0..PMU_NUMBERS {
            // SAFETY: all zeros is valid for both structures, each states its size, and their texts are static.
            unsafe {
                let mut pmu = PmuInfo { size: size_of::<PmuInfo>(), ..std::mem::zeroed() };
                let is_present = (self.pmu_info)(number, &mut pmu) == SUCCESS && pmu.flags & 1 != 0;
                let mut index = if is_present { pmu.first_event } else { -1 };
                while index >= 0 {
                    let mut event = EventInfo { size: size_of::<EventInfo>(), ..std::mem::zeroed() };
                    if (self.event_info)(index, OS_PERF_EVENT_EXT, &mut event) == SUCCESS {
                        names.push(format!("{}::{}", copy(pmu.name), copy(event.name)));
                    }
                    index = (self.next_event)(index);
                }
            }
        }
        names
    }
}
