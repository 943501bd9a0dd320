//! Settings that are written as strings and checked as they are read.

use std::borrow::Cow;
use std::fmt;
use std::ops::Deref;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use globset::{GlobBuilder, GlobSet};
use http::HeaderName;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{Error, Visitor};
use serde::{Deserialize, Deserializer};

struct FromText<T>(&'static str, std::marker::PhantomData<T>);

impl<T: FromStr<Err = String>> Visitor<'_> for FromText<T> {
    type Value = T;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.0)
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<T, E> {
        text.parse().map_err(|cause| E::custom(format_args!("expected {}: {cause}", self.0)))
    }
}

macro_rules! text_setting {
    ($type:ident, $title:literal, $expecting:literal, |$text:ident| $parse:expr) => {
        impl FromStr for $type {
            type Err = String;

            fn from_str($text: &str) -> Result<Self, String> {
                $parse
            }
        }

        impl<'de> Deserialize<'de> for $type {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_str(FromText($expecting, std::marker::PhantomData))
            }
        }

        impl JsonSchema for $type {
            fn schema_name() -> Cow<'static, str> {
                stringify!($type).into()
            }

            fn inline_schema() -> bool {
                true
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!({"type": "string", "title": $title})
            }
        }
    };
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Name(String);

text_setting!(Name, "name", "a name", |text| {
    let valid = (1..=40).contains(&text.len()) && text.chars().all(is_name_char);
    if valid { Ok(Self(text.into())) } else { Err("use 1 to 40 letters, digits, `_` and `-`".into()) }
});

pub fn is_name_char(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || matches!(letter, '_' | '-')
}

impl Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

/// Never shown by `Debug`.
#[derive(Clone, PartialEq)]
pub struct Secret(String);

text_setting!(Secret, "string", "a string", |text| Ok(Self(text.into())));

impl Secret {
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("<secret>")
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span(pub Duration);

impl Span {
    pub const fn seconds(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }
}

text_setting!(Span, "duration", "a duration such as \"500ms\", \"30s\" or \"2h\"", |text| {
    let duration = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    // Keeps every deadline within what the clock can represent.
    Ok(Self(duration.min(Duration::from_secs(100 * 365 * 86_400))))
});

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Size(pub usize);

text_setting!(Size, "size", "a size such as \"512KiB\" or \"64MiB\"", |text| {
    let (number, unit) = text.split_at(text.find(|letter: char| !letter.is_ascii_digit()).unwrap_or(text.len()));
    let unit: usize = match unit.trim().to_ascii_lowercase().as_str() {
        "" | "b" => 1,
        "kb" => 1000,
        "mb" => 1000 * 1000,
        "gb" => 1000 * 1000 * 1000,
        "kib" => 1 << 10,
        "mib" => 1 << 20,
        "gib" => 1 << 30,
        _ => return Err("the units are B, KB, MB, GB, KiB, MiB and GiB".into()),
    };
    let bytes = number.parse::<usize>().ok().and_then(|number| number.checked_mul(unit));
    bytes.filter(|&bytes| bytes > 0).map(Self).ok_or("it needs a whole number above 0".into())
});

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rate {
    pub count: u32,
    pub period: Duration,
}

text_setting!(Rate, "rate", "a rate such as \"10/s\", \"600/m\" or \"50/10m\"", |text| {
    let (count, period) = text.split_once('/').ok_or("there is no `/`")?;
    let count = count.trim().parse().ok().filter(|&count| count > 0).ok_or("it needs a whole number above 0")?;
    let period = period.trim();
    let one = if period.starts_with(|first: char| first.is_ascii_digit()) { "" } else { "1" };
    let Span(period) = format!("{one}{period}").parse()?;
    if period.is_zero() { Err("the period is 0".into()) } else { Ok(Self { count, period }) }
});

#[derive(Clone, Debug, PartialEq)]
pub struct Glob(String);

text_setting!(Glob, "glob", "a glob", |text| {
    GlobBuilder::new(text).build().map(|_| Self(text.into())).map_err(|error| error.kind().to_string())
});

impl Glob {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn set<'a>(globs: impl IntoIterator<Item = &'a Self>, case: Case) -> Result<GlobSet, String> {
        let build = |glob: &Self| {
            GlobBuilder::new(&glob.0).empty_alternates(true).case_insensitive(case == Case::Ignore).build()
        };
        let globs: Result<Vec<_>, _> = globs.into_iter().map(build).collect();
        globs.and_then(GlobSet::new).map_err(|error| error.to_string())
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Case {
    Exact,
    Ignore,
}

/// Shown only up to its port, because paths and queries can hold tokens.
#[derive(Clone, PartialEq)]
pub struct HttpUrl(pub url::Url);

text_setting!(HttpUrl, "URL", "an http:// or https:// URL", |text| {
    let url = url::Url::parse(text).map_err(|error| error.to_string())?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err("it has another scheme".into());
    }
    if !url.username().is_empty() || url.password().is_some() {
        return Err("put credentials in `headers`, not in the URL".into());
    }
    Ok(Self(url))
});

impl fmt::Debug for HttpUrl {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0.origin().ascii_serialization())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header(pub HeaderName);

text_setting!(Header, "header name", "a header name", |text| {
    HeaderName::try_from(text).map(Self).map_err(|error| error.to_string())
});

#[derive(Clone, Debug, PartialEq)]
pub struct Network(pub ipnet::IpNet);

text_setting!(Network, "IP range", "an IP address or a range such as \"10.0.0.0/8\"", |text| {
    let single = text.parse::<std::net::IpAddr>().map(Into::into);
    single.or_else(|_| text.parse::<ipnet::IpNet>()).map(Self).map_err(|error| error.to_string())
});

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Address(pub std::net::SocketAddr);

text_setting!(Address, "address", "an IP address and a port, such as \"127.0.0.1:8443\"", |text| {
    text.replace("localhost:", "127.0.0.1:").parse().map(Self).map_err(|error| error.to_string())
});

/// A file that is read with the configuration, so that a reload sees when it has changed.
#[derive(Clone, PartialEq)]
pub struct File {
    pub path: PathBuf,
    pub content: Vec<u8>,
}

text_setting!(File, "path", "a path", |text| Ok(Self { path: text.into(), content: Vec::new() }));

impl fmt::Debug for File {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.path.fmt(formatter)
    }
}
