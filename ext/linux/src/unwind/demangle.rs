//! A symbol as its source names it.

use std::fmt::{self, Write};

use cpp_demangle::DemangleOptions;

/// Back-references let a short symbol stand for an endless name.
const LONGEST_NAME: usize = 4096;
/// Compilers give these suffixes to the parts and variants that they make of a function.
const CLONES: [&str; 7] = ["cold", "constprop", "isra", "llvm", "localalias", "lto_priv", "part"];

struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.0.len() + text.len() > LONGEST_NAME { Err(fmt::Error) } else { self.0.write_str(text) }
    }
}

/// Leaves out parameters, return types and hashes, so that the name is the same in every build.
pub fn demangle(symbol: &str) -> String {
    let is_clone_suffix =
        |&(at, _): &(usize, &str)| symbol[at + 1..].split('.').next().is_some_and(|it| CLONES.contains(&it));
    let symbol = symbol.match_indices('.').find(is_clone_suffix).map_or(symbol, |(at, _)| &symbol[..at]);
    let demangled = || {
        let mut name = Bounded(String::new());
        if let Ok(rust) = rustc_demangle::try_demangle(symbol) {
            write!(name, "{rust:#}").ok()?;
        } else {
            let options = DemangleOptions::new().no_params().no_return_type();
            cpp_demangle::Symbol::new(symbol).ok()?.structured_demangle(&mut name, &options).ok()?;
        }
        Some(name.0)
    };
    // Both demanglers accept more than this, and would read a C function `f` as the type `float`.
    let is_mangled = symbol.starts_with("_Z") || symbol.starts_with("_R");
    is_mangled.then(|| super::contained(demangled)).flatten().unwrap_or_else(|| symbol.into())
}

#[cfg(test)]
mod tests {
    #[test]
    fn gives_the_name_in_the_source() {
        for (symbol, name) in [
            ("f", "f"),
            ("deflate_slow.part.0.cold", "deflate_slow"),
            ("runtime.partition", "runtime.partition"),
            ("_ZN4shop4Cart5totalEi", "shop::Cart::total"),
            ("_ZN4shop3sumIdEET_S1_.isra.0", "shop::sum<double>"),
            ("_ZN4core3fmt5write17h0123456789abcdefE.llvm.42", "core::fmt::write"),
            ("_RNvCs1234_4shop5total", "shop::total"),
            ("_Z!", "_Z!"),
        ] {
            assert_eq!(super::demangle(symbol), name);
        }
    }
}
