//! Poisson values: by a product of reals for a small mean, and by Devroye's rejection method (1981) for a large one.

use std::f64::consts::{LN_2, PI};

use statrs::function::gamma::ln_gamma;

use super::generators::Well;
use super::normal::precise_pair;

/// Not far above this, doubles no longer hold every whole number.
pub const LARGEST_MEAN: f64 = 1e15;
const LEAST_MEAN_FOR_REJECTION: f64 = 40.0;

/// A value is the sum of one for the whole part of a large mean and one for the rest of the mean.
pub struct Poisson {
    source: Source,
    large: Option<Rejection>,
    small_mean: f64,
    /// e to the minus `small_mean`.
    threshold: f64,
}

impl Poisson {
    pub fn new(mean: f64, seed: i64) -> Self {
        let is_large = mean >= LEAST_MEAN_FOR_REJECTION;
        let small_mean = if is_large { mean.fract() } else { mean };
        Self {
            source: Source::new(seed),
            large: is_large.then(|| Rejection::new(mean.floor())),
            small_mean,
            threshold: (-small_mean).exp(),
        }
    }

    pub fn draw(&mut self) -> f64 {
        let (mut count, mut product) = (0.0, 1.0);
        while count < 1000.0 * self.small_mean {
            product *= self.source.reals.real();
            if product < self.threshold {
                break;
            }
            count += 1.0;
        }
        count + self.large.as_ref().map_or(0.0, |large| large.draw(&mut self.source))
    }
}

struct Rejection {
    mean: f64,
    /// How far above the mean the bell-shaped part of the envelope ends and its exponential tail starts.
    delta: f64,
    tau: f64,
    bell_share: f64,
    tail_share: f64,
}

impl Rejection {
    fn new(mean: f64) -> Self {
        let delta = (mean * (32.0 * mean / PI + 1.0).ln()).sqrt();
        let tau = 2.0 * mean + delta;
        let bell = (PI * tau).sqrt() * (1.0 / (8.0 * mean)).exp();
        let tail = tau / delta * (-delta * (1.0 + delta) / tau).exp();
        Self { mean, delta, tau, bell_share: bell / (bell + tail + 1.0), tail_share: tail / (bell + tail + 1.0) }
    }

    fn draw(&self, source: &mut Source) -> f64 {
        let Self { mean, delta, tau, .. } = *self;
        loop {
            let part = source.reals.real();
            let (x, log_height) = if part <= self.bell_share {
                let gauss = source.gauss();
                let x = gauss * (mean + delta / 2.0).sqrt() - 0.5;
                if x > delta || x < -mean {
                    continue;
                }
                (x, -source.exponential() - gauss * gauss / 2.0 + 1.0 / (8.0 * mean))
            } else if part > self.bell_share + self.tail_share {
                return mean;
            } else {
                let x = delta + tau / delta * source.exponential();
                (x, -source.exponential() - delta * (x + 1.0) / tau)
            };
            let offset = if x < 0.0 { x.floor() } else { x.ceil() };
            if self.accepts(offset, log_height) {
                return mean + offset;
            }
        }
    }

    /// Cheap bounds from below and above decide most cases before the density itself is needed.
    fn accepts(&self, offset: f64, log_height: f64) -> bool {
        let mean = self.mean;
        let t = offset * (offset + 1.0) / (2.0 * mean);
        let upper = t * ((2.0 * offset + 1.0) / (6.0 * mean) - 1.0);
        let lower = upper - t * t / (3.0 * if offset < 0.0 { mean + offset + 1.0 } else { mean });
        let exact = || offset * mean.ln() - ln_gamma(mean + offset + 1.0) + ln_gamma(mean + 1.0);
        (offset >= 0.0 && log_height < -t) || log_height < lower || (log_height <= upper && log_height < exact())
    }
}

/// Real, normal and exponential values from one stream.
pub(super) struct Source {
    pub reals: Well,
    spare_gauss: Option<f64>,
}

impl Source {
    pub fn new(seed: i64) -> Self {
        Self { reals: Well::new(seed), spare_gauss: None }
    }

    pub fn gauss(&mut self) -> f64 {
        self.spare_gauss.take().unwrap_or_else(|| {
            let for_angle = self.reals.real();
            let [first, second] = precise_pair(self.reals.real(), for_angle);
            self.spare_gauss = Some(second);
            first
        })
    }

    /// By the method of Ahrens and Dieter (1972).
    fn exponential(&mut self) -> f64 {
        const MOST_TERMS: u32 = 16;
        let (mut real, mut whole) = (self.reals.real().max(f64::MIN_POSITIVE), 0.0);
        while real < 0.5 {
            (real, whole) = (2.0 * real, whole + LN_2);
        }
        real = 2.0 * real - 1.0;
        if real <= LN_2 {
            return whole + real;
        }
        let (mut term, mut bound, mut least) = (LN_2, LN_2, self.reals.real());
        for k in 2..=MOST_TERMS {
            term *= LN_2 / f64::from(k);
            bound += term;
            least = least.min(self.reals.real());
            if real <= bound {
                break;
            }
        }
        whole + least * LN_2
    }
}
