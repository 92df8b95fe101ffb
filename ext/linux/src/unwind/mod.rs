//! Native stacks and their symbols.
