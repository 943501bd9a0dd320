//! Ranks tools against a query in plain words, by BM25F.

mod words;

use std::collections::{BTreeMap, VecDeque};

use foldhash::HashMap;
use serde_json::Value;
use serde_json::value::RawValue;

use words::{Term, synonyms, terms};

/// A part of a definition, and how its words count.
struct Field {
    weight: f32,
    /// In words. A fixed length, not the catalog's mean, lets a tool be weighed once for all callers.
    usual_length: f32,
    /// From 0 to 1: how far a longer text dilutes each of its words.
    dilution: f32,
    has_synonyms: bool,
}

const NAME: Field = Field { weight: 4.0, usual_length: 4.0, dilution: 0.6, has_synonyms: true };
const TITLE: Field = Field { weight: 1.0, usual_length: 3.0, dilution: 0.6, has_synonyms: false };
const SUMMARY: Field = Field { weight: 1.5, usual_length: 8.0, dilution: 0.5, has_synonyms: true };
const DETAILS: Field = Field { weight: 0.7, usual_length: 30.0, dilution: 0.6, has_synonyms: false };
const PARAMETER_NAMES: Field = Field { weight: 0.5, usual_length: 8.0, dilution: 0.6, has_synonyms: false };
const PARAMETER_TEXTS: Field = Field { weight: 0.3, usual_length: 30.0, dilution: 0.6, has_synonyms: false };

/// BM25's k1. `tests/interop/search/measure.ts` shows what a change to any of these numbers does.
const SATURATION: f32 = 1.0;

/// What a word in a tool's name or summary lends to its synonyms, as a share of its own weight.
const SYNONYM_SHARE: f32 = 0.5;

const MAX_FIELD_BYTES: usize = 4 * 1024;
/// A tool with a larger schema is found by its name and description alone.
const MAX_SCHEMA_BYTES: usize = 256 * 1024;
const MAX_QUERY_BYTES: usize = 1024;
const MAX_QUERY_TERMS: usize = 32;

/// One tool's weighted terms.
pub struct Terms {
    name: Box<str>,
    weights: Box<[(Term, f32)]>,
}

impl Terms {
    /// `name` is the one that clients use. What cannot be read of `definition` is left out.
    pub fn of(name: &str, definition: &str) -> Self {
        let members: BTreeMap<String, &RawValue> = serde_json::from_str(definition).unwrap_or_default();
        let member = |key: &str| members.get(key).map_or("", |raw| raw.get());
        let string = |key| serde_json::from_str::<String>(member(key)).ok();
        let tree = |key| {
            let text = Some(member(key)).filter(|text| text.len() <= MAX_SCHEMA_BYTES);
            text.and_then(|text| serde_json::from_str::<Value>(text).ok()).unwrap_or_default()
        };
        let title = string("title").or_else(|| Some(tree("annotations").get("title")?.as_str()?.into()));
        let description = string("description").unwrap_or_default();
        let (summary, details) = first_sentence(clip(description.trim_start(), MAX_FIELD_BYTES));
        let parameters = Parameters::of(&tree("inputSchema"));

        let mut counts = HashMap::<Term, f32>::default();
        let mut lent = HashMap::<Term, f32>::default();
        for (field, text) in [
            (NAME, name),
            (TITLE, &title.unwrap_or_default()),
            (SUMMARY, summary),
            (DETAILS, details),
            (PARAMETER_NAMES, &parameters.names),
            (PARAMETER_TEXTS, &parameters.texts),
        ] {
            let terms = terms(clip(text, MAX_FIELD_BYTES));
            let length = 1.0 - field.dilution + field.dilution * terms.len() as f32 / field.usual_length;
            let weight = field.weight / length;
            if field.has_synonyms {
                for term in synonyms(&terms) {
                    let share = lent.entry(term).or_default();
                    *share = share.max(weight * SYNONYM_SHARE);
                }
            }
            for term in terms {
                *counts.entry(term).or_default() += weight;
            }
        }
        for (term, share) in lent {
            let count = counts.entry(term).or_default();
            *count = count.max(share);
        }
        let weights = counts.into_iter().map(|(term, count)| (term, count / (count + SATURATION))).collect();
        Self { name: name.into(), weights }
    }
}

/// The tools that one caller may use, by term.
pub struct Index {
    size: usize,
    names: HashMap<Box<str>, u32>,
    postings: HashMap<Term, Vec<(u32, f32)>>,
}

impl Index {
    pub fn new<'a>(tools: impl Iterator<Item = &'a Terms>) -> Self {
        let mut index = Self { size: 0, names: HashMap::default(), postings: HashMap::default() };
        for (position, tool) in (0..u32::MAX).zip(tools) {
            index.size += 1;
            index.names.entry(tool.name.clone()).or_insert(position);
            for &(term, weight) in &tool.weights {
                index.postings.entry(term).or_default().push((position, weight));
            }
        }
        index.postings.values_mut().for_each(Vec::shrink_to_fit);
        index
    }

    /// The positions of the tools that match, best first. Of equals, the earlier comes first.
    pub fn search(&self, query: &str, limit: usize) -> Vec<usize> {
        let query = clip(query, MAX_QUERY_BYTES).trim();
        let mut scores = vec![0.0_f32; self.size];
        let mut seen = Vec::new();
        for term in terms(query) {
            let Some(postings) = self.postings.get(&term).filter(|_| !seen.contains(&term)) else { continue };
            let rarity = ((self.size as f32 + 1.0) / (postings.len() as f32 + 0.5)).ln();
            for &(position, weight) in postings {
                if let Some(score) = scores.get_mut(position as usize) {
                    *score += rarity * weight;
                }
            }
            seen.push(term);
            if seen.len() == MAX_QUERY_TERMS {
                break;
            }
        }
        if let Some(score) = self.names.get(query).and_then(|&position| scores.get_mut(position as usize)) {
            *score = f32::INFINITY;
        }
        best(scores, limit)
    }
}

fn best(scores: Vec<f32>, limit: usize) -> Vec<usize> {
    let order = |one: &(usize, f32), other: &(usize, f32)| other.1.total_cmp(&one.1).then(one.0.cmp(&other.0));
    let mut found: Vec<_> = scores.into_iter().enumerate().filter(|&(_, score)| score > 0.0).collect();
    if limit < found.len() {
        found.select_nth_unstable_by(limit, order);
        found.truncate(limit);
    }
    found.sort_unstable_by(order);
    found.into_iter().map(|(position, _)| position).collect()
}

/// The words of an input schema.
#[derive(Default)]
struct Parameters {
    names: String,
    texts: String,
}

impl Parameters {
    /// Goes breadth first, so that it is the deepest parameters that a large schema loses.
    fn of(schema: &Value) -> Self {
        let mut found = Self::default();
        let mut queue = VecDeque::from([schema]);
        while let Some(schema) = queue.pop_front() {
            let members = |key| schema.get(key).and_then(Value::as_object).into_iter().flatten();
            let list = |key| schema.get(key).and_then(Value::as_array).into_iter().flatten();
            let choices = list("enum").chain(schema.get("const")).filter_map(Value::as_str);
            for name in members("properties").map(|(name, _)| name.as_str()).chain(choices) {
                found.names.extend([name, " "]);
            }
            if let Some(text) = schema.get("description").and_then(Value::as_str) {
                found.texts.extend([text, " "]);
            }
            queue.extend(["properties", "$defs", "definitions"].into_iter().flat_map(members).map(|(_, inner)| inner));
            queue.extend(["anyOf", "oneOf", "allOf"].into_iter().flat_map(list).chain(schema.get("items")));
        }
        found
    }
}

fn clip(text: &str, bytes: usize) -> &str {
    text.get(..text.floor_char_boundary(bytes)).unwrap_or_default()
}

fn first_sentence(text: &str) -> (&str, &str) {
    let end = [". ", "\n", "。"].into_iter().filter_map(|stop| text.find(stop)).min();
    end.and_then(|end| text.split_at_checked(end)).unwrap_or((text, ""))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn index(tools: &[(&str, &str)]) -> Index {
        let terms = |&(name, text): &(&str, &str)| Terms::of(name, &json!({ "description": text }).to_string());
        Index::new(tools.iter().map(terms).collect::<Vec<_>>().iter())
    }

    #[test]
    fn ranks_names_above_descriptions_and_leaves_out_the_rest() {
        let index = index(&[
            ("wiki_page", "Shows a page. It may link to issues."),
            ("github_createIssue", "Opens a ticket"),
            ("clock_now", "Tells the time"),
        ]);
        assert_eq!(index.search("creating issues", 5), [1, 0]);
        assert_eq!(index.search("GitHub", 5), [1]);
        assert_eq!(index.search("issue", 1), [1]);
        for (query, limit) in [("issue", 0), ("", 5), ("the", 5), ("zebra", usize::MAX)] {
            assert!(index.search(query, limit).is_empty(), "{query}");
        }
    }

    #[test]
    fn an_exact_name_comes_first_and_equals_keep_their_order() {
        let index = index(&[("a_get_user", "Get user"), ("b_get_user", "Get user"), ("get_user", ""), ("to", "")]);
        assert_eq!(index.search(" get_user ", 5), [2, 0, 1]);
        assert_eq!(index.search("to", 5), [3]);
    }

    #[test]
    fn finds_titles_and_nested_parameters() {
        let row = json!({ "properties": { "usZIPCode": { "description": "Postal area", "enum": ["north"] } } });
        let schema = json!({ "properties": { "rows": { "anyOf": [{ "items": row }] } } });
        let tool = Terms::of("x", &json!({ "annotations": { "title": "Mailer" }, "inputSchema": schema }).to_string());
        let index = Index::new([&tool].into_iter());
        for query in ["mailer", "row", "zip", "postal", "north"] {
            assert_eq!(index.search(query, 5), [0], "{query}");
        }
    }

    #[test]
    fn synonyms_count_for_less_than_the_word_itself() {
        let index = index(&[("make_directory", ""), ("make_folder", ""), ("pull_request", ""), ("pull_image", "")]);
        assert_eq!(index.search("folder", 5), [1, 0]);
        assert_eq!(index.search("PRs", 5), [2]);
    }

    #[test]
    fn finds_other_scripts() {
        let index = index(&[("x", "查询城市的天气预报"), ("y", "Удалить файл"), ("z", "Größe ändern 🙂")]);
        assert_eq!(index.search("明天天气", 5), [0]);
        assert_eq!(index.search("ФАЙЛ", 5), [1]);
        assert_eq!(index.search("Ändern", 5), [2]);
    }

    #[test]
    fn huge_and_broken_definitions_keep_their_names() {
        let long: String = (0..100_000).map(|number| format!("é{number} ")).collect();
        let huge = json!({ "description": long, "inputSchema": { "description": long } }).to_string();
        let deep = format!(r#"{{"inputSchema":{}1{}}}"#, r#"{"items":"#.repeat(9_000), "}".repeat(9_000));
        for definition in [&huge, &deep, "", "[]", r#"{"description":7,"inputSchema":[]}"#] {
            let tool = Terms::of("odd_tool", definition);
            assert!(tool.weights.len() < MAX_FIELD_BYTES);
            assert_eq!(Index::new([&tool].into_iter()).search(&format!("odd {long}"), 5), [0]);
        }
    }
}
