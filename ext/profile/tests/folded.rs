//! Folded stacks, as they are written and as people save them.

#![cfg(test)]

mod profiles;

use profiles::*;
use proptest::collection::vec;
use proptest::prelude::*;
use stackprof_profile::format::{self, ReadError, folded};
use stackprof_profile::model::{Function, Profile};
use stackprof_profile::transform::diff;

const CLEAN: &str = "#<Class>#call;a b 3\nmain 1\nmain;Zürich#step 2;work 12\n";

fn refolded(file: impl AsRef<[u8]>) -> String {
    folded::write(&format::read(file.as_ref()).unwrap(), 0)
}

#[test]
fn files_as_they_are_saved_read_like_a_clean_one() {
    let utf16 = |bytes: fn(u16) -> [u8; 2]| format!("\u{feff}{CLEAN}").encode_utf16().flat_map(bytes).collect();
    let texts = [
        CLEAN.into(),
        CLEAN.trim_end().into(),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', " \t\n\n  "),
        CLEAN.replace('\n', "\n\u{feff}"),
        CLEAN.replace(';', "; "),
        CLEAN.replace(" 12", "\t12.0"),
        CLEAN.replace("main 1", "main 0\n# captured at 12\n#\nmain; 1"),
        format!("\u{feff}{CLEAN}\x1a"),
    ];
    for file in texts.map(String::into_bytes).into_iter().chain([utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)]) {
        assert_eq!(refolded(&file), CLEAN, "{:?}", String::from_utf8_lossy(&file));
    }
}

#[test]
fn nothing_is_lost_to_rounding_or_to_an_encoding() {
    assert_eq!(refolded("a 0.25\nb 2\n"), "a 250\nb 2000\n");
    assert_eq!(refolded(b"caf\xe9 1\ncaf\xe8 2\n"), "caf\\xE8 2\ncaf\\xE9 1\n");
    assert_eq!(refolded("a 9223372036854775807\n 5\n"), "(no stack) 5\na 9223372036854775807\n");
}

#[test]
fn a_bad_line_is_named() {
    let error = |text: &str| format::read(text.as_bytes()).err().unwrap();
    assert_eq!(error("\n\nChapter the first\npage 1\n"), ReadError::OtherText(3));
    assert_eq!(error("a 1\r\n\r\na;b 1,000\r\n"), ReadError::OddCount(3, "1,000".into()));
    assert_eq!(error("a 1\na;b 2\na;"), ReadError::NoCount(3));
    assert_eq!(error(" \n# nothing\n"), ReadError::Empty);
    assert_eq!(error("a 1\nb 9223372036854775808").to_string(), "it is corrupt: the count on line 2 is too large");
    assert!(matches!(error(&format!("{} 1", "a;".repeat(1_000_001))), ReadError::TooLarge(_)));
}

#[test]
fn stray_lines_are_skipped_and_counted() {
    let file = format!("\n\x1b[32mSampling...\x1b[0m\nstack,count\n{CLEAN}warning: slow; going on\nDone.");
    assert_eq!(refolded(&file), CLEAN);
    let notes = format::read(file.as_bytes()).unwrap().stats.notes;
    assert_eq!(notes, ["Skipped 4 lines without a count at the end, first at line 2."]);
}

#[test]
fn a_name_cannot_break_its_line() {
    let functions = ["a;b", "c\nd", " "].map(Function::synthetic);
    let profile = profile_of(&functions, vec![((0..3).map(|id| (id, None)).collect(), 0, None, vec![], None, [7, 0])]);
    assert_eq!(folded::write(&profile, 0), "a:b;c\\nd;(unnamed) 7\n");
}

#[test]
fn a_difference_has_a_count_for_each_side() {
    let [old, new] = ["a 5\nb 1\n", "a 2\nc 4\n"].map(|text| format::read(text.as_bytes()).unwrap());
    let both = folded::write(&diff(&new, &old).unwrap(), 0);
    assert_eq!((both.as_str(), refolded(&both)), ("a 5 2\nb 1 0\nc 0 4\n", both.clone()));
}

fn has_values(profile: &Profile) -> bool {
    profile.total(1) > 0
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn the_total_comes_back(profile in profiles().prop_filter("an empty file is refused", has_values)) {
        prop_assert_eq!(format::read(folded::write(&profile, 1).as_bytes()).unwrap().total(0), profile.total(1));
    }

    #[test]
    fn any_text_is_refused_or_usable(lines in vec("[a#;< \t\r\u{feff}é]{0,6}( -?[0-9]{1,20}(\\.[0-9]{0,4})?){0,2}", 0..4)) {
        if let Ok(profile) = format::read(lines.join("\n").as_bytes()) {
            profile.validate().unwrap();
            check_every_writer(&profile);
        }
    }
}
