//! Records and their stacks, from one sender to one receiver. `Sender` runs in signal handlers.
//!
//! A stack is sent as the frames that differ from the stack before it, so deep stacks cost little. After `a b c`, the
//! stack `a b d e` goes as "keep 2" and `d e`.

use rtrb::{Consumer, Producer, RingBuffer};

use super::record::{Record, Stack};
use crate::vm::Object;
use crate::vm::walk::Frames;

/// With how many frames of the last stack it keeps, and how many it adds.
type Entry = (Record, u32, u32);

pub(super) struct Sender {
    records: Producer<Entry>,
    frames: Producer<(Object, i32)>,
}

pub struct Receiver {
    records: Consumer<Entry>,
    frames: Consumer<(Object, i32)>,
    /// The last walked stack, root first.
    stack: Vec<(Object, Option<u32>)>,
}

pub(super) fn open(most_records: usize, most_frames: usize) -> (Sender, Receiver) {
    let ((to_records, records), (to_frames, frames)) = (RingBuffer::new(most_records), RingBuffer::new(most_frames));
    (Sender { records: to_records, frames: to_frames }, Receiver { records, frames, stack: Vec::new() })
}

impl Sender {
    pub fn is_half_full(&self) -> bool {
        self.records.slots() < self.records.buffer().capacity() / 2
            || self.frames.slots() < self.frames.buffer().capacity() / 2
    }

    /// `stack` is the record's if it was walked, and `before` is the last that was sent. Returns what the receiver is
    /// told of the stack, since a full queue loses stacks before it loses time. `None` if nothing fitted.
    pub fn send(&mut self, mut record: Record, stack: Frames<'_>, before: Frames<'_>) -> Option<Stack> {
        if self.records.is_full() {
            return None;
        }
        let (mut kept, mut added) = (0, 0);
        if record.stack == Stack::Walked {
            kept = stack.shared_root(before);
            let new = (0..stack.objects.len() - kept).rev().map(|index| (stack.objects[index], stack.lines[index]));
            match self.frames.write_chunk_uninit(new.len()) {
                Ok(chunk) => added = chunk.fill_from_iter(new),
                Err(_) => record.stack = Stack::LostToFullRing,
            }
        }
        self.records.push((record, kept as u32, added as u32)).ok().map(|()| record.stack)
    }
}

impl Receiver {
    /// The next record and, if it was walked, how many of `frames` it left unchanged.
    pub fn next(&mut self) -> Option<(Record, usize)> {
        let (record, kept, added) = self.records.pop().ok()?;
        if record.stack == Stack::Walked {
            self.stack.truncate(kept as usize);
            let new = self.frames.read_chunk(added as usize).ok()?.into_iter();
            self.stack.extend(new.map(|(frame, line)| (frame, u32::try_from(line).ok().filter(|&line| line > 0))));
        }
        Some((record, kept as usize))
    }

    pub fn frames(&self) -> &[(Object, Option<u32>)] {
        &self.stack
    }
}

#[cfg(test)]
mod tests {
    use stackprof_profile::model::State;

    use super::super::{Event, SlotId};
    use super::*;

    /// Leaf first, as a walk gives it.
    #[derive(Clone, Default)]
    struct Walk(Vec<Object>, Vec<i32>);

    impl Walk {
        fn frames(&self) -> Frames<'_> {
            Frames { objects: &self.0, lines: &self.1 }
        }

        fn root_first(&self) -> Vec<(Object, Option<u32>)> {
            self.0.iter().zip(&self.1).rev().map(|(&frame, &line)| (frame, (line > 0).then_some(line as u32))).collect()
        }

        fn after(&self, random: &mut fastrand::Rng) -> Self {
            let (popped, mut next) = (random.usize(..=self.0.len()), self.clone());
            let pushed = random.usize(..20);
            next.0.splice(..popped, (0..pushed).map(|_| Object::made_up(random.usize(1..4))));
            next.1.splice(..popped, (0..pushed).map(|_| random.i32(0..3)));
            next
        }
    }

    fn record(stack: Stack, end_ns: u64) -> Record {
        Record::new(SlotId(0), Event::Tick, State::Running, stack, end_ns, 1)
    }

    #[test]
    fn every_stack_that_fits_arrives_whole_and_the_others_keep_their_time() {
        let (mut random, (mut sender, mut receiver)) = (fastrand::Rng::with_seed(1), open(8, 40));
        let (mut walk, mut sent, mut expected, mut lost) = (Walk::default(), Walk::default(), Vec::new(), 0);
        for time in 0..5000 {
            walk = walk.after(&mut random);
            match sender.send(record(Stack::Walked, time), walk.frames(), sent.frames()) {
                Some(Stack::Walked) => {
                    sent = walk.clone();
                    expected.push((time, Some(walk.root_first())));
                }
                Some(_) => expected.push((time, None)),
                None => assert_eq!(expected.len(), 8),
            }
            if random.u8(..6) == 0 {
                for (time, stack) in expected.drain(..) {
                    let (record, _) = receiver.next().unwrap();
                    lost += usize::from(record.stack == Stack::LostToFullRing);
                    assert_eq!(record.end_ns, time);
                    assert_eq!((record.stack == Stack::Walked).then(|| receiver.frames().to_vec()), stack);
                }
                assert!(receiver.next().is_none());
            }
        }
        assert!((100..2500).contains(&lost), "{lost}");
    }

    #[test]
    fn a_repeated_stack_takes_no_room() {
        let (mut sender, mut receiver) = open(100, 3);
        let walk = Walk([1, 2, 3].map(Object::made_up).into(), vec![7, 8, 9]);
        for before in [Walk::default(), walk.clone(), walk.clone()] {
            assert_eq!(sender.send(record(Stack::Walked, 0), walk.frames(), before.frames()), Some(Stack::Walked));
        }
        assert_eq!([0; 3].map(|_| receiver.next().unwrap().1), [0, 3, 3]);
    }
}
