//! Which edits came from one command, such as a `helm upgrade`.
//!
//! Nothing records the command, so edits count as one command's if one writer made them in quick succession.

use std::collections::HashSet;

use jiff::Timestamp;

use crate::judge::unmanaged::COMMAND_GAP_SECONDS;
use crate::object::ObjectRef;

/// Up to this many edits are listed one by one.
const FEW: usize = 5;

/// The user and the field manager, as far as they are known.
pub type Writer<'a> = (Option<&'a str>, Option<&'a str>);

/// Splits `edits` into commands, the oldest first. Without a time, an edit stands alone.
pub fn by_command<'a, T: Copy>(
    edits: impl IntoIterator<Item = T>,
    made: impl Fn(T) -> (Writer<'a>, Option<Timestamp>),
) -> Vec<Vec<T>> {
    let mut edits = Vec::from_iter(edits);
    edits.sort_by_key(|it| made(*it));
    let is_same_command = |a: &T, b: &T| {
        let ((writer, earlier), (other, later)) = (made(*a), made(*b));
        let gap = earlier.zip(later).map(|(a, b)| b.as_second() - a.as_second());
        writer == other && gap.is_some_and(|it| it <= COMMAND_GAP_SECONDS)
    };
    let mut commands = Vec::from_iter(edits.chunk_by(is_same_command).map(<[T]>::to_vec));
    commands.sort_by_key(|it| it.first().map(|it| made(*it).1));
    commands
}

/// Whether a command, which made one edit to each of `objects`, is better summed up than listed.
/// One object's edits never are, so naming an object shows them all.
pub fn is_bulk<'a>(objects: impl ExactSizeIterator<Item = &'a ObjectRef>) -> bool {
    objects.len() > FEW && objects.collect::<HashSet<_>>().len() > 1
}
