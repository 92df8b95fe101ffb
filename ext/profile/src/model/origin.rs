//! Whose code a function is, told from its name and path alone, so that it works on any machine's profile.

use super::Function;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin<'a> {
    App,
    Gem(&'a str),
    /// Ruby itself and its standard library.
    Core,
    /// C, C++ and Rust: the methods of C extensions, and the frames below Ruby's.
    Native,
    /// What the profiler puts in a stack, such as `(garbage collection)`.
    Synthetic,
    /// A name without a file, from a tool that says no more.
    Unknown,
}

impl<'a> Origin<'a> {
    pub fn of_file(file: &'a str) -> Self {
        let is_native = file.rsplit_once('.').is_some_and(|(_, extension)| NATIVE_EXTENSIONS.contains(&extension));
        if is_native { Self::Native } else { library_of(file).map_or(Self::App, |(origin, _)| origin) }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::App => "app",
            Self::Gem(_) => "gem",
            Self::Core => "core",
            Self::Native => "native",
            Self::Synthetic => "synthetic",
            Self::Unknown => "unknown",
        }
    }
}

/// A method in C has no file, so only its class tells Ruby's own from an extension's.
const CORE_CLASSES: &str = "ARGF Array BasicObject Binding Class Comparable Complex Data Dir ENV Encoding Enumerable \
    Enumerator Exception FalseClass Fiber File FileTest Float GC Hash IO Integer Kernel Marshal MatchData Math Method \
    Module Monitor NameError NilClass Numeric Object ObjectSpace Proc Process Ractor Random Range Rational Regexp RubyVM \
    Set Signal String Struct Symbol SystemCallError Thread Time TracePoint TrueClass UnboundMethod Warning";
const NATIVE_EXTENSIONS: [&str; 10] = ["c", "cc", "cpp", "cxx", "h", "hpp", "rs", "S", "s", "so"];

impl Function {
    pub fn origin(&self) -> Origin<'_> {
        if self.binary.is_some() {
            return Origin::Native;
        }
        let Some(file) = self.file.as_deref() else { return origin_of_name(&self.name) };
        Origin::of_file(file)
    }
}

/// A library's file without the folder where it is installed, and any other relative to `base_folder`.
pub fn short_path<'a>(file: &'a str, base_folder: Option<&str>) -> &'a str {
    let in_library = library_of(file).map(|(_, path)| path);
    in_library.or_else(|| file.strip_prefix(base_folder?)?.strip_prefix('/')).unwrap_or(file)
}

fn origin_of_name(name: &str) -> Origin<'_> {
    match name.split(['#', '.', ':']).next().filter(|owner| owner.len() < name.len()) {
        _ if name.starts_with('(') && name.ends_with(')') => Origin::Synthetic,
        _ if name.starts_with("0x") => Origin::Native,
        Some(owner) if owner.is_empty() || CORE_CLASSES.split(' ').any(|class| class == owner) => Origin::Core,
        Some(owner) if owner.starts_with(char::is_uppercase) => Origin::Native,
        _ => Origin::Unknown,
    }
}

/// The library that holds the file, and the file's path from that library's folder on.
fn library_of(file: &str) -> Option<(Origin<'_>, &str)> {
    let after = |marker: &str| file.rsplit_once(marker).map(|(_, rest)| rest);
    if file.starts_with("<internal:") || file.starts_with("(eval") || file.starts_with("rubylib:") {
        return Some((Origin::Core, file));
    }
    // Vernier shortens paths to `gem:NAME-VERSION:PATH`, and those of the standard library to `rubylib:VERSION:PATH`.
    if let Some((folder, _)) = file.strip_prefix("gem:").and_then(|path| path.split_once(':')) {
        return Some((Origin::Gem(gem_in_folder(folder).unwrap_or(folder)), file));
    }
    let installed = file.match_indices("/gems/").map(|(at, marker)| &file[at + marker.len()..]);
    if let Some(found) =
        installed.filter_map(|path| Some((Origin::Gem(gem_in_folder(path.split_once('/')?.0)?), path))).last()
    {
        return Some(found);
    }
    if let Some(path) = after("/vendor_ruby/").or_else(|| after("/site_ruby/")).map(without_version_folder) {
        let name = path.split(['/', '.']).next().unwrap_or(path);
        return Some((if name == "rubygems" { Origin::Core } else { Origin::Gem(name) }, path));
    }
    if let Some(path) = after("/ruby/").filter(|path| without_version_folder(path) != *path && file.contains("/lib")) {
        let path = without_version_folder(path);
        return Some((path.strip_prefix("bin/").map_or(Origin::Core, Origin::Gem), path));
    }
    if let Some(path) = after("/pkg/mod/") {
        return Some((Origin::Gem(path.split('@').next().unwrap_or(path)), path));
    }
    if let Some(path) = after("/lib/stackprof_rs/") {
        return Some((Origin::Gem("stackprof_rs"), &file[file.len() - path.len() - "stackprof_rs/".len()..]));
    }
    // The command that a gem installs, which is at the root of every stack of a server.
    let (folder, command) = file.rsplit_once("/bin/")?;
    let is_system = ["/usr", "/usr/local", "/usr/local/bundle"].contains(&folder);
    let is_a_ruby = ["/versions/", "/rubies/", "/installs/", "/ruby/"].iter().any(|part| folder.contains(part));
    ((is_system || is_a_ruby) && !command.contains(['/', '.'])).then_some((Origin::Gem(command), file))
}

/// The gem's name, for a folder called `NAME-VERSION`, `NAME-VERSION-PLATFORM`, or from Git `NAME-COMMIT`.
fn gem_in_folder(folder: &str) -> Option<&str> {
    const DIGITS_IN_A_COMMIT: usize = 12;
    let is_version = |part: &str| part.starts_with(|c: char| c.is_ascii_digit()) && part.contains('.');
    let is_commit = |part: &str| part.len() == DIGITS_IN_A_COMMIT && part.bytes().all(|byte| byte.is_ascii_hexdigit());
    let (end, _) = folder
        .match_indices('-')
        .find(|&(at, _)| folder[at + 1..].split('-').next().is_some_and(|part| is_version(part) || is_commit(part)))?;
    Some(&folder[..end])
}

fn without_version_folder(path: &str) -> &str {
    let is_version = |folder: &str| folder.starts_with(|c: char| c.is_ascii_digit()) && folder.contains('.');
    path.split_once('/').filter(|(folder, _)| is_version(folder)).map_or(path, |(_, rest)| rest)
}

#[cfg(test)]
mod tests {
    use super::{Origin::*, *};

    #[test]
    fn paths_tell_the_app_from_gems_and_ruby() {
        for (file, origin, short) in [
            ("/srv/shop/app/models/user.rb", App, "app/models/user.rb"),
            ("/srv/shop/gems/billing/lib/billing.rb", App, "gems/billing/lib/billing.rb"),
            ("/srv/shop/bin/import", App, "bin/import"),
            ("/srv/shopping/a.rb", App, "/srv/shopping/a.rb"),
            ("/home/me/ruby/shop/lib/a.rb", App, "/home/me/ruby/shop/lib/a.rb"),
            ("/srv/shop/vendor/bundle/ruby/3.3.0/gems/rack-3.1.8/lib/a.rb", Gem("rack"), "rack-3.1.8/lib/a.rb"),
            ("/usr/lib/ruby/gems/3.3.0/gems/http-2-1.0.2/a.rb", Gem("http-2"), "http-2-1.0.2/a.rb"),
            ("/h/.rvm/gems/ruby-3.3.0/gems/ffi-1.17.0-x86_64-linux/a.rb", Gem("ffi"), "ffi-1.17.0-x86_64-linux/a.rb"),
            ("/b/bundler/gems/rails-0123456789ab/a.rb", Gem("rails"), "rails-0123456789ab/a.rb"),
            ("/usr/lib/ruby/vendor_ruby/sqlite3/database.rb", Gem("sqlite3"), "sqlite3/database.rb"),
            ("/usr/lib/ruby/vendor_ruby/rubygems.rb", Core, "rubygems.rb"),
            ("/usr/local/lib/ruby/3.3.0/net/http.rb", Core, "net/http.rb"),
            ("gem:http-2-1.0.2:lib/a.rb", Gem("http-2"), "gem:http-2-1.0.2:lib/a.rb"),
            ("rubylib:3.3.6:set.rb", Core, "rubylib:3.3.6:set.rb"),
            ("<internal:kernel>", Core, "<internal:kernel>"),
            ("/usr/local/bundle/bin/puma", Gem("puma"), "/usr/local/bundle/bin/puma"),
            ("/build/ruby/gc.c", Native, "/build/ruby/gc.c"),
        ] {
            let function = Function { file: Some(file.into()), ..Function::synthetic("f") };
            assert_eq!((function.origin(), short_path(file, Some("/srv/shop"))), (origin, short), "{file}");
        }
    }

    #[test]
    fn names_tell_ruby_from_its_extensions() {
        for (name, origin) in [
            ("Array#each", Core),
            ("Thread::Queue#pop", Core),
            ("PG::Connection#exec", Native),
            ("0x7f00", Native),
            ("(garbage collection)", Synthetic),
            ("main", Unknown),
        ] {
            assert_eq!(Function::synthetic(name).origin(), origin, "{name}");
        }
    }
}
