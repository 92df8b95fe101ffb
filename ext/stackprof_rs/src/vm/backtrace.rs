//! Frames as `Kernel#caller` words them.

use super::FrameDescription;

impl FrameDescription {
    /// From 3.4 a label has its class, if that has a name.
    pub fn backtrace_label(&self) -> String {
        match self.owner.as_ref().filter(|owner| cfg!(ruby_gte_3_4) && !owner.starts_with("#<")) {
            Some(owner) => format!("{owner}{}{}", if self.is_singleton { '.' } else { '#' }, self.label),
            None => self.label.clone(),
        }
    }
}

/// From paths, lines and labels, leaf first. A C function takes its caller's place, and from 3.4 a built-in does too.
pub fn backtrace(frames: Vec<(Option<&str>, Option<u32>, &str)>) -> Vec<String> {
    let quote = if cfg!(ruby_gte_3_4) { '\'' } else { '`' };
    let is_hidden = |path: &str| cfg!(ruby_gte_3_4) && path.starts_with("<internal:") && !path.contains('/');
    let (mut place, mut lines) = (None, Vec::with_capacity(frames.len()));
    for (path, line, label) in frames.into_iter().rev() {
        place = path.filter(|path| !is_hidden(path)).zip(line).or(place);
        // The VM's own root frame has no line.
        lines.extend(place.map(|(path, line)| format!("{path}:{line}:in {quote}{label}'")));
    }
    lines.reverse();
    lines
}
