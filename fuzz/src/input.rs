//! Turns the fuzzer's bytes into JSON, text and chunks.

use libfuzzer_sys::arbitrary::{Arbitrary, Unstructured};
use serde_json::Value;

/// Never runs dry: past its end, every choice is the first.
pub struct Input<'a>(Unstructured<'a>);

impl<'a> Input<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(Unstructured::new(bytes))
    }

    pub fn any<T: Arbitrary<'a> + Default>(&mut self) -> T {
        self.0.arbitrary().unwrap_or_default()
    }

    pub fn below(&mut self, limit: usize) -> usize {
        self.0.choose_index(limit).unwrap_or_default()
    }

    pub fn rarely(&mut self) -> bool {
        self.below(8) == 7
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    pub fn several<T>(&mut self, most: usize, mut one: impl FnMut(&mut Self) -> T) -> Vec<T> {
        (0..self.below(most + 1)).map(|_| one(self)).collect()
    }

    /// Mostly one of `words`, and else any text.
    pub fn word(&mut self, words: &[&str]) -> String {
        match self.below(16) {
            15 => self.any(),
            14 => self.any::<char>().to_string().repeat(self.below(120)),
            13 => self.several(4, |input| input.pick(&["\"", "\\", "{", "}", "[", "]", ":", ",", "é"])).concat(),
            _ => self.pick(words).into(),
        }
    }

    /// `text` as a JSON string, with some of its letters written as escapes.
    pub fn spell(&mut self, text: &str) -> String {
        if !self.rarely() {
            return Value::from(text).to_string();
        }
        let plain: u16 = self.any();
        let letter = |(index, letter): (usize, char)| {
            if plain >> (index % 16) & 1 == 1 && letter.is_alphanumeric() {
                return letter.to_string();
            }
            letter.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect()
        };
        format!("\"{}\"", text.chars().enumerate().map(letter).collect::<String>())
    }

    pub fn string(&mut self, words: &[&str]) -> String {
        let word = self.word(words);
        self.spell(&word)
    }

    /// Valid JSON whose keys and strings are mostly `words`.
    pub fn value(&mut self, words: &[&str], depth: usize) -> String {
        match self.below(if depth == 0 { 4 } else { 8 }) {
            0 | 1 => self.string(words),
            2 => self.pick(&["true", "false", "null", "1", "-0", "2.50", "1e3"]).into(),
            3 => self.any::<i64>().to_string(),
            4 => format!("[{}]", self.several(3, |input| input.value(words, depth - 1)).join(",")),
            _ => self.object(words, depth - 1, &[]),
        }
    }

    /// An object that has the `given` members among others. Keys may repeat.
    pub fn object(&mut self, words: &[&str], depth: usize, given: &[(&str, &str)]) -> String {
        let mut members = self.several(4, |input| (input.string(words), input.value(words, depth)));
        for (key, value) in given {
            members.insert(self.below(members.len() + 1), (self.spell(key), (*value).into()));
        }
        let gap = self.pick(&["", "", " ", "\n", "\r\n\t"]);
        let members: Vec<_> = members.iter().map(|(key, value)| format!("{gap}{key}{gap}:{gap}{value}{gap}")).collect();
        format!("{{{}}}", members.join(","))
    }

    /// Mostly `text` as it is, and else with a stretch replaced by any bytes.
    pub fn damage(&mut self, text: String) -> Vec<u8> {
        let mut bytes = text.into_bytes();
        if self.rarely() {
            let start = self.below(bytes.len() + 1);
            let end = start + self.below(bytes.len() - start + 1);
            bytes.splice(start..end, self.any::<&[u8]>().iter().copied());
        }
        bytes
    }

    /// Cuts `bytes` into chunks, some of them empty.
    pub fn chunks<'b>(&mut self, mut bytes: &'b [u8]) -> Vec<&'b [u8]> {
        let mut sizes = self.several(6, |input| input.below(64));
        sizes.push(1 + self.below(256));
        let sizes = sizes.into_iter().cycle();
        sizes.map_while(|size| bytes.split_off(..size.min(bytes.len().max(1)))).collect()
    }
}
