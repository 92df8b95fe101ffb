//! The name of a request that no route and no controller has named: `GET /users/:id`.

const LONGEST_NAME: usize = 120;
/// A part of a path as long as this is taken for a token.
const SHORTEST_TOKEN: usize = 25;

fn is_identifier(part: &[u8]) -> bool {
    let is_version =
        matches!(part, [b'v', digits @ ..] if (1..=2).contains(&digits.len()) && digits.iter().all(u8::is_ascii_digit));
    !is_version && (part.len() >= SHORTEST_TOKEN || part.iter().any(u8::is_ascii_digit))
}

pub fn push_by_path(name: &mut Vec<u8>, verb: &[u8], path: &[u8]) {
    name.extend(verb);
    for (index, part) in path.split(|&byte| byte == b'/').enumerate() {
        name.push(if index == 0 { b' ' } else { b'/' });
        name.extend(if index > 0 && is_identifier(part) { b":id" } else { &part[..part.len().min(LONGEST_NAME)] });
        if name.len() >= LONGEST_NAME {
            break;
        }
    }
    name.truncate(LONGEST_NAME);
}

/// Whether `path` is `folder` or lies under it.
pub fn is_under(path: &[u8], folder: &[u8]) -> bool {
    path.strip_prefix(folder).is_some_and(|rest| folder.ends_with(b"/") || matches!(rest, [] | [b'/', ..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name(path: &str) -> String {
        let mut name = Vec::new();
        push_by_path(&mut name, b"GET", path.as_bytes());
        String::from_utf8(name).unwrap()
    }

    #[test]
    fn numbers_and_tokens_become_ids_but_versions_stay() {
        assert_eq!(name("/api/v2/users/42/v123/x1/"), "GET /api/v2/users/:id/:id/:id/");
        assert_eq!(name(&format!("/{}/{}", "a".repeat(24), "a".repeat(25))), format!("GET /{}/:id", "a".repeat(24)));
        assert_eq!(name(""), "GET ");
    }

    #[test]
    fn a_long_name_is_cut() {
        assert_eq!(name(&"/ab".repeat(10_000)).len(), LONGEST_NAME);
    }

    #[test]
    fn a_folder_holds_whole_parts_only() {
        let paths = ["/up", "/up/", "/up/a", "/upload", "/u"];
        assert_eq!(paths.map(|path| is_under(path.as_bytes(), b"/up")), [true, true, true, false, false]);
        assert_eq!(paths.map(|path| is_under(path.as_bytes(), b"/up/")), [false, true, true, false, false]);
    }
}
