//! A run of `portico stdio`, with this process as its client.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdin, ChildStdout};
use std::time::{Duration, Instant};

use crate::client::{handshake, result_in};
use crate::conversation::Outcome;
use crate::load::Load;
use crate::process::Process;
use crate::request::{ID, Request};
use crate::rig::Rig;
use crate::run::{Figures, WARM_UP_SECONDS, measure};
use crate::scenario::{Era, Scenario};
use crate::upstream::Message;
use crate::verify::{Sample, ensure};
use crate::{Result, gateway};

/// Enough of a reply's start or end to hold its id.
const EDGE: usize = 64;

struct Pipes {
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    line: Vec<u8>,
}

pub fn run(rig: &Rig, scenario: &Scenario, seconds: u64) -> Result<Figures> {
    let mut command = gateway::command(rig, scenario, "stdio", &gateway::settings(rig, scenario)?)?;
    let (process, input, output) = Process::spawn_piped(&mut command, rig.path("portico.log"))?;
    eprintln!("{}: portico, pid {}", scenario.name, process.id());
    let mut pipes = Pipes { input, output: BufReader::with_capacity(1 << 20, output), line: Vec::new() };
    pipes.drive(scenario, &process, seconds).map_err(|error| process.explain(error.to_string()).into())
}

impl Pipes {
    fn drive(&mut self, scenario: &Scenario, process: &Process, seconds: u64) -> Result<Figures> {
        if scenario.client == Era::Session {
            let [initialize, initialized] = handshake();
            self.ask(&initialize)?;
            writeln!(self.input, "{initialized}")?;
        }
        let body = Request::timed(scenario, 0).body;
        self.load(&body, scenario.concurrency(), WARM_UP_SECONDS)?;
        let before = Sample::of(scenario, self.ask(&body)?)?;
        let figures = measure(&[process], || self.load(&body, scenario.concurrency(), seconds))?;
        before.confirm(scenario, &figures.load, &Sample::of(scenario, self.ask(&body)?)?).map(|()| figures)
    }

    fn ask(&mut self, body: &str) -> Result<Outcome> {
        writeln!(self.input, "{body}")?;
        let line = str::from_utf8(self.read()?)?;
        Ok(Outcome { result: result_in(200, line)?, bytes: line.len() as u64, questions: 0, progress: 0 })
    }

    fn read(&mut self) -> Result<&[u8]> {
        self.line.clear();
        ensure(self.output.read_until(b'\n', &mut self.line)? > 0, "its output ended".into()).map(|()| &*self.line)
    }

    /// Sends a request whenever one is answered, each in one write and with an id of its own.
    fn load(&mut self, body: &str, concurrency: u64, seconds: u64) -> Result<Load> {
        let mut request = body.strip_suffix(&format!("{ID}}}")).ok_or("the id is not last")?.to_owned();
        let (before_id, start, mut ids) = (request.len(), Instant::now(), 10_000_u64..);
        let (mut sent, mut exchanges) = (HashMap::new(), Vec::new());
        loop {
            while (sent.len() as u64) < concurrency && start.elapsed() < Duration::from_secs(seconds) {
                let id = ids.next().unwrap_or_default().to_string();
                request.replace_range(before_id.., &format!("{id}}}\n"));
                sent.insert(id, Instant::now());
                self.input.write_all(request.as_bytes())?;
            }
            if sent.is_empty() {
                return Load::from_exchanges(exchanges, start.elapsed()).ok_or("no call was made".into());
            }
            let line = self.read()?;
            let edges = [&line[line.len().saturating_sub(EDGE)..], &line[..line.len().min(EDGE)]];
            let began = edges.into_iter().find_map(|edge| sent.remove(Message(edge).id()?));
            let began = began.ok_or_else(|| format!("not an answer: {:.500}", String::from_utf8_lossy(line)))?;
            exchanges.push((line.len() as u64, began.elapsed().as_micros() as u64));
        }
    }
}
