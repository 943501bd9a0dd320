//! A gateway whose clock can be put forward, through libfaketime.

use super::Gateway;

const PRELOADED: [(&str, &str); 4] = [
    ("LD_PRELOAD", "/usr/$LIB/faketime/libfaketimeMT.so.1"),
    ("FAKETIME_TIMESTAMP_FILE", "clock"),
    ("FAKETIME_NO_CACHE", "1"),
    ("FAKETIME_DISABLE_SHM", "1"),
];

/// How the clock starts. It also runs by itself, so a test leaves [`super::PATIENCE`] between "not yet" and a limit.
#[derive(Default)]
pub struct Clock<'a> {
    pub seconds_ahead: i64,
    /// It runs at a hundredth of the usual speed.
    pub is_slow: bool,
    pub has_tls: bool,
    pub environment: &'a [(&'a str, &'a str)],
    pub files: &'a [(&'a str, &'a str)],
}

impl Clock<'_> {
    pub async fn start(self, tables: &str) -> Gateway {
        let setting = format!("{:+} x{}", self.seconds_ahead, if self.is_slow { 0.01 } else { 1.0 });
        let (environment, files) =
            ([&PRELOADED, self.environment].concat(), [&[("clock", &*setting)], self.files].concat());
        let gateway =
            Gateway::start_in(&environment, if self.has_tls { "" } else { "tls = false" }, tables, &files).await;
        assert!(!gateway.log().contains("cannot be preloaded"), "install the Debian package libfaketime");
        gateway
    }
}

impl Gateway {
    /// Whatever the gateway is waiting for at this moment has taken that long.
    pub async fn skip(&self, seconds: i64) {
        self.skip_ms(1000 * seconds).await;
    }

    pub async fn skip_ms(&self, milliseconds: i64) {
        let setting = std::fs::read_to_string(self.path("clock")).unwrap();
        let (ahead, speed) = setting.split_once(' ').unwrap();
        std::fs::write(
            self.path("next"),
            format!("{:+.3} {speed}", ahead.parse::<f64>().unwrap() + milliseconds as f64 / 1000.0),
        )
        .unwrap();
        std::fs::rename(self.path("next"), self.path("clock")).unwrap();
        // Its timers notice once it wakes. While it drains, it may be gone by then.
        let _ = self.http().build().unwrap().get(format!("{}/healthz", self.admin)).send().await;
    }
}
