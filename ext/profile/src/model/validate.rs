//! The invariants that let the rest of the code index without checking.

use super::Profile;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(&'static str);

fn require(holds: bool, otherwise: &'static str) -> Result<(), Invalid> {
    if holds { Ok(()) } else { Err(Invalid(otherwise)) }
}

impl Profile {
    pub fn validate(&self) -> Result<(), Invalid> {
        require(self.default_metric < self.metrics.len(), "it has no default metric")?;
        require(self.samples.width() == self.metrics.len(), "samples do not have one value per metric")?;
        for frame in self.stacks.frames() {
            require((frame.function as usize) < self.stacks.functions().len(), "a frame names a missing function")?;
        }
        for sample in self.samples.iter() {
            require(sample.key.stack.0 as usize <= self.stacks.node_count(), "a sample names a missing stack")?;
            require((sample.key.thread as usize) < self.threads.len(), "a sample names a missing thread")?;
            require(self.label_sets.contains(sample.key.labels), "a sample names missing labels")?;
        }
        for span in &self.spans {
            require((span.thread as usize) < self.threads.len(), "a span names a missing thread")?;
            require(self.label_sets.contains(span.attributes), "a span names missing attributes")?;
        }
        Ok(())
    }
}
