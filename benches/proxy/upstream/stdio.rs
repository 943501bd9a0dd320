//! One session-era service on stdin and stdout.

use std::io::{self, BufRead, BufReader, Write};

use super::huge;
use super::message::Message;
use super::server::Server;
use crate::Result;
use crate::tools::SERVICES;

/// Serves until its input closes. It reads 64 KiB at a time and writes each answer on its own, as real servers do.
pub fn serve(service: usize) -> Result {
    let server = Server::new(SERVICES.get(service).ok_or("no such service")?);
    let mut output = io::stdout().lock();
    for line in BufReader::with_capacity(64 * 1024, io::stdin()).split(b'\n') {
        let message = Message(&line?);
        let answer = server.session(&message).body + "\n";
        if huge::is_wanted(&message) {
            huge::inflate(&answer).try_for_each(|chunk| output.write_all(&chunk))?;
        } else if message.id().is_some() {
            output.write_all(answer.as_bytes())?;
        }
    }
    Ok(())
}
