//! A set whose members keep the index at which they were first inserted. Safe in the helper.

use std::hash::{BuildHasher, Hash};

use foldhash::fast::FixedState;

use crate::sys::{MappedVec, OutOfMemory};

const LEAST_SLOTS: usize = 1 << 10;

pub struct MappedSet<T> {
    members: MappedVec<T>,
    /// An open-addressed table of indexes plus one, at most half full.
    slots: MappedVec<u32>,
}

impl<T> Default for MappedSet<T> {
    fn default() -> Self {
        Self { members: MappedVec::default(), slots: MappedVec::default() }
    }
}

impl<T: Copy + Eq + Hash> MappedSet<T> {
    /// `None` if it is new and there are `most` already.
    pub fn intern(&mut self, member: T, most: usize) -> Option<u32> {
        if 2 * self.members.len() >= self.slots.len() {
            self.grow().ok()?;
        }
        let slot = self.slot_of(&member);
        if self.slots[slot] == 0 && self.members.len() < most {
            self.members.push(member).ok()?;
            self.slots[slot] = self.members.len() as u32;
        }
        self.slots[slot].checked_sub(1)
    }

    pub fn members(&self) -> &[T] {
        &self.members
    }

    pub fn try_clone(&self) -> Result<Self, OutOfMemory> {
        Ok(Self { members: self.members.try_clone()?, slots: self.slots.try_clone()? })
    }

    fn slot_of(&self, member: &T) -> usize {
        let mask = self.slots.len() - 1;
        let mut slot = FixedState::default().hash_one(member) as usize & mask;
        while self.slots[slot].checked_sub(1).is_some_and(|index| self.members[index as usize] != *member) {
            slot = (slot + 1) & mask;
        }
        slot
    }

    fn grow(&mut self) -> Result<(), OutOfMemory> {
        let mut slots = MappedVec::default();
        slots.grow_to((2 * self.slots.len()).max(LEAST_SLOTS), 0)?;
        self.slots = slots;
        for index in 0..self.members.len() {
            let slot = self.slot_of(&self.members[index]);
            self.slots[slot] = index as u32 + 1;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_indexes_as_it_grows_and_stops_at_its_limit() {
        let mut set = MappedSet::default();
        for _ in 0..2 {
            assert!((0..50_000).all(|number| set.intern(number * 7, 50_000) == Some(number)));
        }
        assert_eq!(set.intern(1, 50_000), None);
    }
}
