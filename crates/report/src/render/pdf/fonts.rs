//! Text in a PDF: the glyphs that it uses of each font, and the characters that they stand for.

use std::{collections::BTreeMap, ptr};

use pdf_writer::types::{CidFontType, FontFlags, SystemInfo, UnicodeCmap};
use pdf_writer::{Content, Filter, Finish, Name, Rect, Ref, Str, TextStr};
use rustybuzz::ttf_parser::{GlyphId, RawFace, Tag, name_id};
use subsetter::GlyphRemapper;

use super::{File, compressor, deflate, units};
use crate::font::{self, Glyph, Typeface};
use crate::scene::Text;

/// A font's measures are in thousandths of its size.
const PER_EM: f32 = 1000.0;
/// Codes in the text are the numbers of glyphs in the subset.
const IDENTITY: SystemInfo =
    SystemInfo { registry: Str(b"Adobe"), ordering: Str(b"Identity"), supplement: 0 };

#[derive(Default)]
pub(super) struct Fonts(Vec<Subset>);

struct Subset {
    /// Among the resources.
    name: String,
    typeface: &'static Typeface,
    glyphs: GlyphRemapper,
    /// What each code first stood for by itself.
    meanings: BTreeMap<u16, String>,
}

impl Fonts {
    pub fn show(&mut self, content: &mut Content, text: &Text) {
        let ([x, y], (sin, cos)) = (text.start(), text.degrees.to_radians().sin_cos());
        let move_to = |content: &mut Content, ems: [f32; 2]| {
            let [along, up] = ems.map(|ems| ems * text.size);
            let [x, y] = [x + along * cos - up * sin, y - along * sin - up * cos].map(units);
            let [sin, cos] = [sin, cos].map(|ratio| (ratio * 1e4).round() / 1e4);
            content.set_text_matrix([cos, -sin, -sin, -cos, x, y]);
        };
        let mut pen = 0.0;
        content.begin_text();
        for run in font::runs(&text.content) {
            let subset = self.subset(run.typeface);
            content.set_font(Name(subset.name.as_bytes()), units(text.size));
            let meaning = |glyph: &Glyph| &run.text[glyph.source.clone()];
            let is_alone = |pair: &[Glyph]| pair[0].source != pair[1].source;
            if run.glyphs.windows(2).all(is_alone)
                && run.glyphs.iter().all(|glyph| subset.is_plain(glyph, meaning(glyph)))
            {
                move_to(content, [pen, 0.0]);
                content.show(Str(&Vec::from_iter(run.glyphs.iter().flat_map(|glyph| subset.code(glyph)))));
                pen += run.width(1.0);
                continue;
            }
            // Shaped glyphs are placed one by one, and each cluster says what it reads as.
            for cluster in run.glyphs.chunk_by(|a, b| a.source == b.source) {
                let mut span = content.begin_marked_content_with_properties(Name(b"Span"));
                span.properties().actual_text(TextStr(meaning(&cluster[0])));
                span.finish();
                for glyph in cluster {
                    move_to(content, [pen + glyph.offset[0], glyph.offset[1]]);
                    content.show(Str(&subset.code(glyph)));
                    pen += glyph.advance;
                }
                content.end_marked_content();
            }
        }
        content.end_text();
    }

    fn subset(&mut self, typeface: &'static Typeface) -> &mut Subset {
        let index =
            self.0.iter().position(|subset| ptr::eq(subset.typeface, typeface)).unwrap_or(self.0.len());
        if index == self.0.len() {
            let (name, glyphs) = (format!("f{index}"), GlyphRemapper::new());
            self.0.push(Subset { name, typeface, glyphs, meanings: BTreeMap::new() });
        }
        &mut self.0[index]
    }

    /// Returns each font's object and name.
    pub fn embed(self, file: &mut File) -> Vec<(Ref, String)> {
        self.0.into_iter().map(|subset| (subset.embed(file), subset.name)).collect()
    }
}

impl Subset {
    fn code(&mut self, glyph: &Glyph) -> [u8; 2] {
        self.glyphs.remap(glyph.id).to_be_bytes()
    }

    /// In ems.
    fn advance(&self, id: u16) -> f32 {
        self.typeface.in_ems(self.typeface.face.glyph_hor_advance(GlyphId(id)).unwrap_or(0).into())
    }

    /// Whether its code alone gives the glyph its place and its `meaning`.
    fn is_plain(&mut self, glyph: &Glyph, meaning: &str) -> bool {
        let known = self.meanings.entry(self.glyphs.remap(glyph.id)).or_insert_with(|| meaning.to_owned());
        known == meaning && glyph.offset == [0.0; 2] && glyph.advance == self.advance(glyph.id)
    }

    fn embed(&self, File { pdf, next }: &mut File) -> Ref {
        let [font, descendant, descriptor, program, meanings] = [(); 5].map(|()| next.bump());
        let (Typeface { data, index, face, .. }, name) = (self.typeface, self.full_name());
        let (name, is_true_type) = (Name(name.as_bytes()), face.tables().glyf.is_some());
        let mut entries = pdf.type0_font(font);
        entries.base_font(name).encoding_predefined(Name(b"Identity-H"));
        entries.descendant_font(descendant).to_unicode(meanings);
        entries.finish();

        let mut entries = pdf.cid_font(descendant);
        entries.subtype(if is_true_type { CidFontType::Type2 } else { CidFontType::Type0 });
        entries.base_font(name).system_info(IDENTITY).font_descriptor(descriptor);
        entries.widths().consecutive(0, self.glyphs.remapped_gids().map(|id| PER_EM * self.advance(id)));
        if is_true_type {
            entries.cid_to_gid_map_predefined(Name(b"Identity"));
        }
        entries.finish();

        let (measure, bounds) =
            (|units: i16| PER_EM * self.typeface.in_ems(units.into()), face.global_bounding_box());
        let [left, bottom, right, top] =
            [bounds.x_min, bounds.y_min, bounds.x_max, bounds.y_max].map(measure);
        // A font that cannot be cut down is left out, and the viewer takes another.
        let subset = subsetter::subset(data, *index, &self.glyphs).ok();
        // Of a font with PostScript outlines, viewers take just their table.
        let outlines = |font| RawFace::parse(font, 0).ok()?.table(Tag::from_bytes(b"CFF "));
        let subset =
            subset.as_deref().and_then(|font| if is_true_type { Some(font) } else { outlines(font) });
        let mut entries = pdf.font_descriptor(descriptor);
        entries.name(name).flags(FontFlags::SYMBOLIC).bbox(Rect::new(left, bottom, right, top));
        entries
            .italic_angle(face.italic_angle())
            .ascent(measure(face.ascender()))
            .descent(measure(face.descender()));
        // A stem of 0 means that it is not known.
        entries.cap_height(measure(face.capital_height().unwrap_or(face.ascender()))).stem_v(0.0);
        if subset.is_some() {
            if is_true_type {
                entries.font_file2(program)
            } else {
                entries.font_file3(program)
            };
        }
        entries.finish();
        let mut compressor = compressor();
        if let Some(subset) = subset {
            let deflated = deflate(&mut compressor, subset);
            let mut stream = pdf.stream(program, &deflated);
            stream.filter(Filter::FlateDecode);
            match is_true_type {
                true => stream.pair(Name(b"Length1"), subset.len() as i32),
                false => stream.pair(Name(b"Subtype"), Name(b"CIDFontType0C")),
            };
        }

        let mut map = UnicodeCmap::new(Name(b"Meanings"), IDENTITY);
        self.meanings.iter().for_each(|(&code, meaning)| map.pair_with_multiple(code, meaning.chars()));
        pdf.cmap(meanings, &deflate(&mut compressor, &map.finish())).filter(Filter::FlateDecode);
        font
    }

    /// Six capitals that tell it from other subsets, in a document that joins figures, and then the font's own name.
    fn full_name(&self) -> String {
        let glyphs = Vec::from_iter(self.glyphs.remapped_gids().flat_map(u16::to_le_bytes));
        let tag = xxhash_rust::xxh3::xxh3_64(&glyphs).to_le_bytes().map(|byte| char::from(b'A' + byte % 26));
        let names =
            self.typeface.face.names().into_iter().filter(|name| name.name_id == name_id::POST_SCRIPT_NAME);
        let name = names.filter_map(|name| name.to_string()).next();
        format!("{}+{}", String::from_iter(&tag[..6]), name.as_deref().unwrap_or("Font"))
    }
}
