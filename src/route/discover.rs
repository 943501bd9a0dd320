//! What the gateway says of itself: the capabilities and instructions of the upstreams that a caller reaches.

use std::sync::Arc;

use super::Scope;
use super::listing::with_hints;
use crate::call::Origin;
use crate::catalog::Source;
use crate::protocol::{Json, ListKind, Object, Version, capabilities, meta};
use crate::upstream::Profile;

/// One upstream's instructions are cut here, so that it cannot fill every agent's context.
const MAX_INSTRUCTIONS: usize = 32 * 1024;

impl Scope {
    fn profiles<'a>(&'a self, origin: &'a Origin) -> impl Iterator<Item = (&'a Arc<Source>, Option<Arc<Profile>>)> {
        let reached = self.router.catalog.sources.iter().filter(|source| self.reaches(source, origin));
        reached.map(|source| (source, source.upstream.profile()))
    }

    pub(super) fn capabilities(&self, origin: &Origin) -> Object {
        const LIST_CHANGED: Json = Json::literal(r#"{"listChanged":true}"#);
        let profiles: Vec<_> = self.profiles(origin).map(|(_, profile)| profile).collect();
        let known = || profiles.iter().flatten();
        let offered = |path: &[&str]| known().any(|profile| profile.offers(path));
        // A session asks only once, so it must be ready for what is offered by an upstream that is down just now.
        let may_offer = |path: &[&str]| offered(path) || profiles.iter().any(Option::is_none);

        let mut resources = Object::new().with("listChanged", Json::TRUE);
        resources.put("subscribe", may_offer(&["resources", "subscribe"]).then_some(Json::TRUE));
        let mut extensions = Object::new();
        extensions.put(capabilities::TASKS, known().any(|profile| profile.offers_tasks).then_some(Json::EMPTY_OBJECT));
        extensions.put(
            capabilities::APPS,
            known().find_map(|profile| profile.capabilities.at(&["extensions", capabilities::APPS])),
        );

        let mut all = Object::new().with("tools", LIST_CHANGED);
        all.put("prompts", may_offer(&["prompts"]).then_some(LIST_CHANGED));
        all.put("resources", may_offer(&["resources"]).then(|| resources.into()));
        for simple in ["completions", "logging"] {
            all.put(simple, may_offer(&[simple]).then_some(Json::EMPTY_OBJECT));
        }
        all.put("extensions", (!extensions.is_empty()).then(|| extensions.into()));
        all
    }

    fn instructions(&self, origin: &Origin) -> Option<Json> {
        let is_alone = self.view.unrenamed().is_some()
            || matches!(&self.router.catalog.sources[..], [only] if only.prefix().is_empty());
        let section = |(source, profile): (&Arc<Source>, Option<Arc<Profile>>)| {
            let profile = profile?;
            let text = profile
                .instructions_for(&source.upstream.credential_key(origin))
                .filter(|text| !text.trim().is_empty())?;
            let (text, name) = (&text[..text.floor_char_boundary(MAX_INSTRUCTIONS)], &source.name);
            Some(match source.prefix() {
                _ if is_alone => text.into(),
                "" => format!("# {name}\n\n{text}"),
                prefix => {
                    format!("# {name}\n\nThe names of this server's tools and prompts start with `{prefix}`.\n\n{text}")
                }
            })
        };
        let sections: Vec<String> = self.profiles(origin).filter_map(section).collect();
        (!sections.is_empty()).then(|| Json::of(&sections.join("\n\n")))
    }

    /// The result of `server/discover`.
    pub async fn discover(&self, origin: &Origin) -> Object {
        self.learn_reach(origin).await;
        let gathered =
            self.router.catalog.gather(ListKind::Tools, origin, |source| self.view.has_upstream(source)).await;
        let mut result = meta::complete()
            .with("supportedVersions", Json::of(&Version::ALL))
            .with("capabilities", self.capabilities(origin))
            .with("_meta", meta::FROM_PORTICO);
        result.put("instructions", self.instructions(origin));
        let is_public = gathered.is_whole && gathered.is_public && self.router.access.is_open();
        let are_public = self.profiles(origin).all(|(_, profile)| profile.is_some_and(|profile| profile.is_public));
        with_hints(result, &gathered, is_public && are_public)
    }
}
