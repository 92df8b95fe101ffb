#![allow(clippy::unwrap_used)]

use stackprof_profile::model::{EventFormat, MAX_EVENT_BYTES};

const FORMAT: &str = "name: every_kind\nID: 300\nformat:
\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;
\tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;

\tfield:short cpu;\toffset:8;\tsize:2;\tsigned:1;
\tfield:char comm[6];\toffset:10;\tsize:6;\tsigned:0;
\tfield:u64 most;\toffset:16;\tsize:8;\tsigned:0;
\tfield:const char * buffer;\toffset:24;\tsize:8;\tsigned:0;
\tfield:__u8 address[sizeof(struct in_addr)];\toffset:32;\tsize:4;\tsigned:0;
\tfield:__data_loc char[] name;\toffset:36;\tsize:4;\tsigned:0;
\tfield:__rel_loc u8[] tail;\toffset:40;\tsize:4;\tsigned:0;
";

fn encoded(format: &EventFormat, attributes: &[(String, String)]) -> Vec<u8> {
    let mut event = Vec::new();
    format.encode(9, format.values_in(attributes), &mut event);
    event
}

#[test]
fn every_kind_of_field_goes_to_text_and_back() {
    let format = EventFormat::parse("test", FORMAT).unwrap();
    let parts: [&[u8]; 9] = [
        &[44, 1, 0, 0, 9, 0, 0, 0],
        &(-2i16).to_le_bytes(),
        b"ruby\0\0",
        &u64::MAX.to_le_bytes(),
        &0xdead_beef_u64.to_le_bytes(),
        &[127, 0, 0, 1],
        &[44, 0, 3, 0],
        &[3, 0, 2, 0],
        b"hi\0\x00\xff",
    ];
    let attributes = format.decode(&parts.concat());
    let shown: Vec<_> = attributes.iter().map(|(name, value)| format!("{name}={value}")).collect();
    let expected = "cpu_=-2 comm=ruby most=18446744073709551615 buffer=0xdeadbeef address=7f000001 name_=hi tail=00ff";
    assert_eq!(shown.join(" "), expected);
    assert_eq!(encoded(&format, &attributes), parts.concat());
}

#[test]
fn text_is_cut_to_fit_between_characters() {
    let format = EventFormat::parse("test", FORMAT).unwrap();
    let event = encoded(&format, &[("comm".into(), "ééé".into()), ("name_".into(), "é".repeat(5000))]);
    assert!((MAX_EVENT_BYTES - 3..=MAX_EVENT_BYTES).contains(&event.len()));
    let attributes = format.decode(&event);
    assert_eq!(attributes[1].1, "éé");
    assert!(attributes[5].1.chars().all(|c| c == 'é'));
}

#[test]
fn damaged_formats_and_events_do_not_panic() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut understood = 0;
    for _ in 0..3000 {
        let mut text = FORMAT.as_bytes().to_vec();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..text.len());
            text.splice(at..at + random.usize(..2), (0..random.usize(..3)).map(|_| b"0123489[*; "[random.usize(..11)]));
        }
        let Some(format) = EventFormat::parse("test", &String::from_utf8_lossy(&text)) else { continue };
        let event: Vec<u8> = (0..random.usize(..80)).map(|_| random.u8(..48)).collect();
        assert!(encoded(&format, &format.decode(&event)).len() <= MAX_EVENT_BYTES);
        understood += 1;
    }
    assert!(understood > 300);
}
