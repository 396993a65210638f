//! Porter's suffix-stripping algorithm for English (M. F. Porter, 1980), with `bli` in place of `abli` in step 2.

type Rules = &'static [(&'static str, &'static str)];

const PLURALS: Rules = &[("sses", "ss"), ("ies", "i"), ("ss", "ss"), ("s", "")];

#[rustfmt::skip]
const DOUBLE_SUFFIXES: Rules = &[
    ("ational", "ate"), ("tional", "tion"), ("enci", "ence"), ("anci", "ance"), ("izer", "ize"), ("bli", "ble"),
    ("alli", "al"), ("entli", "ent"), ("eli", "e"), ("ousli", "ous"), ("ization", "ize"), ("ation", "ate"),
    ("ator", "ate"), ("alism", "al"), ("iveness", "ive"), ("fulness", "ful"), ("ousness", "ous"), ("aliti", "al"),
    ("iviti", "ive"), ("biliti", "ble"),
];

const DERIVATIONS: Rules =
    &[("icate", "ic"), ("ative", ""), ("alize", "al"), ("iciti", "ic"), ("ical", "ic"), ("ful", ""), ("ness", "")];

const LAST_SUFFIXES: &[&str] = &[
    "al", "ance", "ence", "er", "ic", "able", "ible", "ant", "ement", "ment", "ent", "ion", "ou", "ism", "ate", "iti",
    "ous", "ive", "ize",
];

/// In each list of rules only the longest suffix that matches is tried, and longer ones are listed first.
pub fn stem(word: &str) -> String {
    let mut word = word.to_owned();
    if word.chars().nth(2).is_none() {
        return word;
    }
    rewrite(&mut word, PLURALS, 0);
    strip_tense(&mut word);
    if word.strip_suffix('y').is_some_and(has_vowel) {
        rewrite(&mut word, &[("y", "i")], 0);
    }
    rewrite(&mut word, DOUBLE_SUFFIXES, 1);
    rewrite(&mut word, DERIVATIONS, 1);
    if let Some((stem, suffix)) = LAST_SUFFIXES.iter().find_map(|&suffix| Some((word.strip_suffix(suffix)?, suffix)))
        && measure(stem) > 1
        && (suffix != "ion" || stem.ends_with(['s', 't']))
    {
        word.truncate(stem.len());
    }
    if word.strip_suffix('e').is_some_and(|stem| measure(stem) > usize::from(ends_in_short_syllable(stem))) {
        word.pop();
    }
    if word.ends_with("ll") && measure(&word) > 1 {
        word.pop();
    }
    word
}

fn rewrite(word: &mut String, rules: Rules, least_measure: usize) {
    if let Some((stem, new)) = rules.iter().find_map(|(old, new)| Some((word.strip_suffix(old)?, new)))
        && measure(stem) >= least_measure
    {
        word.replace_range(stem.len().., new);
    }
}

fn strip_tense(word: &mut String) {
    if word.ends_with("eed") {
        return rewrite(word, &[("eed", "ee")], 1);
    }
    let Some(stem) = word.strip_suffix("ed").or(word.strip_suffix("ing")).filter(|stem| has_vowel(stem)) else {
        return;
    };
    word.truncate(stem.len());
    if ends_in_double_consonant(word) {
        if !word.ends_with(['l', 's', 'z']) {
            word.pop();
        }
    } else if ["at", "bl", "iz"].iter().any(|ending| word.ends_with(ending))
        || (measure(word) == 1 && ends_in_short_syllable(word))
    {
        word.push('e');
    }
}

/// For each letter, whether it is a vowel. A `y` is one after a consonant.
fn vowels(word: &str) -> Vec<bool> {
    let classify = |follows_consonant: &mut bool, letter| {
        let is_vowel = "aeiou".contains(letter) || (letter == 'y' && *follows_consonant);
        *follows_consonant = !is_vowel;
        Some(is_vowel)
    };
    word.chars().scan(false, classify).collect()
}

fn has_vowel(word: &str) -> bool {
    vowels(word).contains(&true)
}

/// How often a consonant follows a vowel.
fn measure(word: &str) -> usize {
    vowels(word).windows(2).filter(|pair| *pair == [true, false]).count()
}

fn ends_in_short_syllable(word: &str) -> bool {
    vowels(word).ends_with(&[false, true, false]) && !word.ends_with(['w', 'x', 'y'])
}

fn ends_in_double_consonant(word: &str) -> bool {
    let mut backwards = word.chars().rev();
    vowels(word).ends_with(&[false, false]) && backwards.next() == backwards.next()
}

#[cfg(test)]
mod tests {
    use super::stem;

    #[test]
    fn each_step_strips_its_suffixes() {
        let words = "is caresses ponies feed agreed hopping falling filing conflated happy sky relational possibly \
                     generalizations adoption communion rate cease controlling Été";
        let stems = "is caress poni feed agre hop fall file conflat happi sky relat possibl \
                     gener adopt communion rate ceas control Été";
        assert_eq!(words.split(' ').map(stem).collect::<Vec<_>>().join(" "), stems);
    }
}
