//! The viewer: one page that holds its style, its script and the profile, and asks for nothing else.

mod column;
mod data;

use crate::model::Profile;

const PAGE: &str = include_str!("../../viewer/page.html");
const STYLE: &str = include_str!("../../viewer/style.css");

macro_rules! modules {
    ($($name:literal)*) => { [$(include_str!(concat!("../../viewer/", $name, ".js"))),*] };
}

/// Each comes after those that it imports. They share one scope, so no two may declare the same name.
const MODULES: &[&str] = &modules!(
    "dom" "units" "profile" "idle" "tally" "call_tree" "store" "palette" "tooltip" "surface" "flame_graph" "cards"
    "details" "flame_view" "function_view" "time_axis" "activity" "lane" "timeline_view" "breakdowns" "overview"
    "header" "toolbar" "main"
);

pub struct Page<'a> {
    pub profile: &'a Profile,
    pub title: Option<&'a str>,
    /// The one that it opens with.
    pub metric: usize,
    /// Whether to quote the app's sampled lines.
    pub with_source: bool,
    pub base_folder: Option<&'a str>,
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
            "script" => MODULES.iter().for_each(|module| push_module(&mut html, module)),
            text => html.push_str(text),
        }
    }
    html
}

/// Without its imports and exports, which are there for the type checker.
fn push_module(html: &mut String, module: &str) {
    let mut is_import = false;
    for line in module.lines() {
        is_import |= line.starts_with("import ");
        if !is_import {
            html.push_str(line.strip_prefix("export ").unwrap_or(line));
            html.push('\n');
        }
        is_import &= !line.ends_with(';');
    }
}
