//! Which of a binary's functions get a probe.

use crate::unwind::{Module, Symbol};

/// What C++ calls in the frame that catches an exception.
pub(super) const CATCH: &str = "__cxa_begin_catch";

/// `*` stands for any text. Nothing else is special, since C++ and Rust names are full of brackets.
fn matches(pattern: &str, name: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = name.strip_prefix(first).and_then(|name| name.strip_suffix(last));
    between.and_then(|text| middle.split('*').try_fold(text, |text, part| Some(text.split_once(part)?.1))).is_some()
}

pub(super) fn is_wanted(symbol: &Symbol, patterns: &[String]) -> bool {
    patterns.iter().any(|pattern| matches(pattern, &symbol.name))
}

pub(super) fn functions(module: &Module) -> impl Iterator<Item = Symbol> {
    module.is_64_bit().then(|| module.functions()).into_iter().flatten()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_star_is_any_text() {
        for (pattern, name, expected) in [
            ("*HandleTimer*", "Loop::HandleTimer", true),
            ("HandleTimer", "Loop::HandleTimer", false),
            ("Loop::*", "Loop::operator[]", true),
            ("*::operator[]", "Loop::operator[]", true),
            ("a*b*c", "a-c-b", false),
            ("a**b*c", "a-b-b-c", true),
            ("ab*ba", "aba", false),
        ] {
            assert_eq!(super::matches(pattern, name), expected, "{pattern} on {name}");
        }
    }
}
