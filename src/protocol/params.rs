//! `x-mcp-header`: tool arguments mirrored into `Mcp-Param-*` headers.

use bytestring::ByteString;
use http::{HeaderMap, HeaderName};
use serde_json::Value;

use super::envelope::refuse_ambiguous;
use super::{Json, Object, headers};

const ANNOTATION: &str = "x-mcp-header";

/// The arguments that one tool mirrors.
#[derive(Debug, Default)]
pub struct Mirrors(Vec<Mirror>);

#[derive(Debug)]
struct Mirror {
    header: HeaderName,
    path: Vec<String>,
}

impl Mirrors {
    /// Fails when an annotation breaks the spec's rules, which makes the whole tool invalid.
    pub fn of(schema: &Json) -> Result<Self, String> {
        let mut mirrors = Self::default();
        if schema.text().contains(ANNOTATION) || schema.text().contains("\\u00") {
            let schema: Value = schema.decode().ok_or("its inputSchema is nested too deeply")?;
            mirrors.collect(&schema, Some(&[]))?;
        }
        Ok(mirrors)
    }

    /// `path` is the chain of `properties` keys that leads here, if one does.
    fn collect(&mut self, schema: &Value, path: Option<&[String]>) -> Result<(), String> {
        let members = match schema {
            Value::Object(members) => members,
            Value::Array(items) => return items.iter().try_for_each(|item| self.collect(item, None)),
            _ => return Ok(()),
        };
        for (keyword, value) in members {
            match (keyword.as_str(), value) {
                (ANNOTATION, _) => self.add(value, schema, path)?,
                ("properties", Value::Object(properties)) => {
                    for (name, property) in properties {
                        let deeper = path.map(|path| [path, std::slice::from_ref(name)].concat());
                        self.collect(property, deeper.as_deref())?;
                    }
                }
                ("default" | "const" | "enum" | "examples", _) => {}
                _ => self.collect(value, None)?,
            }
        }
        Ok(())
    }

    fn add(&mut self, annotation: &Value, schema: &Value, path: Option<&[String]>) -> Result<(), String> {
        let invalid = |cause| format!("its {ANNOTATION} {annotation} {cause}");
        let path = path.filter(|path| !path.is_empty()).ok_or_else(|| invalid("is not on a plain property"))?;
        let header = (annotation.as_str().filter(|name| !name.is_empty()))
            .and_then(|name| HeaderName::try_from(format!("{}{name}", headers::PARAM_PREFIX)).ok())
            .ok_or_else(|| invalid("is not a header name"))?;
        let types = schema["type"].as_array().map_or(std::slice::from_ref(&schema["type"]), Vec::as_slice);
        if schema["type"] == "null"
            || types.iter().any(|kind| matches!(kind.as_str(), Some("number" | "object" | "array")))
        {
            return Err(invalid("is not on a string, integer or boolean"));
        }
        if self.0.iter().any(|mirror| mirror.header == header) {
            return Err(invalid("is used twice"));
        }
        self.0.push(Mirror { header, path: path.to_vec() });
        Ok(())
    }

    /// Each header with the argument that it mirrors. Fails where a server might read another value than this does.
    fn values(&self, arguments: Option<&Json>) -> Result<Vec<(&HeaderName, Option<Json>)>, String> {
        let split = |value: Option<&Json>| match value.filter(|value| value.is_object()) {
            Some(value) => value.object().ok_or("the arguments have too many members or an invalid key"),
            None => Ok(Object::new()),
        };
        let top = split(arguments.filter(|_| !self.0.is_empty()))?;
        let member = |object: &Object, key: &str| refuse_ambiguous(object, &[key]).map(|()| object.get(key).cloned());
        let find = |path: &[String]| {
            let Some((first, rest)) = path.split_first() else { return Ok(None) };
            rest.iter().try_fold(member(&top, first)?, |value, key| member(&split(value.as_ref())?, key))
        };
        self.0.iter().map(|mirror| Ok((&mirror.header, find(&mirror.path)?))).collect()
    }

    /// Builds the headers for a client that does not know them.
    pub fn derive(&self, arguments: Option<&Json>, out: &mut HeaderMap) -> Result<(), String> {
        for (header, value) in self.values(arguments)? {
            out.extend(value.as_ref().and_then(header_text).map(|text| (header.clone(), headers::encode(&text))));
        }
        Ok(())
    }

    pub fn check(&self, arguments: Option<&Json>, sent: &HeaderMap) -> Result<(), String> {
        self.values(arguments)?.into_iter().try_for_each(|(header, value)| {
            // Beyond 2^53, numbers that differ can be equal as floats.
            let number = value.as_ref().and_then(Json::decode::<f64>).filter(|number| number.abs() < 2f64.powi(53));
            match value.as_ref().and_then(header_text) {
                Some(expected) => headers::check(sent, header, |text| {
                    expected == text || (number.is_some() && text.parse().ok() == number)
                }),
                None if sent.contains_key(header) => Err(format!("the {header} header has no argument to match")),
                None => Ok(()),
            }
        })
    }
}

fn header_text(value: &Json) -> Option<ByteString> {
    match value.text().as_bytes().first()? {
        b'"' => value.string(),
        b'{' | b'[' => None,
        _ if value.text().contains(['.', 'E', 'e']) && value.is_id() => Some(value.decode::<f64>()?.to_string().into()),
        _ => Some(value.text().into()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn derived_headers_pass_the_check_and_others_do_not() {
        let mirrors = Mirrors::of(&Json::of(&json!({"properties": {
            "on": {"type": "boolean", ANNOTATION: "On"},
            "place": {"properties": {"zone": {"type": "integer", ANNOTATION: "Zone"}}},
        }})))
        .unwrap();
        let arguments = Json::literal(r#"{"on":false,"place":{"zone":42.0}}"#);
        let mut sent = HeaderMap::new();
        assert!(mirrors.check(Some(&arguments), &sent).is_err());
        mirrors.derive(Some(&arguments), &mut sent).unwrap();
        assert_eq!(sent["mcp-param-on"], "false");
        assert_eq!(sent["mcp-param-zone"], "42");
        assert_eq!(mirrors.check(Some(&arguments), &sent), Ok(()));
        assert!(mirrors.check(Some(&Json::literal(r#"{"on":true,"place":{"zone":42}}"#)), &sent).is_err());
        assert!(mirrors.check(None, &sent).is_err());
    }

    #[test]
    fn arguments_that_could_be_read_two_ways_are_refused() {
        let mirrors = Mirrors::of(&Json::literal(r#"{"properties":{"a":{"\u0078-mcp-header":"A"}}}"#)).unwrap();
        let sent = HeaderMap::from_iter([("mcp-param-a".parse().unwrap(), "4444964526331002750".parse().unwrap())]);
        assert_eq!(mirrors.check(Some(&Json::literal(r#"{"a":4444964526331002750}"#)), &sent), Ok(()));
        for arguments in [r#"{"a":4444964526331002751}"#, r#"{"a":1,"a":4444964526331002750}"#] {
            assert!(mirrors.check(Some(&Json::literal(arguments)), &sent).is_err(), "{arguments}");
        }
        assert!(mirrors.check(Some(&Json::literal(r#"{"a":1,"\ud800":1}"#)), &HeaderMap::new()).is_err());
    }

    #[test]
    fn annotations_that_break_the_rules_invalidate_the_tool() {
        for properties in [
            json!({"a": {"type": "number", ANNOTATION: "A"}}),
            json!({"a": {"type": ["number", "null"], ANNOTATION: "A"}}),
            json!({"a": {"type": "string", ANNOTATION: "a b"}}),
            json!({"a": {"items": {"type": "string", ANNOTATION: "A"}}}),
            json!({"a": {ANNOTATION: "A"}, "b": {ANNOTATION: "a"}}),
        ] {
            assert!(Mirrors::of(&Json::of(&json!({"properties": properties}))).is_err(), "{properties}");
        }
    }
}
