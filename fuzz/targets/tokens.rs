//! Sealed tokens and session ids: each opens to what was sealed, for its owner, and nothing else opens.

#![no_main]

use std::sync::LazyLock;

use portico_fuzz::agree;
use portico_fuzz::call::Caller;
use portico_fuzz::fleet::{Purpose, Sealer};
use portico_fuzz::input::Input;
use portico_fuzz::protocol::{Json, Object};
use portico_fuzz::token::Claims;

const WORDS: &[&str] = &["2025-06-18", "2026-07-28", "tasks", "extensions", "io.modelcontextprotocol/tasks", "roots"];
const PURPOSES: &[Purpose] = &[Purpose::Session, Purpose::Task, Purpose::Question, Purpose::Message];

static OLD: LazyLock<Sealer> = LazyLock::new(|| Sealer::new(["old"]));
static ROTATED: LazyLock<Sealer> = LazyLock::new(|| Sealer::new(["new", "old"]));

fn altered(input: &mut Input, token: &str) -> String {
    let (head, tail) = token.split_at(input.below(token.len() + 1));
    if input.rarely() {
        return format!("{}{tail}", head.to_uppercase());
    }
    format!("{head}{}{}", input.word(&["", "A", "=", ".", "+", "0"]), &tail[input.below(tail.len() + 1)..])
}

fn sealed(input: &mut Input) {
    let (purpose, owner, content) = (input.pick(PURPOSES), input.word(WORDS), input.word(WORDS));
    let token = OLD.seal(purpose, owner.as_bytes(), &content);
    let other_purpose = if input.rarely() { input.pick(PURPOSES) } else { purpose };
    let other_owner = if input.rarely() { input.word(WORDS) } else { owner.clone() };
    let other = if input.any() { altered(input, &token) } else { token.clone() };
    let is_same = (other_purpose as u8, &other_owner, &other) == (purpose as u8, &owner, &token);
    let opened = ROTATED.open::<String>(other_purpose, other_owner.as_bytes(), &other);
    agree("open", opened, is_same.then_some(content), (&token, &other));
}

fn session(input: &mut Input) {
    let version = input.string(WORDS);
    let [name, release] = [(); 2].map(|()| Json::of(&input.word(&["a", "\"", "\0", "é"]).repeat(input.below(128))));
    let client = input.object(WORDS, 0, &[("name", name.text()), ("version", release.text())]);
    let padding = format!("\"{}\"", "x".repeat(input.below(2100)));
    let capabilities = input.object(WORDS, 2, &[("experimental", &padding)]);
    let params = format!(r#"{{"protocolVersion":{version},"capabilities":{capabilities},"clientInfo":{client}}}"#);
    let Ok(claims) = Claims::from_initialize(&Object::parse(&params.as_str().into()).unwrap()) else { return };
    let caller = Caller { id: input.word(WORDS) };
    let token = claims.seal(&OLD, &caller);
    agree("size", token.len().max(4096), 4096, &params);

    let open = |token: &str, caller: &Caller| Claims::open(token, &ROTATED, caller);
    let content = |claims: Claims| (claims.version, claims.capabilities, claims.client);
    agree("claims", open(&token, &caller).map(content), Some(content(claims)), &params);
    let stranger = Caller { id: input.word(WORDS) };
    agree("owner", open(&token, &stranger).is_some(), stranger.id == caller.id, (&caller.id, &stranger.id));
    let other = altered(input, &token);
    agree("altered", open(&other, &caller).is_some(), other == token, (&token, &other));
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut input = Input::new(bytes);
    input.pick(&[sealed, session])(&mut input);
});
