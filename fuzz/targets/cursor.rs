//! Cursors: only what was given out is read, and following them lists what a sorted set holds.

#![no_main]

use std::collections::BTreeSet;
use std::sync::Arc;

use portico_fuzz::cursor::Cursor;
use portico_fuzz::input::Input;
use portico_fuzz::merged::{Merged, Run};
use portico_fuzz::protocol::{Json, ListKind};
use portico_fuzz::{Item, agree};

const WORDS: &[&str] = &["a", "a_b", "b", "B", "0", "1", "é", "file:///a", ""];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut input = Input::new(bytes);
    let (kind, other_kind) = (input.pick(&ListKind::ALL), input.pick(&ListKind::ALL));
    let cursor = Cursor { after: input.word(WORDS), is_public: input.any() };
    let text = cursor.encode(kind);
    let spelled = Json::parse(&input.spell(&text).into()).unwrap();
    agree("decode", Cursor::decode(&spelled, other_kind).ok().as_ref(), (kind == other_kind).then_some(&cursor), &text);
    let other = String::from_utf8_lossy(&input.damage(text)).into_owned();
    if let Ok(read) = Cursor::decode(&Json::of(&other), kind) {
        agree("canonical", &read.encode(kind), &other, &read);
    }

    let names = BTreeSet::from_iter(input.several(12, |input| input.word(WORDS)));
    let item = |name: &String| Arc::new(Item { name: name.as_str().into(), definition: Json::of(name) });
    let (items, mut runs, mut loose) = (Vec::from_iter(names.iter().map(item)), Vec::new(), Vec::new());
    for neighbours in items.chunks(1 + input.below(4)).rev() {
        if input.any() { runs.push(Run::new(None, neighbours.into())) } else { loose.extend_from_slice(neighbours) }
    }
    runs.push(Run::new(None, Vec::new()));
    let (merged, size) = (Merged::new(kind, Vec::new(), runs, loose), 1 + input.below(5));
    for start in [None, Some(cursor.after)] {
        let (mut after, mut listed) = (start.clone(), Vec::new());
        for _ in 0..=names.len() {
            let (page, last) = merged.page(after.as_deref(), size, input.any());
            listed.extend(page.decode::<Vec<String>>().unwrap());
            let Some(last) = last else { break };
            let next = Cursor { after: last.into(), is_public: true }.encode(kind);
            after = Some(Cursor::decode(&Json::of(&next), kind).unwrap().after);
        }
        let expected = names.iter().filter(|name| Some(*name) > start.as_ref()).cloned().collect();
        agree("pages", listed, expected, (&names, &start, size));
    }
});
