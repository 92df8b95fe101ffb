//! What the text of an SQL statement says. Its values have been taken out already.

const LONGEST_IN_A_SENTENCE: usize = 110;
const LONGEST_COLUMN_LIST: usize = 24;

/// The same text for any number of values: `IN ($1, $2)` and `IN (?)` both become `IN (?, ...)`.
pub fn normalized(sql: &str) -> String {
    let mut parts = sql.split('$');
    let mut text = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let rest = part.trim_start_matches(|c: char| c.is_ascii_digit());
        text.extend([if rest.len() < part.len() { "?" } else { "$" }, rest]);
    }
    let mut parts = text.split('?');
    let mut joined = parts.next().unwrap_or_default().to_owned();
    let mut is_in_list = false;
    for part in parts {
        let goes_on = part.trim() == ",";
        if !goes_on {
            joined.extend([if is_in_list && !part.starts_with(", ...") { "?, ..." } else { "?" }, part]);
        }
        is_in_list = goes_on;
    }
    joined.replace("IN (?)", "IN (?, ...)")
}

fn starts_with_word(sql: &str, words: &[&str]) -> bool {
    let first = sql.trim_start_matches(['(', ' ']).split(' ').next().unwrap_or_default();
    words.iter().any(|word| word.eq_ignore_ascii_case(first))
}

pub fn reads(sql: &str) -> bool {
    starts_with_word(sql, &["SELECT", "WITH"])
}

pub fn writes(sql: &str) -> bool {
    starts_with_word(sql, &["INSERT", "UPDATE", "DELETE"])
}

/// Whether the statement asks for the rows after some key, as `find_each` does for each batch but its first.
pub fn is_next_batch(sql: &str) -> bool {
    let Some((conditions, order)) = sql.rsplit_once(" ORDER BY ") else { return false };
    let column = order.split(' ').next().unwrap_or_default();
    order.contains(" LIMIT ") && [">", "<"].iter().any(|sign| conditions.contains(&format!("{column} {sign} ?")))
}

/// `SELECT … FROM comments WHERE post_id = ?`
pub fn in_short(sql: &str) -> String {
    let mut text = sql.replace(['"', '`'], "");
    if let Some((columns, rest)) = text.strip_prefix("SELECT ").and_then(|rest| rest.split_once(" FROM ")) {
        let table = rest.split(' ').next().unwrap_or_default();
        let is_telling = columns.len() <= LONGEST_COLUMN_LIST && !columns.ends_with(".*");
        let whole = format!("SELECT {} FROM {rest}", if is_telling { columns } else { "…" });
        let has_one_table = !rest.contains(" JOIN ") && !rest.contains("SELECT ");
        text = if has_one_table { whole.replace(&format!("{table}."), "") } else { whole };
    }
    match text.char_indices().nth(LONGEST_IN_A_SENTENCE) {
        Some((end, _)) => format!("{} …", text[..end].trim_end()),
        None => text,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_of_any_length_are_one_statement() {
        for list in ["?", "?, ...", "$2", "$2, $3", "$2,$3,$14", "?, ?, ..."] {
            assert_eq!(normalized(&format!("a$b = $1 AND c IN ({list})")), "a$b = ? AND c IN (?, ...)", "{list}");
        }
    }

    #[test]
    fn a_batch_is_ordered_by_the_key_that_it_goes_on_from() {
        let batch = r#"SELECT "posts".* FROM "posts" WHERE "posts"."id" > ? ORDER BY "posts"."id" ASC LIMIT ?"#;
        assert!(is_next_batch(batch) && !is_next_batch(&batch.replace(r#""id" >"#, r#""score" >"#)));
        assert_eq!(in_short(batch), "SELECT … FROM posts WHERE id > ? ORDER BY id ASC LIMIT ?");
    }
}
