//! Who may use what: only what some rule allows and none denies.

use std::collections::BTreeSet;
use std::sync::Arc;

use dashmap::DashMap;
use globset::GlobSet;

use crate::call::Caller;
use crate::config::{Case, Glob, Rule};

/// Sets of rules that are compiled into one, at some 30 KB each. Further sets are checked rule by rule.
const MAX_COMBINED: usize = 1000;

pub struct Policy {
    pub rules: Vec<Rule>,
    /// For each rule: whom it is for, and what it says by itself.
    compiled: Vec<(GlobSet, Arc<Names>)>,
    combined: DashMap<Arc<[usize]>, Arc<Grant>, foldhash::fast::RandomState>,
}

/// The names that one or more rules speak of.
struct Names {
    allow: GlobSet,
    deny: GlobSet,
}

/// What the rules that apply to a caller add up to.
pub struct Grant {
    /// Indices into the policy.
    pub rules: Arc<[usize]>,
    names: Vec<Arc<Names>>,
    is_unrestricted: bool,
    pub sees_status: bool,
}

pub fn applies(who: &GlobSet, caller: &Caller) -> bool {
    caller.principals.iter().any(|principal| who.is_match(principal))
}

impl Names {
    fn of<'a>(rules: impl Iterator<Item = &'a Rule> + Clone) -> Result<Arc<Self>, String> {
        Ok(Arc::new(Self {
            allow: Glob::set(rules.clone().flat_map(|rule| &rule.allow), Case::Exact)?,
            deny: Glob::set(rules.flat_map(|rule| &rule.deny), Case::Ignore)?,
        }))
    }

    fn denies(&self, name: &str, qualified: &str) -> bool {
        !self.deny.is_empty() && (self.deny.is_match(name) || (qualified != name && self.deny.is_match(qualified)))
    }
}

impl Grant {
    pub fn is_unrestricted(&self) -> bool {
        self.is_unrestricted
    }

    /// `qualified` is `<upstream>_<own name>`.
    pub fn allows(&self, name: &str, qualified: &str) -> bool {
        self.is_unrestricted
            || (self.names.iter().any(|names| names.allow.is_match(name)) && !self.denies(name, qualified))
    }

    fn denies(&self, name: &str, qualified: &str) -> bool {
        self.names.iter().any(|names| names.denies(name, qualified))
    }

    /// Also tries the URI as a server might read it. Servers resolve `..` in different ways, so that is never let by.
    pub fn denies_resource(&self, upstream: &str, uri: &str) -> bool {
        if self.names.iter().all(|names| names.deny.is_empty()) {
            return false;
        }
        let decode =
            |text: &str| percent_encoding::percent_decode_str(text).decode_utf8_lossy().replace(['\t', '\r', '\n'], "");
        let path = decode(uri.trim().split(['?', '#']).next().unwrap_or_default()).replace('\\', "/");
        let (scheme, rest) = path.split_once(':').unwrap_or(("", &path));
        let is_file = scheme.eq_ignore_ascii_case("file");
        let rest = rest
            .strip_prefix("//")
            .filter(|_| is_file)
            .map_or(rest, |rest| rest.split_once('/').map_or("", |(_host, path)| path));
        let segments: Vec<_> = rest.split('/').filter(|segment| !matches!(*segment, "" | ".")).collect();
        let plain = format!("{scheme}://{}{}", if is_file { "/" } else { "" }, segments.join("/"));
        segments.contains(&"..")
            || [uri, &decode(uri), &plain].into_iter().any(|uri| self.denies(uri, &format!("{upstream}_{uri}")))
    }
}

impl Policy {
    pub fn new(rules: &[Rule]) -> Result<Self, String> {
        let compile = |rule: &Rule| Ok((Glob::set(&rule.who, Case::Exact)?, Names::of([rule].into_iter())?));
        let compiled = rules.iter().map(compile).collect::<Result<_, String>>()?;
        Ok(Self { rules: rules.into(), compiled, combined: DashMap::default() })
    }

    pub fn is_empty(&self) -> bool {
        self.rules.is_empty()
    }

    pub fn grant(&self, caller: &Caller) -> Arc<Grant> {
        if caller.is_operator() {
            // No caller has this rule, so the operator shares no cached list with one.
            let rules = [usize::MAX].into();
            return Arc::new(Grant { rules, names: Vec::new(), is_unrestricted: true, sees_status: false });
        }
        let rules: Arc<[usize]> =
            (0..self.rules.len()).filter(|&index| applies(&self.compiled[index].0, caller)).collect();
        if let Some(known) = self.combined.get(&rules) {
            return known.clone();
        }
        // None is ever dropped to make room, since the tokens that are remembered would keep it alive.
        let has_room = self.combined.len() < MAX_COMBINED;
        let chosen = rules.iter().map(|&index| &self.rules[index]);
        let names = match (has_room && rules.len() > 1).then(|| Names::of(chosen.clone())) {
            Some(Ok(combined)) => vec![combined],
            // Rules that are too large together still work apart.
            Some(Err(_)) | None => rules.iter().map(|&index| self.compiled[index].1.clone()).collect(),
        };
        let sees_status = chosen.clone().any(|rule| rule.status);
        let grant = Arc::new(Grant { rules: rules.clone(), names, is_unrestricted: self.is_empty(), sees_status });
        if has_room {
            self.combined.insert(rules, grant.clone());
        }
        grant
    }

    /// The scopes to ask for, the present ones included, if one more would allow this name.
    pub fn scopes_for(&self, caller: &Caller, name: &str, qualified: &str) -> Option<Vec<String>> {
        caller.token.as_ref()?;
        let allowing = self
            .rules
            .iter()
            .zip(&self.compiled)
            .filter(|(_, (_, own))| own.allow.is_match(name) && !own.denies(name, qualified));
        let named = allowing.flat_map(|(rule, _)| &rule.who).filter_map(|who| who.as_str().strip_prefix("scope:"));
        let wider = named.filter(|scope| !scope.contains(['*', '?', '[', '{'])).find(|scope| {
            let principals = caller.principals.iter().cloned().chain([format!("scope:{scope}")]).collect();
            self.grant(&Caller { principals, ..Caller::default() }).allows(name, qualified)
        })?;
        Some(caller.claims("scope:").chain([wider]).map(String::from).collect::<BTreeSet<_>>().into_iter().collect())
    }

    /// Why a grant does not allow a name, for the operator.
    pub fn explain(&self, grant: &Grant, name: &str, qualified: &str) -> Option<String> {
        let denies = |index: &&usize| self.compiled.get(**index).is_some_and(|(_, own)| own.denies(name, qualified));
        let denying = grant.rules.iter().find(denies);
        match denying {
            _ if grant.allows(name, qualified) => None,
            Some(index) => Some(format!("policy rule {} denies it", index + 1)),
            None => Some("no policy rule allows it to this caller".into()),
        }
    }
}
