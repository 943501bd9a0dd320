//! Finds values by key for as long as something else keeps them alive.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

pub struct Living<K, V>(Mutex<HashMap<K, Weak<V>>>);

impl<K, V> Default for Living<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Hash + Eq, V> Living<K, V> {
    pub fn get(&self, key: &K) -> Option<Arc<V>> {
        self.0.lock().get(key)?.upgrade()
    }

    /// `make` runs under a lock, so it must be quick.
    pub fn get_or_insert(&self, key: K, make: impl FnOnce() -> Arc<V>) -> Arc<V> {
        let mut all = self.0.lock();
        all.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            if all.len() == all.capacity() {
                all.retain(|_, value| value.strong_count() > 0);
                // Without room to spare, each of the next values would bring another sweep.
                let living = all.len();
                all.reserve(living);
            }
            let value = make();
            all.insert(key, Arc::downgrade(&value));
            value
        })
    }
}
