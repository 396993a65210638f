//! The three sources of random bits.

use crate::simd::vectorized;

const MULTIPLIER: u64 = 0x5_DEEC_E66D;
const INCREMENT: u64 = 11;
const BATCH: usize = 128;

/// The multipliers and increments that take a state straight to each of the two halves of the next [`BATCH`] reals.
struct Leaps {
    multipliers: [[u64; BATCH]; 2],
    increments: [[u64; BATCH]; 2],
}

static LEAPS: Leaps = {
    let mut leaps = Leaps { multipliers: [[0; BATCH]; 2], increments: [[0; BATCH]; 2] };
    let (mut multiplier, mut increment, mut steps) = (1_u64, 0, 0);
    while steps < 2 * BATCH {
        (multiplier, increment) = (multiplier.wrapping_mul(MULTIPLIER), step(increment));
        leaps.multipliers[steps % 2][steps / 2] = multiplier;
        leaps.increments[steps % 2][steps / 2] = increment;
        steps += 1;
    }
    leaps
};

const fn step(state: u64) -> u64 {
    state.wrapping_mul(MULTIPLIER).wrapping_add(INCREMENT)
}

#[inline(always)]
fn leap(state: u64, half: usize, real: usize) -> u64 {
    state.wrapping_mul(LEAPS.multipliers[half][real]).wrapping_add(LEAPS.increments[half][real])
}

#[inline(always)]
fn top_bits(state: u64, count: u32) -> u64 {
    state << 16 >> (64 - count)
}

/// The real in [0, 1) that has 26 bits of one state and then 27 of the next.
#[inline(always)]
fn real_of(first: u64, second: u64) -> f64 {
    // Bits put into the mantissa of a power of two count from its last place. AVX2 cannot convert 64-bit ints.
    let scaled = |bits: u64, power: f64| f64::from_bits(power.to_bits() | bits) - power;
    scaled(top_bits(first, 26), (1 << 26) as f64) + scaled(top_bits(second, 27), 0.5)
}

/// The 48-bit congruential generator of `java.util.Random`. The top 16 bits of the word are never read.
pub struct Congruential(u64);

impl Congruential {
    pub fn new(seed: i64) -> Self {
        Self(seed as u64 ^ MULTIPLIER)
    }

    #[inline]
    fn bits(&mut self, count: u32) -> u32 {
        self.0 = step(self.0);
        top_bits(self.0, count) as u32
    }

    #[inline]
    pub fn real(&mut self) -> f64 {
        let first = step(self.0);
        self.0 = leap(self.0, 1, 0);
        real_of(first, self.0)
    }

    /// Sets each cell to `offset + scale * self.real()`.
    pub fn fill(&mut self, cells: &mut [f64], offset: f64, scale: f64) {
        self.0 = fill_reals(self.0, cells, offset, scale);
    }

    /// A number below `bound`, which is from 1 to 2^31 - 1.
    #[inline]
    pub fn below(&mut self, bound: u32) -> u32 {
        if bound.is_power_of_two() {
            return ((u64::from(bound) * u64::from(self.bits(31))) >> 31) as u32;
        }
        loop {
            let drawn = self.bits(31);
            if drawn - drawn % bound + (bound - 1) < 1 << 31 {
                return drawn % bound;
            }
        }
    }

    /// A number below `bound`, which is from 1 to 2^63 - 1.
    pub fn long_below(&mut self, bound: u64) -> u64 {
        loop {
            let (high, low) = (self.bits(32) as i32, self.bits(32) as i32);
            let drawn = ((i64::from(high) << 32).wrapping_add(low.into()) & i64::MAX) as u64;
            if drawn - drawn % bound + (bound - 1) < 1 << 63 {
                return drawn % bound;
            }
        }
    }
}

vectorized! {
    fn fill_reals(start: u64, cells: &mut [f64], offset: f64, scale: f64) -> u64 {
        let mut state = start;
        for batch in cells.chunks_mut(BATCH) {
            for (real, cell) in (0..BATCH).zip(batch.iter_mut()) {
                *cell = offset + scale * real_of(leap(state, 0, real), leap(state, 1, real));
            }
            state = leap(state, 1, batch.len() - 1);
        }
        state
    }
}

/// WELL1024a (Panneton, L'Ecuyer and Matsumoto, 2006).
#[derive(Clone)]
pub struct Well {
    words: [u32; 32],
    position: usize,
}

impl Well {
    pub fn for_tile_seeds(seed: i64) -> Self {
        let mut source = Congruential::new(seed);
        Self { words: std::array::from_fn(|_| source.bits(32)), position: 0 }
    }

    pub fn new(seed: i64) -> Self {
        let mut words = [0; 32];
        (words[0], words[1]) = ((seed >> 32) as u32, seed as u32);
        for j in 2..32 {
            let earlier = words[j - 2] as i32;
            words[j] = ((earlier ^ earlier >> 30) as u32).wrapping_mul(1_812_433_253).wrapping_add(j as u32);
        }
        Self { words, position: 0 }
    }

    #[inline]
    fn word(&mut self) -> u32 {
        let [own, p, q, r, z] = [0, 3, 24, 10, 31].map(|offset| self.words[(self.position + offset) % 32]);
        let a = own ^ p ^ p >> 8;
        let b = q ^ q << 19 ^ r ^ r << 14;
        let word = z ^ z << 11 ^ a ^ a << 7 ^ b ^ b << 13;
        self.words[self.position % 32] = a ^ b;
        self.position = (self.position + 31) % 32;
        self.words[self.position] = word;
        word
    }

    pub fn long(&mut self) -> i64 {
        i64::from(self.word()) << 32 | i64::from(self.word())
    }

    #[inline]
    pub fn real(&mut self) -> f64 {
        (i64::from(self.word() >> 6) << 26 | i64::from(self.word() >> 6)) as f64 * f64::EPSILON
    }
}

/// Group `counter` of Philox 4x64 with ten rounds (Salmon et al., 2011), as reals between 0 and 1.
pub fn philox(seed: i64, counter: u64) -> [f64; 4] {
    let halves = |multiplier: u64, word: u64| {
        let product = u128::from(multiplier) * u128::from(word);
        ((product >> 64) as u64, product as u64)
    };
    let (mut words, mut key) = ([counter, 0, 0, 0], [seed as u64; 2]);
    for _ in 0..10 {
        let (high0, low0) = halves(0xD2E7_470E_E14C_6C93, words[0]);
        let (high2, low2) = halves(0xCA5A_8263_9512_1157, words[2]);
        words = [high2 ^ words[1] ^ key[0], low2, high0 ^ words[3] ^ key[1], low0];
        key = [key[0].wrapping_add(0x9E37_79B9_7F4A_7C15), key[1].wrapping_add(0xBB67_AE85_84CA_A73B)];
    }
    words.map(|word| word as i64 as f64 / (1_u128 << 64) as f64 + 0.5)
}
