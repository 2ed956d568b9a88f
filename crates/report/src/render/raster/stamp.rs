//! Markers and glyphs, which tiny-skia smooths once, however often they are drawn.

use std::{cell::RefCell, collections::HashMap, ops::Range, ptr, sync::Arc};

use rustybuzz::ttf_parser::{GlyphId, OutlineBuilder};
use tiny_skia::{FillRule, Mask, PathBuilder, Transform};

use super::Strip;
use crate::{colour::Colour, font::Typeface, scene::Marker};

/// The pixels that a shape covers, row by row: their column and row from its origin, and how much, out of 255.
#[derive(Default)]
pub(super) struct Stamp(Vec<([i16; 2], u8)>);

/// Sizes and angles are the bits of their floats.
#[derive(PartialEq, Eq, Hash)]
enum Key {
    Marker(Marker, u32),
    Glyph(*const Typeface, u16, [u32; 2]),
}

thread_local! {
    static KNOWN: RefCell<HashMap<Key, Arc<Stamp>>> = RefCell::default();
}

impl Stamp {
    /// The radius is in pixels.
    pub fn of_marker(marker: Marker, radius: f32) -> Arc<Self> {
        Self::known(Key::Marker(marker, radius.to_bits()), || {
            let mut path = PathBuilder::new();
            for [x, y] in marker.corners(radius) {
                if path.is_empty() { path.move_to(x, y) } else { path.line_to(x, y) }
            }
            if marker == Marker::Circle {
                path.push_circle(0.0, 0.0, radius);
            }
            Self::fill(path, Transform::identity())
        })
    }

    /// The size is in pixels, and the angle anticlockwise.
    pub fn of_glyph(typeface: &'static Typeface, id: u16, size: f32, degrees: f32) -> Arc<Self> {
        Self::known(Key::Glyph(ptr::from_ref(typeface), id, [size, degrees].map(f32::to_bits)), || {
            let (mut outline, unit) = (Outline(PathBuilder::new()), size * typeface.in_ems(1));
            typeface.face.outline_glyph(GlyphId(id), &mut outline);
            Self::fill(outline.0, Transform::from_rotate(-degrees).pre_scale(unit, -unit))
        })
    }

    fn known(key: Key, make: impl FnOnce() -> Option<Self>) -> Arc<Self> {
        KNOWN.with_borrow_mut(|known| {
            Arc::clone(known.entry(key).or_insert_with(|| make().unwrap_or_default().into()))
        })
    }

    /// `None` for a path without area, such as a space's.
    fn fill(path: PathBuilder, transform: Transform) -> Option<Self> {
        let path = path.finish()?.transform(transform)?;
        let bounds =
            Some(path.bounds()).filter(|bounds| bounds.width().min(bounds.height()) > 1e-3)?.round_out()?;
        let mut mask = Mask::new(bounds.width() + 1, bounds.height() + 1)?;
        mask.fill_path(
            &path,
            FillRule::Winding,
            true,
            Transform::from_translate(-bounds.x() as f32, -bounds.y() as f32),
        );
        let rows = mask.data().chunks(mask.width() as usize).zip(bounds.y()..);
        let pixels = rows.flat_map(|(row, y)| {
            row.iter().zip(bounds.x()..).map(move |(&coverage, x)| ([x as i16, y as i16], coverage))
        });
        Some(Self(pixels.filter(|&(_, coverage)| coverage > 0).collect()))
    }

    /// Those that it covers, with its origin on row `y`.
    pub fn rows(&self, y: isize) -> Range<isize> {
        let row = |&([_, down], _): &([i16; 2], u8)| y + isize::from(down);
        self.0.first().zip(self.0.last()).map_or(0..0, |(first, last)| row(first)..row(last) + 1)
    }

    pub fn paint(&self, strip: &mut Strip, [x, y]: [isize; 2], colour: Colour) {
        for &([right, down], coverage) in &self.0 {
            strip.blend([x + isize::from(right), y + isize::from(down)], coverage, colour);
        }
    }
}

struct Outline(PathBuilder);

impl OutlineBuilder for Outline {
    fn move_to(&mut self, x: f32, y: f32) {
        self.0.move_to(x, y);
    }

    fn line_to(&mut self, x: f32, y: f32) {
        self.0.line_to(x, y);
    }

    fn quad_to(&mut self, x1: f32, y1: f32, x: f32, y: f32) {
        self.0.quad_to(x1, y1, x, y);
    }

    fn curve_to(&mut self, x1: f32, y1: f32, x2: f32, y2: f32, x: f32, y: f32) {
        self.0.cubic_to(x1, y1, x2, y2, x, y);
    }

    fn close(&mut self) {
        self.0.close();
    }
}
