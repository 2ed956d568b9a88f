//! Text as glyphs: Noto Sans, which is built in, and the system's fonts for the scripts that it lacks.

mod shaping;
mod typeface;

use std::{cmp::Reverse, collections::HashSet};

pub use shaping::{Glyph, runs, width};
pub use typeface::Typeface;

/// Cuts the middle out of a name that is wider than `limit`, since related names differ at either end.
pub fn shorten(text: &str, size: f32, limit: f32) -> String {
    cut(text, size, limit, 0.5)
}

/// Shortens names that stand together, moving the cut if it would make two of them alike.
pub fn shorten_all(texts: &[&str], size: f32, limit: f32) -> Vec<String> {
    let cut_at = |head_share| texts.iter().map(|text| cut(text, size, limit, head_share)).collect();
    let choices = [0.5, 0.35, 0.65, 0.2, 0.8, 0.0, 1.0].into_iter().map(cut_at);
    choices
        .min_by_key(|names: &Vec<_>| Reverse(names.iter().collect::<HashSet<_>>().len()))
        .unwrap_or_default()
}

fn cut(text: &str, size: f32, limit: f32, head_share: f32) -> String {
    if width(text, size) <= limit {
        return text.to_owned();
    }
    let room = limit - width("…", size);
    let fitting = |characters: &mut dyn Iterator<Item = char>, share: f32| -> Vec<char> {
        let mut used = 0.0;
        let fits = |character: &char| {
            used += width(character.encode_utf8(&mut [0; 4]), size);
            used <= room * share
        };
        characters.take_while(fits).collect()
    };
    let (head, tail) =
        (fitting(&mut text.chars(), head_share), fitting(&mut text.chars().rev(), 1.0 - head_share));
    head.into_iter().chain(['…']).chain(tail.into_iter().rev()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use typeface::NOTO_SANS;

    #[test]
    fn accented_names_and_our_own_symbols_have_glyphs() {
        let text = "Ötzi Çatalhöyük Dolní Věstonice Łódź Körös Măgura Şanlıurfa Mán Bạc Ust’-Ishim Þórr Сунгирь Κνωσός −–…±×·";
        let missing: String = text.chars().filter(|&character| !NOTO_SANS.has(character)).collect();
        assert_eq!(missing, "");
    }

    #[test]
    fn a_long_name_keeps_both_ends() {
        let short = shorten("Germany_IronAge_Celts_NorthernAncestry", 7.0, 70.0);
        assert!(short.starts_with("Germany") && short.ends_with("Ancestry"), "{short}");
        assert!(width(&short, 7.0) <= 70.0);
    }

    #[test]
    fn names_that_differ_stay_different() {
        let names = ["Germany_IronAge_Celts_NorthernAncestry", "Germany_IronAge_Celts_SouthernAncestry"];
        assert_eq!(shorten(names[0], 6.5, 90.0), shorten(names[1], 6.5, 90.0));
        let short = shorten_all(&names, 6.5, 90.0);
        assert!(short[0] != short[1] && short.iter().all(|name| width(name, 6.5) <= 90.0), "{short:?}");
    }
}
