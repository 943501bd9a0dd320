//! URI templates, against iri-string: whatever it expands must match.

#![no_main]

use iri_string::spec::UriSpec;
use iri_string::template::UriTemplateStr;
use iri_string::template::simple_context::{SimpleContext, Value};
use portico_fuzz::agree;
use portico_fuzz::input::Input;
use portico_fuzz::protocol::template::{matches, scheme, stem, stems};

const NAMES: &[&str] = &["a", "b", "c"];
const WORDS: &[&str] = &["x", "/", "db://", ".", "?", "#", "&", "=", ";", "%2F", "%", "a/b", "é", ""];

fn part(input: &mut Input) -> String {
    if input.any() {
        return input.word(WORDS);
    }
    let variable = |input: &mut Input| [input.pick(NAMES), input.pick(&["", "*", ":1", ":3"])].concat();
    let variables = [vec![variable(input)], input.several(2, variable)].concat().join(",");
    format!("{{{}{variables}}}", input.pick(&["", "+", "#", ".", "/", ";", "?", "&"]))
}

/// The library panics on some percent-encoded bytes that are not UTF-8, so only `WORDS` may hold a `%`.
fn text(input: &mut Input) -> String {
    let word = input.word(WORDS);
    if WORDS.contains(&&*word) { word } else { word.replace('%', "") }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut input = Input::new(bytes);
    let template = input.several(6, part).concat();
    let mut context = SimpleContext::new();
    for name in NAMES {
        let value = match input.below(4) {
            0 => Value::Undefined,
            1 => Value::String(text(&mut input)),
            2 => Value::List(input.several(3, text)),
            _ => Value::Assoc(input.several(3, |input| (text(input), text(input)))),
        };
        context.insert(*name, value);
    }
    // Any template and any URI must at least not panic.
    matches(&template, &input.word(WORDS));
    scheme(&template);

    // The library panics on a wide character in place of a hex digit.
    if template.split('%').skip(1).any(|rest| !rest.bytes().take(2).all(|byte| byte.is_ascii())) {
        return;
    }
    let Ok(valid) = UriTemplateStr::new(&template) else { return };
    let Ok(uri) = valid.expand::<UriSpec, _>(&context).map(|expanded| expanded.to_string()) else { return };
    agree("expansion", matches(&template, &uri), true, (&template, &uri));
    agree("stem", stems(&uri).any(|start| start == stem(&template)), true, (&template, &uri));
    agree("anchored", matches(&format!("{template}/end"), &format!("{uri}/end ")), false, (&template, &uri));
});
