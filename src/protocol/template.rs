//! Whether a URI could have come from a URI template (RFC 6570).

use percent_encoding::{AsciiSet, utf8_percent_encode};

/// Expansion percent-encodes a literal that is not ASCII, though not every client does.
pub fn matches(template: &str, uri: &str) -> bool {
    let encoded = || utf8_percent_encode(template, &AsciiSet::EMPTY).to_string();
    matches_as_written(template, uri) || (!template.is_ascii() && matches_as_written(&encoded(), uri))
}

/// Takes time in proportion to the template's length times the URI's: it never backtracks.
fn matches_as_written(template: &str, uri: &str) -> bool {
    if !uri.starts_with(template.split('{').next().unwrap_or_default()) {
        return false;
    }
    let uri = uri.as_bytes();
    // `reached[n]` says that the template so far can produce the first `n` bytes.
    let mut reached = vec![false; uri.len() + 1];
    reached[0] = true;
    let mut rest = template;
    while !rest.is_empty() {
        let (literal, tail) = rest.split_once('{').unwrap_or((rest, ""));
        for end in (0..=uri.len()).rev() {
            reached[end] = end
                .checked_sub(literal.len())
                .is_some_and(|start| reached[start] && uri[start..end] == *literal.as_bytes());
        }
        let Some((expression, tail)) = tail.split_once('}') else { break };
        expand(expression, uri, &mut reached);
        rest = tail;
    }
    reached[uri.len()]
}

fn expand(expression: &str, uri: &[u8], reached: &mut [bool]) {
    let operator = expression.bytes().next().filter(|byte| b"#./;?&".contains(byte));
    let crosses_slashes = expression.starts_with(['+', '#', '/', '?', '&']) || expression.ends_with('*');
    let mut inside = false;
    let mut starts_here = reached[0];
    for (index, &byte) in uri.iter().enumerate() {
        let allowed = crosses_slashes || byte != b'/';
        inside = (inside && allowed) || (starts_here && operator.map_or(allowed, |first| first == byte));
        starts_here = reached[index + 1];
        reached[index + 1] |= inside;
    }
}

/// The starts of a URI that a template or a listed URI could be filed under.
pub fn stems(uri: &str) -> impl Iterator<Item = &str> {
    // Four reach to the end of `https://host/`.
    std::iter::once("").chain(uri.match_indices([':', '/']).take(4).map(|(at, _)| &uri[..=at]))
}

/// A start that is among the [`stems`] of every URI that [`matches`] the template.
pub fn stem(template: &str) -> &str {
    let fixed = template.split(|letter: char| letter == '{' || !letter.is_ascii()).next();
    stems(fixed.unwrap_or_default()).last().unwrap_or_default()
}

/// The scheme of a URI or template, in lower case.
pub fn scheme(uri: &str) -> Option<String> {
    uri.split_once(':').map(|(scheme, _)| scheme.to_ascii_lowercase()).filter(|scheme| !scheme.contains('{'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn expressions_match_what_they_can_expand_to() {
        for (template, uri, expected) in [
            ("db://{table}/rows/{id}", "db://users/rows/7", true),
            ("db://{table}/rows", "db://a/b/rows", false),
            ("db://{table}/rows", "db://a/rows/x", false),
            ("file:///{+path}", "file:///a/b.txt", true),
            ("file:///{path*}.md", "file:///a/b.md", true),
            ("q://find{?term,page}", "q://find", true),
            ("q://find{?term,page}", "q://find?term=a&page=2", true),
            ("q://find{?term}", "q://finder", false),
            ("db://café/{id}", "db://caf%C3%A9/7", true),
            ("db://café/{id}", "db://café/7", true),
            ("q://{unclosed", "q://x", false),
        ] {
            assert_eq!(matches(template, uri), expected, "{template} against {uri}");
            assert!(!expected || stems(uri).any(|start| start == stem(template)), "{template} is not found by {uri}");
        }
    }
}
