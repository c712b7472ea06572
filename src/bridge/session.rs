//! The conversation with the plugin, which writes lines of JSON and reads lines of numbers.

use super::wire::{Opaque, Writer, opaque_operands};
use crate::machine::{Function, Opcode, SlotId};
use serde::Deserialize;
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;

/// New code for the function under discussion. Its blocks and edges are those of the old code.
#[derive(Clone, Copy)]
pub struct Rewrite<'a> {
    pub function: &'a Function,
    /// Keeps LLVM's post-allocation scheduler away from it.
    pub keep_order: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum SessionError {
    #[error("lost the connection to LLVM: {0}")]
    Connection(#[from] io::Error),
    #[error("{0}")]
    Message(#[from] serde_json::Error),
    #[error("LLVM rejects the new code: {0}")]
    Rejected(String),
    #[error("this LLVM is not the LLVM 22 that wavesat was built with; install llvm-22 and build wavesat again")]
    ForeignLlvm,
    #[error("unexpected message from the plugin")]
    OutOfTurn,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Message {
    Function { opcodes: usize, can_try: bool, optimizable: bool, function: Function },
    Final(Function),
    Failed(String),
    Applied,
}

/// The first number of each line to the plugin.
#[derive(Clone, Copy)]
enum Order {
    Keep,
    TryOwn,
    Try,
    Apply,
}

/// LLVM, paused on one function.
pub struct Compiler {
    socket: BufReader<UnixStream>,
    slots: Vec<SlotId>,
    opaque: Opaque,
    can_try: bool,
    optimizable: bool,
}

impl Compiler {
    /// Whether [`Compiler::final_code`] works: LLVM must be on its way to assembly.
    pub fn can_try(&self) -> bool {
        self.can_try
    }

    /// False for a function marked `optnone`.
    pub fn may_optimize(&self) -> bool {
        self.optimizable
    }

    /// What LLVM's later passes make of a rewrite, or of its own code. They run in a forked copy
    /// of the compiler, so this changes nothing.
    pub fn final_code(&mut self, rewrite: Option<Rewrite>) -> Result<Function, SessionError> {
        match self.ask(if rewrite.is_some() { Order::Try } else { Order::TryOwn }, rewrite)? {
            Message::Final(function) => Ok(function),
            _ => Err(SessionError::OutOfTurn),
        }
    }

    /// Replaces the function. After success, nothing more may be asked about it.
    pub fn apply(&mut self, rewrite: Rewrite) -> Result<(), SessionError> {
        match self.ask(Order::Apply, Some(rewrite))? {
            Message::Applied => Ok(()),
            _ => Err(SessionError::OutOfTurn),
        }
    }

    fn ask(&mut self, order: Order, rewrite: Option<Rewrite>) -> Result<Message, SessionError> {
        self.send(order, rewrite)?;
        match serde_json::from_str(&self.receive()?.ok_or(SessionError::OutOfTurn)?)? {
            Message::Failed(cause) => Err(SessionError::Rejected(cause)),
            message => Ok(message),
        }
    }

    fn send(&mut self, order: Order, rewrite: Option<Rewrite>) -> Result<(), SessionError> {
        let mut writer =
            Writer { line: format!("{} ", order as u8).into(), old_slots: &self.slots, opaque: &self.opaque };
        rewrite.into_iter().try_for_each(|rewrite| writer.rewrite(rewrite))?;
        writer.line.push(b'\n');
        Ok(self.socket.get_mut().write_all(&writer.line)?)
    }

    fn receive(&mut self) -> io::Result<Option<String>> {
        let mut line = String::new();
        self.socket.read_line(&mut line)?;
        Ok(line.ends_with('\n').then_some(line))
    }
}

/// Calls `visit` on each function until LLVM is done. One that `visit` does not replace is kept.
///
/// A function that cannot be read, as it uses a register that we do not know, arrives as its name
/// and the cause.
pub fn serve(
    socket: UnixStream,
    mut visit: impl FnMut(Result<Function, (String, String)>, &mut Compiler),
) -> Result<(), SessionError> {
    let mut compiler = Compiler {
        socket: BufReader::with_capacity(1 << 16, socket),
        slots: Vec::new(),
        opaque: Vec::new(),
        can_try: false,
        optimizable: false,
    };
    while let Some(line) = compiler.receive()? {
        match serde_json::from_str(&line) {
            Ok(Message::Function { opcodes, .. }) if opcodes != Opcode::COUNT => return Err(SessionError::ForeignLlvm),
            Ok(Message::Function { can_try, optimizable, function, .. }) => {
                drop(line);
                compiler.slots = function.slots.iter().map(|slot| slot.id).collect();
                compiler.opaque = function.instrs().map(opaque_operands).collect();
                (compiler.can_try, compiler.optimizable) = (can_try, optimizable);
                visit(Ok(function), &mut compiler);
            }
            Ok(_) => return Err(SessionError::OutOfTurn),
            Err(cause) => {
                let untyped: serde_json::Value = serde_json::from_str(&line)?;
                let name = untyped["function"]["function"]["name"].as_str().unwrap_or_default();
                visit(Err((name.to_owned(), cause.to_string())), &mut compiler);
            }
        }
        compiler.send(Order::Keep, None)?;
    }
    Ok(())
}
