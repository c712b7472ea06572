//! A report as one page that needs nothing else.

use super::{Pair, Summary};
use crate::corpus::Listing;
use std::collections::BTreeMap;

/// `listings` and `bounds` are by function: its code before and after, and the fewest memory
/// instructions that exact merging might reach.
pub fn page(pairs: &[Pair], listings: &BTreeMap<String, (Listing, Listing)>, bounds: &BTreeMap<String, u64>) -> String {
    let data =
        serde_json::json!({ "summary": Summary::new(pairs), "pairs": pairs, "listings": listings, "bounds": bounds });
    // Inside a script element only `<` could end the data. The page sets all text as text.
    include_str!("page.html").replacen("\"DATA\"", &data.to_string().replace('<', "\\u003c"), 1)
}
