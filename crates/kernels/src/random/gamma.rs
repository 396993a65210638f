//! Gamma values by the rejection method of Marsaglia and Tsang (2000), and beta values from two of them.

use super::poisson::Source;

impl Source {
    pub fn gamma(&mut self, shape: f64) -> f64 {
        let (value, log_of_factor) = self.gamma_in_parts(shape);
        value * (log_of_factor / shape).exp()
    }

    /// The ratio of the two values is taken in logarithms, since both may vanish if the shapes are small.
    pub fn beta(&mut self, [a, b]: [f64; 2]) -> f64 {
        let ((first, of_first), (second, of_second)) = (self.gamma_in_parts(a), self.gamma_in_parts(b));
        let least = a.min(b);
        let exponent = (of_second * (least / b) - of_first * (least / a)) / least;
        1.0 / (1.0 + second / first * exponent.exp())
    }

    /// The method needs a shape of at least 1. Below that, a value for `shape + 1` is multiplied by the power
    /// `1 / shape` of a real. This gives that value, and the logarithm of that real.
    fn gamma_in_parts(&mut self, shape: f64) -> (f64, f64) {
        let (raised, log_of_factor) =
            if shape < 1.0 { (shape + 1.0, (1.0 - self.reals.real()).ln()) } else { (shape, 0.0) };
        let mode = raised - 1.0 / 3.0;
        loop {
            let gauss = self.gauss();
            let root = 1.0 + gauss / (3.0 * mode.sqrt());
            let cube = root * root * root;
            if cube > 0.0 && self.reals.real().ln() < 0.5 * gauss * gauss + mode * (1.0 - cube + cube.ln()) {
                return (mode * cube, log_of_factor);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use statrs::function::beta::beta_reg;
    use statrs::function::gamma::gamma_lr;

    use super::*;

    /// The statistic of Kolmogorov and Smirnov, which passes 2 in one sample of 1,500.
    fn distance(mut draw: impl FnMut(&mut Source) -> f64, chance: impl Fn(f64) -> f64) -> f64 {
        const COUNT: usize = 4000;
        let mut source = Source::new(7);
        let mut chances: Vec<_> = (0..COUNT).map(|_| chance(draw(&mut source))).collect();
        chances.sort_by(f64::total_cmp);
        let gaps = chances.iter().enumerate().map(|(rank, chance)| (chance - rank as f64 / COUNT as f64).abs());
        gaps.fold(0.0, f64::max) * (COUNT as f64).sqrt()
    }

    #[test]
    fn values_follow_their_distributions() {
        for shape in [0.3, 1.0, 2.5, 400.0] {
            assert!(distance(|source| source.gamma(shape), |x| gamma_lr(shape, x)) < 2.0, "{shape}");
            assert!(distance(|source| source.beta([shape, 0.6]), |x| beta_reg(shape, 0.6, x)) < 2.0, "{shape}");
        }
    }

    #[test]
    fn extreme_shapes_give_numbers() {
        let mut source = Source::new(1);
        for shapes in [[1e-320, 1e-320], [1e-5, 1e-5], [1e308, 1e308], [1e308, 1e-300]] {
            assert!((0..100).all(|_| (0.0..=1.0).contains(&source.beta(shapes)) && source.gamma(shapes[0]) >= 0.0));
        }
    }
}
