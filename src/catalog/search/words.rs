//! Turns text into terms: words, their stems and their synonyms.

use std::hash::BuildHasher;
use std::sync::LazyLock;

use foldhash::quality::FixedState;

/// The hash of a word's stem.
pub type Term = u64;

/// A word or phrase on the left, in a tool, also answers to the words on the right, in a query.
const SYNONYMS: &[(&str, &str)] = &[
    ("create, add, insert", "create add insert new make"),
    ("create", "start open"),
    ("get, read, retrieve, fetch", "get read retrieve fetch show view see"),
    ("list", "get show view see all"),
    ("search, find, query", "search find query look lookup"),
    ("update, edit, modify, patch", "update edit modify change set"),
    ("delete, remove, drop", "delete remove drop erase"),
    ("write, save, store", "write save store put"),
    ("run, execute, evaluate", "run execute trigger"),
    ("send, post", "send post"),
    ("copy, clone, fork", "copy clone duplicate"),
    ("reply", "respond answer"),
    ("rollback", "revert undo"),
    ("emulate", "simulate"),
    ("recent, latest", "recent latest last"),
    ("current", "now today"),
    ("time", "date"),
    ("directory, folder", "directory folder dir"),
    ("repository", "repo"),
    ("pull request", "pr prs"),
    ("issue", "bug"),
    ("comment", "note"),
    ("screenshot", "capture image"),
    ("database, db", "database db"),
    ("configuration, config, settings", "configuration config settings"),
    ("excel, workbook, sheet, spreadsheet", "spreadsheet worksheet xlsx"),
    ("mongodb", "mongo"),
    ("kubernetes, k8s", "kubernetes k8s"),
    ("postgresql, postgres", "postgresql postgres"),
    ("javascript, js", "javascript js"),
];

pub fn synonyms(text: &[Term]) -> impl Iterator<Item = Term> {
    static RULES: LazyLock<Vec<(Vec<Term>, Vec<Term>)>> = LazyLock::new(|| {
        let rules = SYNONYMS.iter().flat_map(|(phrases, words)| phrases.split(',').map(move |phrase| (phrase, words)));
        rules.map(|(phrase, words)| (terms(phrase), terms(words))).filter(|(phrase, _)| !phrase.is_empty()).collect()
    });
    let rules = RULES.iter().filter(|(phrase, _)| text.windows(phrase.len()).any(|window| window == phrase));
    rules.flat_map(|(_, words)| words).copied()
}

/// `GitHub` gives `git`, `hub` and `github`. Scripts without spaces give each character and each pair.
pub fn terms(text: &str) -> Vec<Term> {
    let mut terms = Vec::new();
    let mut add = |word: &[char]| {
        let word: String = word.iter().flat_map(|letter| letter.to_lowercase()).collect();
        if !word.is_empty() && !is_filler(&word) {
            terms.push(FixedState::default().hash_one(stem(word)));
        }
    };
    let letters: Vec<char> = text.chars().collect();
    let words = letters.split(|letter| !letter.is_alphanumeric());
    for word in words.flat_map(|word| word.chunk_by(|one, next| is_unspaced(one) == is_unspaced(next))) {
        if word.iter().any(is_unspaced) {
            word.chunks(1).chain(word.windows(2)).for_each(&mut add);
            continue;
        }
        let humps = word.chunk_by(|one, next| !(one.is_lowercase() && next.is_uppercase()));
        humps.flat_map(split_acronym).filter(|part| part.len() < word.len()).for_each(&mut add);
        add(word);
    }
    terms
}

/// `URLList` is two words, but `URLs` and `OAuth` are one.
fn split_acronym(word: &[char]) -> [&[char]; 2] {
    let length = word.iter().take_while(|letter| letter.is_uppercase()).count().saturating_sub(1);
    let halves = word.split_at_checked(length).filter(|(acronym, rest)| acronym.len() > 1 && rest.len() > 2);
    halves.map_or([word, &[]], Into::into)
}

/// Thai, Lao, Burmese, Khmer, kana, Han, and Hangul, whose particles join their words.
fn is_unspaced(letter: &char) -> bool {
    matches!(
        u32::from(*letter),
        0xE00..=0xEFF | 0x1000..=0x109F | 0x1780..=0x17FF | 0x3040..=0x9FFF | 0xAC00..=0xD7AF | 0x20000..=0x323AF
    )
}

#[rustfmt::skip]
fn is_filler(word: &str) -> bool {
    matches!(
        word,
        "a" | "about" | "an" | "and" | "any" | "are" | "as" | "at" | "be" | "by" | "can" | "did" | "do" | "does"
            | "for" | "from" | "has" | "have" | "how" | "i" | "if" | "in" | "into" | "is" | "it" | "its" | "me" | "my"
            | "of" | "on" | "or" | "our" | "please" | "s" | "so" | "some" | "someone" | "something" | "that" | "the"
            | "their" | "there" | "these" | "this" | "to" | "up" | "was" | "we" | "were" | "what" | "when" | "where"
            | "which" | "who" | "why" | "will" | "with" | "would" | "you" | "your"
    )
}

/// Takes English endings off, so that `create`, `creates`, `created` and `creating` meet.
fn stem(mut word: String) -> String {
    let mut replace = |endings: &[(&str, &str)]| {
        let found = endings.iter().find_map(|&(ending, by)| {
            Some((word.strip_suffix(ending).filter(|rest| rest.len() + by.len() >= 3)?.len(), by))
        });
        if let Some((length, by)) = found {
            word.truncate(length);
            word.push_str(by);
        }
    };
    replace(&[("ies", "y"), ("ss", "ss"), ("us", "us"), ("s", "")]);
    replace(&[("ied", "y"), ("ing", ""), ("ed", ""), ("tion", "t"), ("e", "")]);
    if matches!(word.as_bytes(), [_, _, .., one, last] if one == last && last.is_ascii_lowercase()) {
        word.pop();
    }
    word
}
