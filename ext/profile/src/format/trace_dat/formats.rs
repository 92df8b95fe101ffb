//! The descriptions of the events that are ours, written as the kernel writes its own.

use std::fmt::Write;
use std::io;

use crate::model::{COMMON_BYTES, EventFormat};

const COMMON_FIELDS: &str = "\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;
\tfield:unsigned char common_flags;\toffset:2;\tsize:1;\tsigned:0;
\tfield:unsigned char common_preempt_count;\toffset:3;\tsize:1;\tsigned:0;
\tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;
";

#[derive(Clone, Copy)]
pub enum Type {
    Int,
    Long,
    /// A thread's name, in the kernel's 16 bytes.
    Comm,
    Text,
}

/// `print` is a printf format, in which `{field}` stands for a field's value.
pub fn describe(system: &str, name: &str, fields: &[(&str, Type)], print: &str) -> io::Result<EventFormat> {
    let (mut pattern, mut arguments) = (String::new(), String::new());
    for (index, part) in print.split(['{', '}']).enumerate() {
        let (conversion, argument) = match fields.iter().find(|(name, _)| index % 2 == 1 && *name == part) {
            None => (part, String::new()),
            Some((_, Type::Int)) => ("%d", format!(", REC->{part}")),
            Some((_, Type::Long)) => ("%lld", format!(", REC->{part}")),
            Some((_, Type::Comm)) => ("%s", format!(", REC->{part}")),
            Some((_, Type::Text)) => ("%s", format!(", __get_str({part})")),
        };
        pattern += conversion;
        arguments += &argument;
    }

    let (mut text, mut offset) = (format!("name: {name}\nID: 0\nformat:\n{COMMON_FIELDS}\n"), COMMON_BYTES);
    for (name, kind) in fields {
        let (declaration, size, alignment) = match kind {
            Type::Int => (format!("int {name}"), 4, 4),
            Type::Long => (format!("long {name}"), 8, 8),
            Type::Comm => (format!("char {name}[16]"), 16, 1),
            Type::Text => (format!("__data_loc char[] {name}"), 4, 4),
        };
        offset = offset.next_multiple_of(alignment);
        _ = writeln!(text, "\tfield:{declaration};\toffset:{offset};\tsize:{size};\tsigned:1;");
        offset += size;
    }
    _ = writeln!(text, "\nprint fmt: \"{pattern}\"{arguments}");
    EventFormat::parse(system, &text).ok_or_else(|| io::Error::other(format!("{name} has too many fields")))
}
