//! The live objects at one moment.

use foldhash::HashMap;

use super::site_map::Site;
use crate::OrderedMap;
use crate::model::{ProcessMemory, Profile, SampleKey};

/// Objects and bytes.
pub(super) type Amount = [u64; 2];

/// Every object in the heap, added up.
#[derive(Debug, Default)]
pub struct Survey {
    /// Of the objects that have survived a collection. A site that has only newer ones is here too.
    pub(super) by_site: HashMap<Site, Amount>,
    pub heap_bytes: u64,
}

impl Survey {
    /// `origin` is as `SiteMap::get` gives it.
    #[inline]
    pub fn add(&mut self, origin: Option<(Site, bool)>, bytes: usize) {
        self.heap_bytes += bytes as u64;
        if let Some((site, has_survived)) = origin {
            let sum = self.by_site.entry(site).or_default();
            *sum = plus(*sum, if has_survived { [1, bytes as u64] } else { [0, 0] });
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Census {
    pub(in crate::recorder) table: Profile,
    pub(in crate::recorder) sums: OrderedMap<SampleKey, Amount>,
    pub(in crate::recorder) lost: [(&'static str, u64); 2],
    pub process_memory: Option<ProcessMemory>,
}

impl Census {
    pub(super) fn add(&mut self, key: SampleKey, amount: Amount) {
        if amount != [0, 0] {
            let sum = self.sums.entry(key).or_default();
            *sum = plus(*sum, amount);
        }
    }

    /// Shares a site's sum out among its samples, in proportion to what each stands for.
    pub(super) fn share_out(&mut self, mut left: Amount, samples: &[(SampleKey, Amount)]) {
        let mut weights = samples.iter().fold([0, 0], |sum, sample| plus(sum, sample.1));
        for &(key, weight) in samples {
            let share = |column: usize| {
                (u128::from(left[column]) * u128::from(weight[column]) / u128::from(weights[column].max(1))) as u64
            };
            let amount = [share(0), share(1)];
            (left, weights) = (minus(left, amount), minus(weights, weight));
            self.add(key, amount);
        }
    }
}

fn plus(first: Amount, second: Amount) -> Amount {
    [first[0] + second[0], first[1] + second[1]]
}

fn minus(first: Amount, second: Amount) -> Amount {
    [first[0] - second[0], first[1] - second[1]]
}
