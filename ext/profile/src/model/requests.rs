//! How many requests an endpoint had, and how much their times varied: from one to the next, and from window to window.

use prost::Message;

#[derive(Clone, PartialEq, Message)]
pub struct Requests {
    #[prost(uint64, tag = "1")]
    pub count: u64,
    #[prost(message, required, tag = "2")]
    cpu: Times,
    #[prost(message, required, tag = "3")]
    wall: Times,
    /// 0 in a single window, whose sums over windows follow from the rest.
    #[prost(uint64, tag = "4")]
    windows: u64,
    /// Over windows, of the count squared.
    #[prost(double, tag = "5")]
    count_squares: f64,
}

/// In nanoseconds.
#[derive(Clone, Copy, PartialEq, Message)]
struct Times {
    #[prost(double, tag = "1")]
    sum: f64,
    /// Over requests.
    #[prost(double, tag = "2")]
    squares: f64,
    /// Over windows: of the sum squared, and of the sum times the count.
    #[prost(double, tag = "3")]
    sum_squares: f64,
    #[prost(double, tag = "4")]
    sum_counts: f64,
}

impl Requests {
    /// Only within one window.
    pub fn count_one(&mut self, [cpu_ns, wall_ns]: [u64; 2]) {
        self.count += 1;
        for (times, ns) in [(&mut self.cpu, cpu_ns as f64), (&mut self.wall, wall_ns as f64)] {
            times.sum += ns;
            times.squares += ns * ns;
        }
    }

    fn with_sums_over_windows(&self) -> Self {
        if self.windows > 0 || self.count == 0 {
            return self.clone();
        }
        let count = self.count as f64;
        let whole = |times: Times| Times { sum_squares: times.sum * times.sum, sum_counts: times.sum * count, ..times };
        Self { cpu: whole(self.cpu), wall: whole(self.wall), windows: 1, count_squares: count * count, ..*self }
    }

    /// Adds other windows.
    pub fn absorb(&mut self, other: &Self) {
        let (own, other) = (self.with_sums_over_windows(), other.with_sums_over_windows());
        let add = |own: Times, other: Times| Times {
            sum: own.sum + other.sum,
            squares: own.squares + other.squares,
            sum_squares: own.sum_squares + other.sum_squares,
            sum_counts: own.sum_counts + other.sum_counts,
        };
        *self = Self {
            count: own.count.saturating_add(other.count),
            cpu: add(own.cpu, other.cpu),
            wall: add(own.wall, other.wall),
            windows: own.windows.saturating_add(other.windows),
            count_squares: own.count_squares + other.count_squares,
        };
    }

    fn times(&self, is_wall: bool) -> Times {
        if is_wall { self.wall } else { self.cpu }
    }

    pub fn total_ns(&self, is_wall: bool) -> f64 {
        self.times(is_wall).sum
    }

    /// The variance of a request's mean time, over that mean squared. Requests in one window share the machine's moods,
    /// so the windows may show more of it than the requests do.
    pub fn relative_variance(&self, is_wall: bool) -> f64 {
        let (times, count, windows) = (self.times(is_wall), self.count as f64, self.windows as f64);
        let mean = times.sum / count;
        let of_requests = (times.squares - mean * times.sum) * count / (count - 1.0);
        let residuals = times.sum_squares - 2.0 * mean * times.sum_counts + mean * mean * self.count_squares;
        // A few windows say little about their own spread, so it is widened, much as Student's t would.
        let of_windows = if windows > 1.0 { residuals * (windows + 2.0) / (windows - 1.0) } else { 0.0 };
        (of_requests.max(of_windows) / (times.sum * times.sum)).max(0.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn window(times_ns: &[u64]) -> Requests {
        let mut requests = Requests::default();
        times_ns.iter().for_each(|&ns| requests.count_one([ns, 5]));
        requests
    }

    fn merged(windows: &[Requests]) -> Requests {
        let mut sum = Requests::default();
        windows.iter().for_each(|window| sum.absorb(window));
        sum
    }

    #[test]
    fn one_window_has_the_variance_of_its_requests() {
        // The mean is 10 and the variance 8 / 3, of which the mean has a quarter.
        let requests = window(&[8, 10, 10, 12]);
        assert!((requests.relative_variance(false) - 8.0 / 3.0 / 4.0 / 100.0).abs() < 1e-12);
        assert!(requests.relative_variance(true) < 1e-12);
    }

    #[test]
    fn windows_that_differ_add_to_it_however_they_were_merged() {
        let [slow, fast] = [window(&[12; 100]), window(&[8; 100])];
        let mixed = merged(&[window(&[8, 12].repeat(50)), window(&[8, 12].repeat(50))]);
        let apart = merged(&[slow.clone(), fast.clone()]);
        assert!(apart.relative_variance(false) > 100.0 * mixed.relative_variance(false));
        assert_eq!(merged(&[apart, slow.clone()]), merged(&[slow.clone(), fast, slow]));
    }
}
