//! How alike the inputs of rows are: the cosine of their sets of words, weighted by rarity.

use std::collections::HashMap;

pub struct Likeness {
    /// For each row, a unit vector of weights by word id. No table of pairs is kept, so memory and
    /// the time of a query are linear in the length of the texts.
    rows: Vec<Vec<(usize, f64)>>,
    vocabulary: usize,
}

impl Likeness {
    pub fn new(texts: &[String]) -> Self {
        let mut ids = HashMap::new();
        let word_sets: Vec<_> = texts.iter().map(|text| word_set(text, &mut ids)).collect();
        let mut rows_with = vec![0_usize; ids.len()];
        word_sets.iter().flatten().for_each(|&word| rows_with[word] += 1);
        let rarity = |word: usize| (texts.len() as f64 / rows_with[word] as f64).ln();
        let unit_vector = |mut words: Vec<usize>| {
            // A word in one row only (an id) or in every row (a template) tells no rows apart.
            words.retain(|&word| (2..texts.len()).contains(&rows_with[word]));
            let length = words.iter().map(|&word| rarity(word).powi(2)).sum::<f64>().sqrt();
            words.into_iter().map(|word| (word, rarity(word) / length)).collect()
        };
        Self { rows: word_sets.into_iter().map(unit_vector).collect(), vocabulary: ids.len() }
    }

    /// Prepares to compare any row with a group of rows, each of which has a share.
    pub fn to(&self, members: impl IntoIterator<Item = (usize, f64)>) -> Group<'_> {
        let mut sum = vec![0.0; self.vocabulary];
        for (row, share) in members {
            self.rows[row].iter().for_each(|&(word, weight)| sum[word] += share * weight);
        }
        Group { likeness: self, sum }
    }
}

pub struct Group<'a> {
    likeness: &'a Likeness,
    sum: Vec<f64>,
}

impl Group<'_> {
    /// The row's likeness to each member (from 0 to 1), times that member's share, summed.
    pub fn of(&self, row: usize) -> f64 {
        self.likeness.rows[row].iter().map(|&(word, weight)| weight * self.sum[word]).sum()
    }
}

/// The distinct words of a text, by id. New words are added to `ids`.
fn word_set(text: &str, ids: &mut HashMap<String, usize>) -> Vec<usize> {
    let words = text.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty());
    let id_of = |word: &str| {
        let next = ids.len();
        *ids.entry(word.to_lowercase()).or_insert(next)
    };
    let mut set: Vec<usize> = words.map(id_of).collect();
    set.sort_unstable();
    set.dedup();
    set
}
