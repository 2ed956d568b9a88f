//! Draws a scene in pixels, a strip of rows at a time.
//!
//! A whole canvas would be 10 MB, and paging that in costs more than drawing on it. So the shapes first become
//! [`Mark`]s, which are listed under the strips that they touch, and each strip is painted while it is in the cache.

mod stamp;
mod stroke;

use std::{ops::Range, sync::Arc};

use self::{stamp::Stamp, stroke::Stroke};
use crate::colour::{Colour, WHITE};
use crate::font;
use crate::scene::{Cells, Point, Rect, Scene, Shape, Stack, Text};

const PIXELS_PER_POINT: f32 = 300.0 / 72.0;
/// A poster-sized figure gets a lower resolution, so that viewers can open it.
const MAX_PIXELS: f32 = 24e6;
/// 200 kB at a journal's full width.
const STRIP_ROWS: usize = 32;

/// Red, green and blue.
pub type Pixel = [u8; 3];
/// Columns and rows.
type Area = [Range<usize>; 2];

/// A shape, placed on the pixels.
#[derive(Clone)]
enum Mark<'a> {
    Rect(Area, Colour),
    Cells(Area, &'a Cells),
    /// With the column and row of its origin.
    Stamp(Arc<Stamp>, [isize; 2], Colour),
    Stroke(Arc<Stroke>, Colour),
}

/// A scene that is ready to be painted.
pub struct Raster<'a> {
    pub width: usize,
    pub height: usize,
    /// Pixels per point.
    pub scale: f32,
    /// For each strip, in the order of painting.
    marks: Vec<Vec<Mark<'a>>>,
}

impl<'a> Raster<'a> {
    pub fn new(scene: &'a Scene) -> Self {
        let scale = PIXELS_PER_POINT.min((MAX_PIXELS / (scene.width * scene.height)).sqrt());
        let [width, height] = [scene.width, scene.height].map(|length| (length * scale).round() as usize);
        let mut raster = Self { width, height, scale, marks: vec![Vec::new(); height.div_ceil(STRIP_ROWS)] };
        for shape in &scene.shapes {
            match shape {
                Shape::Rect(rect, colour) => raster.rect(*rect, *colour),
                Shape::Line { points, width, colour } => raster.line(points, *width, *colour),
                Shape::Markers { points, marker, radius, colour } => {
                    let stamp = Stamp::of_marker(*marker, radius * scale);
                    points.iter().for_each(|&point| raster.stamp(&stamp, point, *colour));
                }
                Shape::Stack(stack) => raster.stack(stack),
                Shape::Cells(cells) => raster.add_in(cells.area, |area| Mark::Cells(area, cells)),
                Shape::Text(text) => raster.text(text),
            }
        }
        raster
    }

    /// Shows `take` the pixels of each strip, from the top.
    pub fn paint<E>(&self, mut take: impl FnMut(&[Pixel]) -> Result<(), E>) -> Result<(), E> {
        let mut pixels = vec![WHITE.0; self.width * STRIP_ROWS];
        for (top, marks) in (0..).step_by(STRIP_ROWS).zip(&self.marks) {
            let rows = top..self.height.min(top + STRIP_ROWS);
            let mut strip = Strip { pixels: &mut pixels[..self.width * rows.len()], width: self.width, rows };
            strip.pixels.as_flattened_mut().fill(u8::MAX);
            for mark in marks {
                match mark {
                    Mark::Rect(area, colour) => strip.rect(area, *colour),
                    Mark::Cells(area, cells) => strip.cells(area, cells),
                    Mark::Stamp(stamp, origin, colour) => stamp.paint(&mut strip, *origin, *colour),
                    Mark::Stroke(stroke, colour) => stroke.paint(&mut strip, *colour),
                }
            }
            take(strip.pixels)?;
        }
        Ok(())
    }

    fn add(&mut self, rows: Range<isize>, mark: Mark<'a>) {
        let [top, bottom] = [rows.start, rows.end].map(|row| row.clamp(0, self.height as isize) as usize);
        for marks in self.marks.iter_mut().take(bottom.div_ceil(STRIP_ROWS)).skip(top / STRIP_ROWS) {
            marks.push(mark.clone());
        }
    }

    /// Adds a mark on the pixels whose centres lie in an area.
    fn add_in(&mut self, area: Rect, mark: impl FnOnce(Area) -> Mark<'a>) {
        let snap = |length: f32, limit: usize| ((length * self.scale + 0.5) as usize).min(limit);
        let columns = snap(area.x, self.width)..snap(area.right(), self.width);
        let rows = snap(area.y, self.height)..snap(area.bottom(), self.height);
        if !columns.is_empty() && !rows.is_empty() {
            self.add(rows.start as isize..rows.end as isize, mark([columns, rows]));
        }
    }

    fn rect(&mut self, area: Rect, colour: Colour) {
        self.add_in(area, |area| Mark::Rect(area, colour));
    }

    /// At the nearest pixel.
    fn stamp(&mut self, stamp: &Arc<Stamp>, at: Point, colour: Colour) {
        let [x, y] = at.map(|length| (length * self.scale).round() as i32 as isize);
        self.add(stamp.rows(y), Mark::Stamp(Arc::clone(stamp), [x, y], colour));
    }

    fn line(&mut self, points: &[Point], width: f32, colour: Colour) {
        if points.windows(2).all(|pair| pair[0][0] == pair[1][0] || pair[0][1] == pair[1][1]) {
            // A level or upright line gets a whole number of pixels, wherever it falls on the grid.
            let width = (width * self.scale).round().max(1.0) / self.scale;
            for &[[x0, y0], [x1, y1]] in points.array_windows() {
                let (x, y) = (x0.min(x1) - width / 2.0, y0.min(y1) - width / 2.0);
                self.rect(Rect::new(x, y, (x1 - x0).abs() + width, (y1 - y0).abs() + width), colour);
            }
        } else {
            let points = points.iter().map(|point| point.map(|length| length * self.scale));
            let stroke = Stroke::new(points.collect(), width * self.scale);
            self.add(stroke.rows(), Mark::Stroke(Arc::new(stroke), colour));
        }
    }

    fn stack(&mut self, stack: &Stack) {
        self.rect(stack.area(), stack.background);
        for (bar, &[left, right]) in stack.levels.chunks(stack.colours.len()).zip(stack.edges.array_windows())
        {
            let mut bottom = stack.y_at(0);
            for (&level, &colour) in bar.iter().zip(&stack.colours) {
                let top = stack.y_at(level);
                self.rect(Rect::new(left, top, right - left, bottom - top), colour);
                bottom = top;
            }
        }
    }

    fn text(&mut self, text: &Text) {
        let ([x, y], (sin, cos)) = (text.start(), text.degrees.to_radians().sin_cos());
        let mut pen = 0.0;
        for run in font::runs(&text.content) {
            for glyph in run.glyphs {
                let stamp = Stamp::of_glyph(run.typeface, glyph.id, text.size * self.scale, text.degrees);
                let [along, up] = [pen + glyph.offset[0], glyph.offset[1]].map(|ems| ems * text.size);
                self.stamp(&stamp, [x + along * cos - up * sin, y - along * sin - up * cos], text.colour);
                pen += glyph.advance;
            }
        }
    }
}

/// Some rows of the picture.
struct Strip<'a> {
    pixels: &'a mut [Pixel],
    width: usize,
    rows: Range<usize>,
}

impl Strip<'_> {
    /// Those of the `rows` that it has.
    fn among(&self, rows: &Range<usize>) -> Range<usize> {
        rows.start.max(self.rows.start)..rows.end.min(self.rows.end)
    }

    fn place(&self, row: usize, columns: &Range<usize>) -> Range<usize> {
        let start = (row - self.rows.start) * self.width;
        start + columns.start..start + columns.end
    }

    fn rect(&mut self, [columns, rows]: &Area, colour: Colour) {
        let rows = self.among(rows);
        let first = self.place(rows.start, columns);
        self.pixels[first.clone()].fill(colour.0);
        for row in rows.skip(1) {
            let start = self.place(row, columns).start;
            match columns.len() {
                1 => self.pixels[start] = colour.0,
                _ => self.pixels.copy_within(first.clone(), start),
            }
        }
    }

    fn cells(&mut self, [columns, rows]: &Area, cells: &Cells) {
        let cell_of = |pixel: usize, pixels: &Range<usize>, n_cells: usize| {
            (2 * (pixel - pixels.start) + 1) * n_cells / (2 * pixels.len())
        };
        let sources = Vec::from_iter(columns.clone().map(|x| cell_of(x, columns, cells.n_columns)));
        let mut last: Option<(usize, Range<usize>)> = None;
        for row in self.among(rows) {
            let (source, place) = (cell_of(row, rows, cells.n_rows()), self.place(row, columns));
            match last.filter(|(before, _)| *before == source) {
                Some((_, above)) => self.pixels.copy_within(above, place.start),
                None => {
                    let indices = &cells.indices[source * cells.n_columns..];
                    for (pixel, &source) in self.pixels[place.clone()].iter_mut().zip(&sources) {
                        *pixel = cells.palette[usize::from(indices[source])].0;
                    }
                }
            }
            last = Some((source, place));
        }
    }

    /// Covers a part of one pixel, out of 255. One outside the strip is passed over.
    fn blend(&mut self, [x, y]: [isize; 2], coverage: u8, colour: Colour) {
        let (x, y, over) = (x as usize, y as usize, u16::from(coverage));
        if x < self.width && self.rows.contains(&y) {
            for (old, new) in self.pixels[(y - self.rows.start) * self.width + x].iter_mut().zip(colour.0) {
                *old = ((u16::from(new) * over + u16::from(*old) * (255 - over)) / 255) as u8;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::f32::consts::TAU;

    use rand::rngs::ChaCha8Rng;
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::colour::{BLANK, INK};
    use crate::scene::{Anchor, Marker};

    fn drawn(fill: impl FnOnce(&mut Scene)) -> Vec<Pixel> {
        let (mut scene, mut pixels) = (Scene { height: 72.0, ..Scene::new(72.0) }, Vec::new());
        fill(&mut scene);
        let Ok(()) = Raster::new(&scene).paint(|strip| {
            pixels.extend_from_slice(strip);
            Ok::<_, std::convert::Infallible>(())
        });
        pixels
    }

    /// In square points.
    fn inked_area(pixels: &[Pixel]) -> f32 {
        let ink: f32 = pixels.iter().map(|pixel| f32::from(255 - pixel[0])).sum();
        ink / f32::from(255 - INK.0[0]) / PIXELS_PER_POINT.powi(2)
    }

    #[test]
    fn a_stack_is_the_picture_that_its_skylines_paint() {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        let mut levels: Vec<u16> = (0..12 * 4).map(|_| rng.random_range(0..=10) * 100).collect();
        levels.chunks_mut(4).for_each(<[u16]>::sort);
        let edges = (0..=12).map(|bar| bar as f32 * 6.0).collect();
        let stack = Stack {
            edges,
            top: 0.0,
            height: 72.0,
            colours: crate::Palette::default().first(4),
            levels,
            background: BLANK,
        };
        let painted = drawn(|scene| {
            scene.rect(stack.area(), BLANK);
            for layer in (0..4).rev() {
                let mut left = 0.0;
                for (level, right) in stack.skyline(layer) {
                    let height = f32::from(level) * 0.072;
                    scene.rect(Rect::new(left, 72.0 - height, right - left, height), stack.colours[layer]);
                    left = right;
                }
            }
        });
        assert!(drawn(|scene| scene.shapes.push(Shape::Stack(stack))) == painted);
    }

    #[test]
    fn lines_and_markers_cover_their_area() {
        let line = drawn(|scene| scene.line([[10.0, 10.0], [40.0, 50.0]], 2.0, INK));
        assert!((inked_area(&line) - (100.0 + TAU / 2.0)).abs() < 2.0);
        let disc = drawn(|scene| scene.markers([[30.0, 30.0]], Marker::Circle, 4.0, INK));
        assert!((inked_area(&disc) - 8.0 * TAU).abs() < 1.0);
    }

    #[test]
    fn a_line_in_many_pieces_is_the_whole_line() {
        let pieces = (0..=40).map(|step| [10.0 + step as f32 * 0.75, 10.0 + step as f32]);
        let whole = drawn(|scene| scene.line([[10.0, 10.0], [40.0, 50.0]], 1.0, INK));
        let pixels = drawn(|scene| scene.line(pieces, 1.0, INK));
        assert!(pixels.iter().zip(&whole).all(|(a, b)| a[0].abs_diff(b[0]) <= 1));
    }

    #[test]
    fn turned_text_has_the_ink_of_level_text() {
        let area = |degrees| {
            inked_area(&drawn(|scene| {
                _ = scene.text([36.0, 36.0], "Ancestry", 9.0, Anchor::Middle).turned(degrees)
            }))
        };
        assert!(area(0.0) > 40.0);
        assert!([45.0, 90.0].iter().all(|&degrees| (area(degrees) / area(0.0) - 1.0).abs() < 0.05));
    }

    #[test]
    fn shapes_are_cut_off_at_every_edge() {
        let corners = [[0.0, 0.0], [72.0, 0.0], [0.0, 72.0], [72.0, 72.0], [-50.0, 500.0]];
        let quarters = drawn(|scene| scene.markers(corners, Marker::Circle, 4.0, INK));
        assert!((inked_area(&quarters) - 8.0 * TAU).abs() < 1.0);
        let outside = drawn(|scene| {
            scene.line([[-9.0, -30.0], [200.0, -4.0]], 1.0, INK);
            scene.rect(Rect::new(80.0, 80.0, 5.0, 5.0), INK);
            scene.text([-10.0, 30.0], "left", 7.0, Anchor::End).turned(45.0);
        });
        assert_eq!(inked_area(&outside), 0.0);
    }
}
