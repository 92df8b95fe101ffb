//! The stack of the last allocation. The next mostly shares all but its leaf end, which alone needs interning.

use stackprof_profile::model::StackId;

use crate::vm::Object;
use crate::vm::walk::Frames;

#[derive(Default)]
pub struct LastStack {
    /// Leaf first.
    objects: Vec<Object>,
    lines: Vec<i32>,
    /// The stack at each depth, root first.
    path: Vec<StackId>,
}

impl LastStack {
    #[inline]
    pub fn follow(
        &mut self,
        new: Frames<'_>,
        mut push: impl FnMut(StackId, Object, Option<u32>) -> StackId,
    ) -> StackId {
        let top = |path: &[StackId]| path.last().copied().unwrap_or(StackId::EMPTY);
        if new.objects != self.objects || new.lines != self.lines {
            let shared = new.shared_root(Frames { objects: &self.objects, lines: &self.lines });
            self.path.truncate(shared);
            for index in (0..new.objects.len() - shared).rev() {
                let line = u32::try_from(new.lines[index]).ok().filter(|&line| line > 0);
                self.path.push(push(top(&self.path), new.objects[index], line));
            }
            new.objects.clone_into(&mut self.objects);
            new.lines.clone_into(&mut self.lines);
        }
        top(&self.path)
    }
}
