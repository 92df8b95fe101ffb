//! The viewer: one page that holds its style, its script and the profile, and asks for nothing else.

mod column;
mod data;

use crate::model::Profile;

const PAGE: &str = include_str!("../../viewer/page.html");
const STYLE: &str = include_str!("../../viewer/style.css");
/// The modules in `src/viewer`, bundled by `rake viewer`. The bundle is committed, so that installing needs no Node.js.
const SCRIPT: &str = include_str!("viewer.bundle.js");

pub struct Page<'a> {
    pub profile: &'a Profile,
    pub title: Option<&'a str>,
    /// The one that it opens with, if the caller has chosen.
    pub metric: Option<usize>,
    /// Whether to quote the sampled lines.
    pub with_source: bool,
    pub base_folder: Option<&'a str>,
    /// For a page that the dashboard serves: the address to link back to. Such a page outlives edits and deploys, so it
    /// quotes only files that are untouched.
    pub dashboard: Option<&'a str>,
}

pub fn write(page: &Page<'_>) -> String {
    let mut html = String::new();
    // The template is split once, so nothing that is put into it is taken for a placeholder.
    for part in PAGE.split("@@") {
        match part {
            "title" => html.push_str(&page.title.unwrap_or("Profile").replace('&', "&amp;").replace('<', "&lt;")),
            "style" => html.push_str(STYLE),
            // With no `<`, no name can end the script element or open a comment in it.
            "data" => html.push_str(&data::of(page).to_string().replace('<', "\\u003c")),
            "script" => html.push_str(SCRIPT),
            text => html.push_str(text),
        }
    }
    html
}

#[cfg(test)]
mod tests {
    /// After `<!--`, an HTML parser can miss the element's real end tag.
    #[test]
    fn the_script_cannot_change_where_its_element_ends() {
        let script = super::SCRIPT.to_ascii_lowercase();
        assert!(!script.contains("</script") && !script.contains("<!--"));
    }
}
