//! The stack of the last allocation. The next mostly shares all but its leaf end, which alone needs interning.

use stackprof_profile::model::StackId;

use crate::vm::Object;
use crate::vm::walk::Frames;

#[derive(Default)]
pub struct LastStack {
    /// Leaf first.
    objects: Vec<usize>,
    lines: Vec<i32>,
    /// The stack at each depth, root first.
    path: Vec<StackId>,
}

/// Compares many at a time, because an exact count does this for every object.
fn shared_root<T: PartialEq>(new: &[T], old: &[T]) -> usize {
    const AT_A_TIME: usize = 8;
    let chunks = new.rchunks_exact(AT_A_TIME).zip(old.rchunks_exact(AT_A_TIME));
    let same = |(new, old): &(&[T], &[T])| new.iter().zip(*old).fold(true, |same, (new, old)| same & (new == old));
    let whole = AT_A_TIME * chunks.take_while(same).count();
    let rest = new[..new.len() - whole].iter().rev().zip(old[..old.len() - whole].iter().rev());
    whole + rest.take_while(|(new, old)| new == old).count()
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
            let shared = shared_root(new.objects, &self.objects).min(shared_root(new.lines, &self.lines));
            self.path.truncate(shared);
            for index in (0..new.objects.len() - shared).rev() {
                let line = u32::try_from(new.lines[index]).ok().filter(|&line| line > 0);
                self.path.push(push(top(&self.path), Object(new.objects[index]), line));
            }
            new.objects.clone_into(&mut self.objects);
            new.lines.clone_into(&mut self.lines);
        }
        top(&self.path)
    }
}
