//! Smooth lines with round ends and joins.
//!
//! A pixel whose centre is d from the nearest segment of a line of radius r is covered by r + ½ − d, within 0 and 1.

use std::ops::Range;

use super::Strip;
use crate::{colour::Colour, scene::Point};

/// In pixels.
pub(super) struct Stroke {
    points: Vec<Point>,
    /// r + ½
    reach: f32,
}

impl Stroke {
    pub fn new(points: Vec<Point>, width: f32) -> Self {
        Self { points, reach: width / 2.0 + 0.5 }
    }

    /// Those that it may cover.
    pub fn rows(&self) -> Range<isize> {
        let heights = || self.points.iter().map(|point| point[1]);
        let (top, bottom) = (heights().fold(f32::MAX, f32::min), heights().fold(f32::MIN, f32::max));
        (top - self.reach) as isize..(bottom + self.reach + 1.0) as isize
    }

    pub fn paint(&self, strip: &mut Strip, colour: Colour) {
        // Segments overlap at their joins, so a pixel is painted once, with the most that any gives it.
        let (mut coverages, mut covered) = (Vec::new(), Vec::new());
        let near = |from: f32, to: f32| {
            (from.min(to) - self.reach + 0.5) as usize..(from.max(to) + self.reach + 0.5) as usize
        };
        for &[[x0, y0], [x1, y1]] in self.points.array_windows() {
            let ([dx, dy], rows) = ([x1 - x0, y1 - y0], strip.among(&near(y0, y1)));
            let inverse = 1.0 / (dx * dx + dy * dy).max(f32::MIN_POSITIVE);
            for row in rows {
                coverages.resize(strip.pixels.len(), 0);
                let y = row as f32 + 0.5 - y0;
                // Only the part of the segment that is within reach of the row counts.
                let x_at = |y: f32, or: f32| x0 + dx * if dy == 0.0 { or } else { (y / dy).clamp(0.0, 1.0) };
                let columns = near(x_at(y - self.reach, 0.0), x_at(y + self.reach, 1.0));
                for column in columns.start..columns.end.min(strip.width) {
                    let x = column as f32 + 0.5 - x0;
                    let along = ((x * dx + y * dy) * inverse).clamp(0.0, 1.0);
                    let distance = ((x - along * dx).powi(2) + (y - along * dy).powi(2)).sqrt();
                    let coverage = ((self.reach - distance) * 255.0) as u8;
                    let at = (row - strip.rows.start) * strip.width + column;
                    if coverages[at] == 0 && coverage > 0 {
                        covered.push((at, [column as isize, row as isize]));
                    }
                    coverages[at] = coverage.max(coverages[at]);
                }
            }
        }
        covered.into_iter().for_each(|(at, pixel)| strip.blend(pixel, coverages[at], colour));
    }
}
