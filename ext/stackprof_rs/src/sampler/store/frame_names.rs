//! The name under which a Ruby frame is shown. It is the same in every boot, so that profiles merge.

use stackprof_profile::model::Function;

use crate::vm::FrameDescription;

pub fn function_of(frame: FrameDescription) -> Function {
    let label = without_template_id(&frame.label);
    let name = match &frame.owner {
        Some(owner) => format!("{}{}{label}", without_addresses(owner), if frame.is_singleton { '.' } else { '#' }),
        None => label.into(),
    };
    Function { name, file: frame.file, line: frame.first_line, binary: None }
}

/// `#<Class:0x000055d0>::Inner` becomes `#<Class>::Inner`.
pub fn without_addresses(owner: &str) -> String {
    let mut parts = owner.split(":0x");
    let mut name = parts.next().unwrap_or_default().to_owned();
    parts.for_each(|part| name.push_str(part.trim_start_matches(|c: char| c.is_ascii_hexdigit())));
    name
}

/// Rails compiles a template to `_app_views_show_html_erb__HASH_OBJECTID`; a negative hash adds an underscore.
fn without_template_id(label: &str) -> &str {
    fn without_number(text: &str, at_least: usize) -> Option<&str> {
        let rest = text.trim_end_matches(|c: char| c.is_ascii_digit());
        rest.strip_suffix('_').filter(|_| text.len() - rest.len() >= at_least)
    }
    const DIGITS_IN_A_HASH: usize = 8;
    let stem = without_number(label, 1).and_then(|rest| without_number(rest, DIGITS_IN_A_HASH));
    stem.filter(|stem| stem.starts_with('_') && stem.ends_with('_')).map_or(label, |stem| stem.trim_end_matches('_'))
}
