//! What both versions say before the events.

use super::Plan;
use super::output::{c_string, sized};
use super::page::PAGE_BYTES;
use crate::OrderedMap;
use crate::wording::printable;

const PAGE_HEADER: &str = "\tfield: u64 timestamp;\toffset:0;\tsize:8;\tsigned:0;
\tfield: local_t commit;\toffset:8;\tsize:8;\tsigned:1;
\tfield: int overwrite;\toffset:8;\tsize:1;\tsigned:1;
\tfield: char data;\toffset:16;\tsize:4080;\tsigned:1;
";
const EVENT_HEADER: &str = "# compressed entry header
\ttype_len    :    5 bits
\ttime_delta  :   27 bits
\tarray       :   32 bits

\tpadding     : type == 29
\ttime_extend : type == 30
\ttime_stamp : type == 31
\tdata max type_len  == 28
";

/// Little-endian, with longs of eight bytes.
pub fn magic(version: &str) -> Vec<u8> {
    [b"\x17\x08\x44tracing", &c_string(version)[..], &[0, 8], &(PAGE_BYTES as u32).to_le_bytes()].concat()
}

/// Page and event headers, ftrace's own formats, other formats, kernel symbols, printk strings and thread names.
pub fn tables(plan: &Plan) -> [Vec<u8>; 6] {
    let headers = [c_string("header_page"), sized(PAGE_HEADER), c_string("header_event"), sized(EVENT_HEADER)].concat();
    let none = || 0u32.to_le_bytes().to_vec();
    let names: String = plan.threads.iter().map(|(tid, name)| format!("{tid} {}\n", printable(name))).collect();
    [headers, none(), formats(plan), none(), none(), sized(&names)]
}

fn formats(plan: &Plan) -> Vec<u8> {
    let mut systems = OrderedMap::<&str, Vec<&str>>::default();
    plan.formats.iter().for_each(|format| systems.entry(format.system()).or_default().push(format.text()));
    let mut bytes = (systems.len() as u32).to_le_bytes().to_vec();
    for (system, texts) in systems {
        bytes.extend(c_string(system));
        bytes.extend((texts.len() as u32).to_le_bytes());
        bytes.extend(texts.into_iter().flat_map(sized));
    }
    bytes
}
