//! Reads one file of rules.

use super::pattern::{Condition, Equation, parse_side, spellings};
use super::{Builtin, Kind, Rule};
use crate::files::Fault;
use egg::{ENodeOrVar, Pattern};
use serde::Deserialize;
use toml::Spanned;

const VERSION: u32 = 1;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    version: Spanned<u32>,
    #[serde(default)]
    rule: Vec<Entry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    name: Spanned<String>,
    from: Option<Spanned<String>>,
    to: Option<Spanned<String>>,
    #[serde(default)]
    when: Vec<Spanned<String>>,
    max_gap: Option<u8>,
}

pub(super) fn parse(family: &str, text: &str, rules: &mut Vec<Rule>) -> Result<(), Fault> {
    let file: File = toml::from_str(text)?;
    if *file.version.get_ref() != VERSION {
        return Err(Fault::at(&file.version, format!("this wavesat reads rule files of version {VERSION}")));
    }
    for entry in file.rule {
        let name = entry.name.get_ref();
        if name == "all" || rules.iter().any(|rule| rule.name == *name) {
            return Err(Fault::at(&entry.name, format!("the name {name} is taken")));
        }
        let kind = match (&entry.from, &entry.to) {
            (Some(from), Some(to)) => Kind::Equation(equation(from, to, &entry.when)?),
            (None, None) => builtin(&entry)?,
            _ => return Err(Fault::at(&entry.name, "a rule needs both `from` and `to`")),
        };
        let when: Vec<String> = entry.when.into_iter().map(Spanned::into_inner).collect();
        let sides = [entry.from, entry.to].map(|side| side.map(Spanned::into_inner));
        let definition = format!("{name} {sides:?} {when:?} {:?}", entry.max_gap);
        rules.push(Rule { name: name.clone(), family: family.into(), when, definition, kind });
    }
    Ok(())
}

fn builtin(entry: &Entry) -> Result<Kind, Fault> {
    let name = entry.name.get_ref();
    let builtin = *Builtin::ALL.iter().find(|builtin| builtin.name() == name).ok_or_else(|| {
        Fault::at(&entry.name, format!("no built-in rule is named {name}; a rule of your own needs `from` and `to`"))
    })?;
    if !entry.when.iter().map(Spanned::get_ref).eq(builtin.conditions()) {
        return Err(Fault::at(&entry.name, format!("{name} must have when = {:?}", builtin.conditions())));
    }
    Ok(Kind::Builtin { builtin, max_gap: entry.max_gap.unwrap_or(0) })
}

fn equation(from: &Spanned<String>, to: &Spanned<String>, when: &[Spanned<String>]) -> Result<Equation, Fault> {
    let left = parse_side(from.get_ref()).map_err(|cause| Fault::at(from, cause))?;
    if matches!(left.last(), Some(ENodeOrVar::Var(_))) {
        return Err(Fault::at(from, "`from` must start with an operation"));
    }
    let patterns = spellings(&left).map_err(|cause| Fault::at(from, cause))?;
    let right = Pattern::new(parse_side(to.get_ref()).map_err(|cause| Fault::at(to, cause))?);
    let bound = patterns[0].vars();
    if let Some(free) = right.vars().iter().find(|variable| !bound.contains(variable)) {
        return Err(Fault::at(to, format!("`from` does not bind {free}")));
    }
    let conditions =
        when.iter().map(|text| Condition::parse(text.get_ref(), &bound).map_err(|cause| Fault::at(text, cause)));
    Ok(Equation { from: patterns, to: right, conditions: conditions.collect::<Result<_, _>>()? })
}
